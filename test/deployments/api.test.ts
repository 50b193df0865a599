import { expect, test } from "vitest";
import { Holder, newTenant, skillForm } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { sharedRig, toolset, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { cron, deploy, deploying, runsOf, sessionsOf } from "./support.ts";

const rig = sharedRig();
const admin = new Holder(rig);
const never = cron("0 0 29 2 */7");
const note = { type: "system.message", content: [{ type: "text", text: "Today is a holiday." }] };
const idsOf = async (list: AsyncIterable<Json>) => (await Array.fromAsync(list, ({ id }) => id)).sort();

test("a run starts a session of the pinned agent, with all that the deployment gives it", async () => {
  const { id: model, requests } = rig.model.add(steps());
  const agent = await admin.sdk.agents.create({
    name: "a",
    model: `anthropic/${model}`,
    system: "First.",
    tools: [toolset],
  });
  const [file, vault] = [await admin.upload(), await admin.post("/v1/vaults", { display_name: "v" })];
  const given = {
    initial_events: [userMessage("Write the report."), note],
    resources: [{ type: "file", file_id: file.id }],
    vault_ids: [vault.id],
  };
  const deployment = await deploy(admin, { ...given, agent: agent.id, drover: { limits: { steps: 9 } } });
  expect(deployment).toMatchObject({ ...given, agent: { id: agent.id, version: 1 }, status: "active", schedule: null });
  // Saving tried a session out, and nothing is left of that.
  expect(await sessionsOf(admin, deployment)).toEqual([]);
  expect([
    await admin.ids("/drover/v1/sandboxes"),
    (await rig.server.stored.query("select id from files")).length,
  ]).toEqual([[], 1]);
  await admin.sdk.agents.update(agent.id, { system: "Second." });

  const run: Json = await admin.sdk.deployments.run(deployment.id);
  expect(run).toMatchObject({ error: null, trigger_context: { type: "manual" }, agent: deployment.agent });
  expect(await admin.sdk.deploymentRuns.retrieve(run.id)).toEqual(run);
  await until(async () => (await admin.sdk.sessions.retrieve(run.session_id)).status === "idle");
  expect(JSON.stringify(requests)).toMatch(/First\..*Write the report\..*Today is a holiday\./);

  const [{ id: event_id }] = (await admin.get(`/v1/sessions/${run.session_id}/events?order=desc`)).data;
  expect((await admin.post(`/drover/v1/sessions/${run.session_id}/fork`, { event_id })).deployment_id).toBeNull();
  expect(await sessionsOf(admin, deployment)).toMatchObject([
    {
      id: run.session_id,
      deployment_id: deployment.id,
      title: "Daily report",
      vault_ids: [vault.id],
      resources: [{ mount_path: `/mnt/session/uploads/${file.id}` }],
      drover: { limits: { steps: 9 } },
    },
  ]);
  expect((await admin.sdk.deployments.update(deployment.id, { agent: agent.id })).agent.version).toBe(2);
});

test("an update keeps what it leaves out, and clears what it sets to null", async () => {
  const { deployments } = admin.sdk;
  const agent = (await admin.sdk.agents.create({ name: "priced", model: "claude-sonnet-4-6" })).id;
  const budget = { type: "limit", max_list_cost: { amount: "100", currency: "USD" } };
  const made = await deploy(admin, { agent, budget, description: "d", metadata: { a: "1", b: "2" }, schedule: never });
  expect([made.budget, made.schedule.upcoming_runs_at.length, made.schedule.last_run_at]).toEqual([budget, 5, null]);
  const renamed = await deployments.update(made.id, { name: "New", metadata: { a: null, c: "3" } });
  expect(renamed).toEqual({ ...made, name: "New", metadata: { b: "2", c: "3" }, updated_at: expect.any(String) });
  await deployments.update(made.id, {
    description: "",
    schedule: null,
    budget: null,
    resources: null,
    vault_ids: null,
  });
  const cleared = await deployments.retrieve(made.id);
  expect(cleared).toMatchObject({ name: "New", description: null, schedule: null, resources: [], vault_ids: [] });
  expect(cleared).not.toHaveProperty("budget");
});

test("pausing, archiving, and the lists' filters", async () => {
  const owner = await newTenant(rig, "lists");
  const { deployments, deploymentRuns } = owner.sdk;
  const [one, other] = [await deploy(owner, { schedule: never }), await deploy(owner, { schedule: never })];
  expect(await deployments.pause(one.id)).toMatchObject({
    status: "paused",
    paused_reason: { type: "manual" },
    schedule: one.schedule,
  });
  const runs = [await deployments.run(one.id), await deployments.run(one.id), await deployments.run(other.id)];
  expect(await idsOf(deployments.list({ status: "paused" }))).toEqual([one.id]);
  expect(await idsOf(deployments.list({ agent_id: other.agent.id }))).toEqual([other.id]);
  expect(await idsOf(deploymentRuns.list({ limit: 1, has_error: false }))).toEqual(runs.map(({ id }) => id).sort());
  expect(await runsOf(owner, other, { trigger_type: "manual", limit: 1000 })).toEqual([runs[2]]);
  for (const query of [{ has_error: true }, { trigger_type: "schedule" }, { "created_at[lt]": one.created_at }])
    expect(await runsOf(owner, one, query)).toEqual([]);
  expect(await runsOf(owner, { id: "depl_none" })).toEqual([]);
  expect(await owner.tries("GET", "/v1/deployments?status=active&include_archived=true")).toMatch(/^400 status: /);

  const archived = await deployments.archive(one.id);
  expect(archived).toMatchObject({ status: "active", paused_reason: null, schedule: { upcoming_runs_at: [] } });
  expect(await deployments.archive(one.id)).toEqual(archived);
  for (const action of ["", "/pause", "/unpause", "/run"])
    expect(await owner.tries("POST", `/v1/deployments/${one.id}${action}`, {})).toMatch(/^400 .* is archived/);
  expect(await idsOf(deployments.list())).toEqual([other.id]);

  await owner.sdk.agents.archive(other.agent.id);
  expect(await idsOf(deployments.list())).toEqual([]);
  expect(await idsOf(deployments.list({ include_archived: true, limit: 1 }))).toEqual([one.id, other.id].sort());
  expect(await owner.tries("POST", "/v1/deployments", deploying(other.agent.id))).toMatch(/^400 agent: .* is archived/);
});

test.each([
  [{ schedule: cron("0 25 * * *") }, '400 schedule.expression: the hour "25" is outside 0-23'],
  [{ schedule: cron("0 9 * * *", "Mars/Olympus") }, '400 schedule.timezone: "Mars/Olympus" is not an IANA time zone'],
  [{ schedule: { type: "cron", expression: "0 9 * * *" } }, "400 schedule.timezone: is required"],
  [{ initial_events: [] }, "400 initial_events: "],
  [{ initial_events: [note] }, "400 initial_events[0]: a system.message must come last"],
  [{ initial_events: [userMessage("x".repeat(2 ** 20))] }, "400 initial_events: take over 1048576 bytes"],
  [{ async_tools: { type: "enabled" } }, '400 async_tools.type: "enabled" is not supported'],
  [{ budget: { type: "limit", max_list_cost: { amount: "1", currency: "USD" } } }, "has no known price"],
  [{ environment_id: "env_none" }, "404 No environment"],
  [{ vault_ids: ["vlt_none"] }, "404 No vault"],
  [{ resources: [{ type: "file", file_id: "file_none" }] }, "404 No file"],
])("what could never run is refused when saved, and changes nothing: %#", async (more, refusal) => {
  const deployment = await deploy(admin);
  expect(await admin.tries("POST", "/v1/deployments", deploying(deployment.agent.id, more))).toContain(refusal);
  expect(await admin.tries("POST", `/v1/deployments/${deployment.id}`, more)).toContain(refusal);
  expect((await admin.sdk.deployments.list({ agent_id: deployment.agent.id })).data).toEqual([deployment]);
});

const things: Record<string, () => Promise<[path: string, given: object]>> = {
  async environment() {
    const { id } = await admin.post("/v1/environments", { name: "e" });
    return [`/v1/environments/${id}`, { environment_id: id }];
  },
  async vault() {
    const { id } = await admin.post("/v1/vaults", { display_name: "v" });
    return [`/v1/vaults/${id}`, { vault_ids: [id], resources: [{ type: "file", file_id: (await admin.upload()).id }] }];
  },
  async store() {
    const { id } = await admin.post("/v1/memory_stores", { name: "m" });
    return [`/v1/memory_stores/${id}`, { resources: [{ type: "memory_store", memory_store_id: id }] }];
  },
  async file() {
    const { id } = await admin.upload();
    return [`/v1/files/${id}`, { resources: [{ type: "file", file_id: id }] }];
  },
  async skill() {
    const { id } = await admin.post("/v1/skills", skillForm());
    return [`/v1/skills/${id}`, { agent: await admin.agent(steps(), { skills: [{ type: "custom", skill_id: id }] }) }];
  },
};

test.each([
  ["environment", "archived", "environment_archived_error"],
  ["environment", "deleted", "environment_not_found_error"],
  ["vault", "archived", "vault_archived_error"],
  ["vault", "deleted", "vault_not_found_error"],
  ["store", "archived", "memory_store_archived_error"],
  ["store", "deleted", "session_resource_not_found_error"],
  ["file", "deleted", "file_not_found_error"],
  ["skill", "deleted", "skill_not_found_error"],
])("a run whose %s was %s records %s, and leaves nothing else", async (kind, fate, type) => {
  const [path, given] = await things[kind]();
  const deployment = await deploy(admin, given);
  await (fate === "archived" ? admin.post(`${path}/archive`) : admin.ok("DELETE", path));
  const before = await rig.server.stored.query("select id from files union select id from sessions order by id");
  const run = await admin.sdk.deployments.run(deployment.id);
  expect(run).toMatchObject({
    session_id: null,
    error: { type, message: expect.stringContaining(path.split("/")[3]) },
  });
  expect(await runsOf(admin, deployment, { has_error: true })).toEqual([run]);
  expect(await rig.server.stored.query("select id from files union select id from sessions order by id")).toEqual(
    before,
  );
  // Only a firing pauses.
  expect((await admin.sdk.deployments.retrieve(deployment.id)).status).toBe("active");
});

test("a run has the rights of the key that saved the deployment last", async () => {
  const owner = await newTenant(rig, "rights");
  const vault_ids = [(await owner.post("/v1/vaults", { display_name: "v" })).id];
  const strong = await owner.issue({ scopes: ["sessions:write", "vaults:use"] });
  const agent = await owner.agent(steps());
  const weak = await owner.issue({ scopes: ["sessions:write"], agent_ids: [agent] });
  const { id } = await deploy(strong, { agent, vault_ids });
  const path = `/v1/deployments/${id}`;
  const keyOfRun = async () =>
    (await owner.get(`/v1/sessions/${(await weak.post(`${path}/run`)).session_id}`)).drover.key_id;

  expect(await weak.tries("POST", "/v1/deployments", deploying(agent, { vault_ids }))).toMatch(/^403 .*vaults:use/);
  expect(await weak.tries("POST", path, { initial_events: [userMessage("Other.")] })).toMatch(/^403 .*vaults:use/);
  expect(await weak.tries("POST", path, { agent: "agent_starter", vault_ids: [] })).toMatch(/^404 No agent/);
  expect(await keyOfRun()).toBe(strong.id);

  await owner.post("/drover/v1/blocks", { kind: "key", target: strong.id });
  expect((await weak.post(`${path}/run`)).error.type).toBe("session_creation_rejected_error");
  await owner.post(`/drover/v1/keys/${strong.id}/revoke`);
  expect((await weak.post(`${path}/run`)).error).toEqual({
    type: "unknown_error",
    message: expect.stringContaining(`Key ${strong.id} was revoked`),
    drover: { cause: "key_ended" },
  });
  expect((await owner.post(path, {})).drover.key_id).toBe(owner.id);
  expect(await keyOfRun()).toBe(owner.id);
});

test("a repository's token is sealed, passed to each session, and gone with the deployment", async () => {
  const token = "made-up-deployment-token";
  const repository = { type: "github_repository", url: "https://git.test/a/b" };
  const body = deploying(await admin.agent(steps()), { resources: [{ ...repository, authorization_token: token }] });
  const { id, resources } = await admin.ok("POST", "/v1/deployments", body, { "idempotency-key": "make" });
  expect(resources).toEqual([repository]);
  await admin.sdk.deployments.update(id, { name: "Renamed" });
  const run = () => admin.ok("POST", `/v1/deployments/${id}/run`, {}, { "idempotency-key": "run" });
  const [first, repeat] = [await run(), await run()];
  expect([repeat, await runsOf(admin, { id })]).toEqual([first, [first]]);

  const tokensOf = async (holder: string) =>
    (await rig.server.stored.query("select id from repository_tokens where session_id = ?", holder)).length;
  expect([await tokensOf(id), await tokensOf(first.session_id)]).toEqual([1, 1]);
  expect((await rig.server.stored.text()).includes(token)).toBe(false);
  await admin.sdk.deployments.archive(id);
  expect([await tokensOf(id), await tokensOf(first.session_id)]).toEqual([0, 1]);
});

test("an end user's deployment may use their vault, and is erased with them", async () => {
  const drover = { end_user: "user-1" };
  const vault_ids = [(await admin.post("/v1/vaults", { display_name: "v", drover })).id];
  expect(await admin.tries("POST", "/v1/deployments", deploying("agent_starter", { vault_ids }))).toMatch(/^403 /);
  const deployment = await deploy(admin, { vault_ids, drover });
  await admin.sdk.deployments.run(deployment.id);
  const { id } = await admin.post("/drover/v1/erasures", drover);
  await until(async () => (await admin.get(`/drover/v1/erasures/${id}`)).status === "completed");
  expect((await admin.get(`/drover/v1/erasures/${id}`)).erased).toMatchObject({ deployments: 1, sessions: 1 });
  expect(await admin.tries("GET", `/v1/deployments/${deployment.id}`)).toMatch(/^404 /);
  expect(await runsOf(admin, deployment)).toEqual([]);
});
