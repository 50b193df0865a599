import { limits } from "../../src/protocol/limits.ts";
import { cron, deploying } from "../deployments/support.ts";
import { httpTool } from "../gateway/support.ts";
import { starting } from "../identity/support.ts";
import { usingServers } from "../support/mcp.ts";
import { customTool, toolset, userMessage } from "../support/rig.ts";
import { astral, keyed, type Limit, named, ofBytes, times } from "./support.ts";

/** The bounds on one field of a resource. A body at the limit comes back whole, and one past it gets 400 with this field. */
type Row = [limit: Limit, field: string, bodyOf: (size: number) => object, at?: number];

const url = "https://example.com";
const ruled = (rules: object) => ({ drover: { http_tools: [httpTool("post", url, { rules })] } });
const condition = (cel: string) => ruled({ constraints: [{ type: "condition", cel }] });
const stdio = (servers: object[]) => ({
  tools: servers.map((_, index) => ({ type: "mcp_toolset", mcp_server_name: `n${index}` })),
  drover: { stdio_servers: servers.map((more, index) => ({ name: `n${index}`, command: "cat", ...more })) },
});
const publicKey = { kty: "OKP", crv: "Ed25519", x: "AA" };

const agents: Row[] = [
  ["nameCharsMax", "name", (size) => ({ name: astral(size) })],
  ["descriptionCharsMax", "description", (size) => ({ description: astral(size) })],
  ["metadataPairsMax", "metadata", (size) => ({ metadata: keyed(size, "v") })],
  ["metadataKeyCharsMax", "metadata", (size) => ({ metadata: { [astral(size)]: "v" } })],
  ["metadataValueCharsMax", "metadata", (size) => ({ metadata: { k: astral(size) } })],
  ["systemCharsMax", "system", (size) => ({ system: astral(size) })],
  ["systemCharsMax", "description", (size) => ({ tools: [customTool("a", { description: astral(size) })] })],
  ["toolsMax", "tools", (size) => ({ tools: named(size).map((name) => customTool(name)) })],
  ["toolsMax", "http_tools", (size) => ({ drover: { http_tools: named(size).map((name) => httpTool(name, url)) } })],
  [
    "workPlanRevisionsMax",
    "max_revisions",
    (size) => ({ drover: { planner: { model: "default", max_revisions: size } } }),
  ],
  ["recalledMemoriesMax", "recall_memories", (size) => ({ drover: { recall_memories: size } })],
  [
    "rulesPerToolMax",
    "constraints",
    (size) => ruled({ constraints: times(size, () => ({ type: "condition", cel: "true" })) }),
  ],
  ["rulesPerToolMax", "limits", (size) => ruled({ limits: times(size, (calls) => ({ per: "session", calls })) })],
  [
    "ruleItemsMax",
    "allowed",
    (size) => ruled({ constraints: [{ type: "domains", argument: "to", allowed: named(size) }] }),
  ],
  ["ruleItemsMax", "trusted_sources", (size) => ({ drover: { trusted_sources: named(size, "host:") } })],
  ["ruleMsMax", "spacing_ms", (size) => ruled({ limits: [{ per: "session", spacing_ms: size }] })],
  ["ruleMsMax", "approval_seconds", (size) => ruled({ approval_seconds: size }), limits.ruleMsMax / 1000],
  ["conditionCharsMax", "cel", (size) => condition(`"${astral(size - 8)}" != ""`)],
  ["conditionLoopsMax", "loops", (size) => condition(times(size, () => "[1].all(n, n > 0)").join(" && "))],
  ["limitedCallsMax", "calls", (size) => ruled({ limits: [{ per: "session", calls: size }] })],
  ["callAttemptsMax", "attempts", (size) => ruled({ idempotent: true, attempts: size })],
  ["commandMsMax", "timeout_ms", (size) => ruled({ timeout_ms: size })],
  ["mcpServersMax", "mcp_servers", (size) => usingServers(Object.fromEntries(named(size).map((name) => [name, url])))],
  ["mcpServersMax", "stdio_servers", (size) => stdio(times(size, () => ({})))],
  ["pathCharsMax", "command", (size) => stdio([{ command: astral(size) }])],
  ["purposesMax", "purposes", (size) => ({ drover: { purposes: keyed(size, { tools: ["*"] }) } })],
  [
    "httpHeadersMax",
    "headers",
    (size) => ({ drover: { http_tools: [httpTool("a", url, { headers: keyed(size, "v") })] } }),
  ],
  [
    "webDomainsMax",
    "allowed_domains",
    (size) => ({ tools: [{ ...toolset, configs: [{ name: "web_fetch", allowed_domains: named(size) }] }] }),
  ],
  [
    "remoteAgentsMax",
    "remote_agents",
    (size) => ({ drover: { remote_agents: named(size).map((name) => ({ name, url })) } }),
  ],
  ["directoriesMax", "agent_directories", (size) => ({ drover: { agent_directories: times(size, () => ({ url })) } })],
  [
    "cardKeysMax",
    "keys",
    (size) => ({ drover: { agent_directories: [{ url, jwks: { keys: times(size, () => publicKey) } }] } }),
  ],
  ["callerConcurrency", "concurrency", (size) => ({ drover: { publish: { concurrency: size } } })],
  ["planSourceCharsMax", "longer than", (size) => ({ drover: { workflow: `return "${"羊".repeat(size - 9)}"` } })],
];

const cloud = (more: object) => ({ config: { type: "cloud", ...more } });

const environments: Row[] = [
  [
    "allowedHostsMax",
    "allowed_hosts",
    (size) => cloud({ networking: { type: "limited", allowed_hosts: named(size) } }),
  ],
  ["poolSizeMax", "pool_max", (size) => ({ drover: { pool_max: size } })],
  ["exclusionsMax", "exclude", (size) => ({ drover: { checkpoints: { exclude: named(size) } } })],
  ["handLabelsMax", "hand_labels", (size) => ({ drover: { hand_labels: keyed(size, "v") } })],
];

const repository = (name: string, more = {}) => ({ type: "github_repository", url: `${url}/flock/${name}`, ...more });

const sessions: Row[] = [
  ["titleCharsMax", "title", (size) => ({ title: astral(size) })],
  ["repositoriesPerSessionMax", "repositories", (size) => ({ resources: named(size).map((name) => repository(name)) })],
  [
    "branchPatternsMax",
    "branches",
    (size) => ({ resources: [repository("a", { drover: { branches: named(size) } })] }),
  ],
];

const ofJsonBytes = (bytes: number) => [userMessage(ofBytes(bytes - JSON.stringify([userMessage("")]).length))];

const deployments: Row[] = [
  ["initialEventsMax", "initial_events", (size) => ({ initial_events: named(size).map(userMessage) })],
  ["deploymentEventsBytesMax", "initial_events", (size) => ({ initial_events: ofJsonBytes(size) })],
  [
    "cronCharsMax",
    "expression",
    (size) => ({ schedule: cron(`${"0,".repeat(123)}${"0".repeat(size - 254)} 0 1 1 *`) }),
  ],
];

const instances: Row[] = [["instanceConcurrencyMax", "concurrency", (size) => ({ concurrency: size })]];

const webhooks: Row[] = [["webhookUrlCharsMax", "url", (size) => ({ url: "http://127.0.0.1:9/".padEnd(size, "x") })]];

export const fields: [path: string, rest: object, rows: Row[]][] = [
  ["/v1/agents", { name: "a", model: "default" }, agents],
  ["/v1/environments", { name: "a" }, environments],
  ["/v1/sessions", starting(), sessions],
  ["/v1/deployments", deploying("agent_starter"), deployments],
  ["/drover/v1/agents/agent_starter/deploy", { warm: 0 }, instances],
  ["/drover/v1/webhook_endpoints", { event_types: ["vault.deleted"] }, webhooks],
];
