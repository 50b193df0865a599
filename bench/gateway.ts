import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { newAgent } from "../src/api/managed/agents.ts";
import { soloAgentOf } from "../src/api/managed/multiagent.ts";
import { folderBlobs } from "../src/blobs/folder.ts";
import { interceptorsConfig } from "../src/interceptors/config.ts";
import { type InterceptorParts, startInterceptors } from "../src/interceptors/start.ts";
import type { Models } from "../src/models/models.ts";
import { after, drillStates } from "../src/policy/drill.ts";
import type { AgentCreate } from "../src/protocol/agent.ts";
import { textResult } from "../src/protocol/content.ts";
import { newEntryId } from "../src/protocol/ids.ts";
import { TextGate } from "../src/protocol/text.ts";
import { loadBlocks } from "../src/store/identity/blocks.ts";
import { openSqlite } from "../src/store/sqlite/database.ts";
import { Store } from "../src/store/store.ts";
import { createGateway } from "../src/tools/gateway.ts";
import type { GatewayParts } from "../src/tools/parts.ts";
import type { Sources, ToolSource } from "../src/tools/source.ts";
import { heading, median, row, timed } from "./report.ts";

const permission_policy = { type: "auto" } as const;
const line =
  "export function total(items: Item[]): number { return items.reduce((sum, { price }) => sum + price, 0); }\n";

const mailTool = {
  name: "send_mail",
  description: "Sends mail.",
  url: "https://mail.example/send",
  input_schema: {
    type: "object" as const,
    properties: { to: { type: "string" }, text: { type: "string", maxLength: 5000 } },
    required: ["to"],
  },
  permission_policy: { type: "always_allow" as const },
  rules: {
    constraints: [
      { type: "domains" as const, argument: "to", allowed: ["example.com"] },
      { type: "condition" as const, cel: "size(input.text) < 1000 && session.end_user == null" },
    ],
  },
};

const agent: AgentCreate = {
  name: "bench",
  model: "default",
  tools: [{ type: "agent_toolset_20260401", default_config: { permission_policy } }],
  drover: { http_tools: [mailTool] },
};

/** What the gateway adds to a call, from the model's reply to the result's entry, around a source that answers at once. */
export async function benchGateway(): Promise<void> {
  using folder = mkdtempDisposableSync(join(tmpdir(), "drover-bench-"));
  const store = await Store.open(openSqlite(join(folder.path, "bench.sqlite")), folderBlobs(folder.path));
  let result = textResult("");
  const source: ToolSource = {
    prepare: async () => ({ journal: null }),
    execute: async () => result,
    cancel: async () => result,
  };
  const gateway = createGateway({
    sources: { by: { sandbox: source, http: source } } as Sources,
    interceptors: await startInterceptors({
      store,
      config: interceptorsConfig.parse({}),
      env: {},
      report: console.error,
    } as InterceptorParts),
    blocks: await loadBlocks(store),
    vaults: { secretsOf: async () => [] },
    gate: new TextGate(["a-provider-key-to-scrub"]),
    now: Date.now,
  } as Omit<GatewayParts, "store" | "guarded"> as GatewayParts);

  const [fresh] = drillStates({
    agent: soloAgentOf(newAgent(agent, { objection: () => undefined } as unknown as Models, 0)),
    owner: { key_id: "key_bench", end_user: null },
    environment_id: "",
    title: null,
    metadata: {},
    budget: null,
    limits: {},
    sandboxes: [],
    stores: [],
    files: [],
    skills: [],
    repositories: [],
    vault_ids: [],
  });
  const state = after(fresh, [{ type: "memory.recalled", memories: [], marks: ["host:example.com"] }]);
  const contextOf = () => ({
    session: { tenant: "default", id: "sesn_bench" },
    epoch: 1,
    state,
    signal: new AbortController().signal,
  });

  async function measure(label: string, name: string, input: object, resultChars: number): Promise<void> {
    const raw = { type: "tool_call", name, arguments: JSON.stringify(input) } as const;
    const times: number[] = [];
    for (let round = 0; round < 5000; round++) {
      result = textResult(`${round} ${line.repeat(resultChars / line.length)}`);
      const [context, id] = [contextOf(), newEntryId()];
      const pass = async () => {
        const [call] = (await gateway.review(context, id, { ok: true, parts: [raw], ending: "complete" })).parts;
        if (call?.type !== "tool_call" || call.permission !== "allow") throw new Error("the call was not allowed");
        await gateway.intend(context, call);
        await gateway.run({ ...context, call, journal: null, log: async () => {} });
      };
      times.push(await timed(pass));
    }
    const warm = times.slice(1000).sort((a, b) => a - b);
    row(label, median(warm) * 1000, (warm[Math.floor(warm.length * 0.99)] ?? 0) * 1000, median(warm) / 0.3);
  }

  heading("The gateway", "median, µs", "99%, µs", "of 0.3 ms");
  await measure("bash, with a 2 KB result", "bash", { command: "cat src/total.ts" }, 2000);
  await measure("bash, with the largest result, 30 KB", "bash", { command: "cat src/*.ts" }, 30_000);
  await measure(
    "An HTTP tool with a schema, domains and CEL, 2 KB",
    "send_mail",
    { to: "desk@example.com", text: line },
    2000,
  );
  await store.close();
}
