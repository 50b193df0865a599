import { cron, deploying } from "../deployments/support.ts";
import { Things } from "../identity/fixtures.ts";
import { Holder, newTenant, skillForm, starting } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { asking, ofType, type Rig, TestSession, toolset, userMessage } from "../support/rig.ts";
import { bash } from "../support/scripted/server.ts";
import { call } from "../threads/support.ts";
import { asleep } from "../workflows/support.ts";
import { ordering } from "./support.ts";

const makeFiles = [
  "mkdir -p src empty; echo kept > src/日本.txt; chmod 600 src/*; ln -s src/日本.txt link; seq 1200000 | tr -d 0-9 > large",
  "echo report > /mnt/session/outputs/report.txt; export KEPT=variable",
].join("; ");

/** Has a server store some of all that it can. What later tests go on with is returned by name, and must keep its meaning. */
export async function furnish(rig: Rig, hookUrl: string): Promise<Record<string, string>> {
  const admin = new Holder(rig);
  const made = async (path: string, body: unknown = {}): Promise<string> => (await admin.post(path, body)).id;
  const agentWith = (more: object) => made("/v1/agents", { model: "anthropic/obliging", tools: [toolset], ...more });
  const sessionWith = async (more: object) => new TestSession(rig, await admin.session(more), []);

  const hook = await admin.post("/drover/v1/webhook_endpoints", {
    url: hookUrl,
    event_types: ["session.status_terminated"],
  });
  const vault = await made("/v1/vaults", { display_name: "Keys" });
  const networking = { type: "limited", allowed_hosts: ["127.0.0.2"] };
  const secret = "made-up-vault-secret";
  for (const auth of [
    { type: "environment_variable", secret_name: "TOKEN", secret_value: secret, networking },
    { type: "static_bearer", mcp_server_url: "https://mcp.test/", token: "made-up-token" },
  ])
    await made(`/v1/vaults/${vault}/credentials`, { auth });
  const skill = await made("/v1/skills", skillForm("Fold once."));
  await made(`/v1/skills/${skill}/versions`, skillForm("Fold twice."));
  const store = await made("/v1/memory_stores", { name: "notes" });
  await made(`/v1/memory_stores/${store}/memories`, { path: "/herd.md", content: "Forty sheep.\n" });
  const upload = await admin.upload("uploaded\n");

  const agent = await agentWith({ name: "worker", system: "First." });
  await made(`/v1/agents/${agent}`, { version: 1, system: "Second.", skills: [{ type: "custom", skill_id: skill }] });
  const config = { type: "cloud", networking };
  const resources = [
    { type: "file", file_id: upload.id },
    { type: "memory_store", memory_store_id: store },
  ];
  // One sandbox stays on the hand, and one is only a checkpoint.
  const kept = await sessionWith({
    agent,
    environment_id: await made("/v1/environments", { name: "kept", config }),
    resources,
    vault_ids: [vault],
    title: "Kept",
    metadata: { a: "b" },
  });
  const events = await kept.turn(ordering(bash(makeFiles), bash("echo One goat. >> /mnt/memory/notes/herd.md")));
  await kept.drover("POST", "blackboard/plan", { value: { step: 1 } });
  const fork = await kept.fork(ofType(events, "agent.message")[0].id);
  const environment_id = await made("/v1/environments", { name: "brief", drover: { release_after_seconds: 1 } });
  const released = await sessionWith({ agent, environment_id });
  const [first] = ofType(await released.turn(ordering(bash(makeFiles))), "agent.message");
  await released.turn(ordering(bash("rm -r src")));
  await released.rewind(first.id);
  await released.turn(ordering(bash("true")));
  await until(async () => (await released.sandbox()).state === "released");

  const lead = await agentWith({ name: "lead", multiagent: { type: "coordinator", agents: [agent] } });
  const threaded = await sessionWith({ agent: lead });
  await threaded.turn(ordering(call("create_agent", { agent: "worker", message: "Count." }), call("wait_for_agents")));
  const waiting = await sessionWith({ agent: await agentWith({ name: "asker", tools: [asking("bash")] }) });
  const [approval] = ofType(await waiting.turn(ordering(bash("echo approved"))), "agent.tool_use");
  const workflow = `const said = tools.bash({ command: "echo before" }); sleep(8 * 3600 * 1000); return said + "after";`;
  const sleeping = await sessionWith({ agent: await agentWith({ name: "sleeper", drover: { workflow } }) });
  await sleeping.send(userMessage("go"));
  await asleep(sleeping);
  // Enough entries for a snapshot, and one that is too large for a row.
  const long = await sessionWith({ agent });
  await long.exchange([userMessage("baa ".repeat(35_000)), ...Array(400).fill(userMessage("baa"))]);
  const archived = await sessionWith({ agent });
  await archived.turn();
  await made(`/v1/sessions/${archived.id}/archive`);
  const deployment = await made("/v1/deployments", deploying(agent, { schedule: cron("0 9 * * *") }));

  const tenant = await newTenant(rig, "acme");
  const revoked = await tenant.issue({ preset: "viewer" });
  await tenant.post(`/drover/v1/keys/${revoked.id}/revoke`);
  await tenant.post("/drover/v1/policy", { skill_findings: "block" });
  await tenant.post("/drover/v1/quotas/end_users/somebody", { quotas: { sessions: 5 } });
  const things = new Things(tenant, "/invocations/:output/work");
  for (const name of ["output", "instance", "work", "image", "run", "block", "erasure", "dream"]) await things.of(name);
  const again = await admin.ok("POST", "/v1/sessions", starting(), { "idempotency-key": "once" });

  const sessions = Object.entries({ kept, fork, released, threaded, waiting, sleeping, long, again });
  return {
    ...Object.fromEntries(sessions.map(([name, { id }]) => [name, id])),
    approval: approval.id,
    deployment,
    store,
    secret,
    hook: hook.id,
    hookSecret: hook.secret,
    tenantKey: tenant.secret,
    revokedKey: revoked.secret,
  };
}
