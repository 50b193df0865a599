import { afterAll, afterEach, expect, test } from "vitest";
import { webhookEventTypes } from "../../src/protocol/webhook-types.ts";
import { Holder, newTenant } from "../identity/support.ts";
import { Hook } from "../interceptors/support.ts";
import { Clock } from "../support/clock.ts";
import { until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback } from "../support/site.ts";
import { endpoints, startReceiver } from "../webhooks/receiver.ts";
import { cron, deploy, runsOf, sessionsOf } from "./support.ts";

const hook = await new Hook().start();
const added = [{ name: "gate", url: hook.url, points: ["user_input"], timeout_ms: 60_000 }];
const rig = sharedRig({ config: { ...openLoopback, interceptors: { added } } });
const clock = new Clock(rig.server);
const admin = new Holder(rig);

afterEach(async () => {
  hook.reset();
  for (const id of await admin.ids("/v1/deployments?limit=100")) await admin.sdk.deployments.archive(id);
});
afterAll(() => hook.stop());

/** Any change to a deployment has the server look at its due times, and not wait for its next round. */
async function moveTo(time: string): Promise<void> {
  await clock.set(time);
  await admin.sdk.deployments.archive((await deploy(admin, { agent: "agent_starter" })).id);
}

/** Once there are that many: the firings that have a run, as times of day. */
async function fired(deployment: Json, count: number, holder = admin): Promise<string[]> {
  await until(async () => (await runsOf(holder, deployment)).length >= count);
  return (await runsOf(holder, deployment))
    .map(({ trigger_context }) => trigger_context.scheduled_at.slice(11, 16))
    .sort();
}

const retrieve = ({ id }: Json): Promise<Json> => admin.sdk.deployments.retrieve(id);

test("a schedule fires when its time comes, twice at a local time that is repeated", async () => {
  await clock.set("2027-11-07T05:00Z");
  const deployment = await deploy(admin, { schedule: cron("30 1 * * *", "America/New_York") });
  const times = ["2027-11-07T05:30:00.000Z", "2027-11-07T06:30:00.000Z", "2027-11-08T06:30:00.000Z"];
  expect(deployment.schedule.upcoming_runs_at.slice(0, 3)).toEqual(times);
  await moveTo("2027-11-07T05:29:59.500Z");
  expect(await fired(deployment, 1)).toEqual(["05:30"]);
  await moveTo("2027-11-07T06:30Z");
  expect(await fired(deployment, 2)).toEqual(["05:30", "06:30"]);

  const [last, first] = await runsOf(admin, deployment, { trigger_type: "schedule" });
  expect(first.created_at >= times[0]).toBe(true);
  expect((await retrieve(deployment)).schedule.last_run_at).toBe(last.created_at);
  await until(async () => (await admin.sdk.sessions.retrieve(last.session_id)).status === "idle");
  expect(JSON.stringify(await admin.get(`/v1/sessions/${last.session_id}/events`))).toContain("agent.message");
});

test("each firing has one run and one session, wherever kill -9 falls", async () => {
  await clock.set("2027-11-09T08:30Z");
  const agent = await admin.agent(steps());
  const all = await Promise.all(
    Array.from({ length: 12 }, () => deploy(admin, { agent, schedule: cron("0 9 * * *") })),
  );
  // Four get through. The rest are caught with their sessions half made.
  hook.reset();
  hook.answer = () => hook.requests.length <= 4 && { action: "pass" };
  await clock.set("2027-11-09T09:00Z");
  await admin.sdk.deployments.unpause(all[0].id);
  await until(() => hook.requests.length === all.length);
  expect(await admin.ids("/v1/deployment_runs?created_at[gte]=2027-11-09T00:00:00Z")).toHaveLength(4);
  await rig.server.stop("SIGKILL");

  // This time it dies among the commits.
  hook.reset();
  await rig.server.start();
  await until(() => hook.requests.length > 0);
  await rig.server.restart("SIGKILL");

  for (const deployment of all) {
    expect(await fired(deployment, 1)).toEqual(["09:00"]);
    const [{ session_id }] = await runsOf(admin, deployment);
    expect(await sessionsOf(admin, deployment)).toMatchObject([{ id: session_id }]);
  }
});

test("firings that fell while the server was down run if they are under 15 minutes late, and else never", async () => {
  await clock.set("2027-11-10T06:50Z");
  const [often, daily] = await Promise.all(
    ["*/10 7-9 * * *", "0 8 * * *"].map((line) => deploy(admin, { schedule: cron(line) })),
  );
  await rig.server.stop("SIGKILL");
  await clock.set("2027-11-10T09:00Z");
  await rig.server.start();
  expect(await fired(often, 2)).toEqual(["08:50", "09:00"]);
  await until(() => rig.server.output.includes(`${daily.id} missed its firings from 2027-11-10T08:00`));
  expect(await runsOf(admin, daily)).toEqual([]);
  await moveTo("2027-11-11T08:00Z");
  expect(await fired(daily, 1)).toEqual(["08:00"]);
});

test("a pause makes up for nothing, a new schedule replaces the old, and a clock set back repeats nothing", async () => {
  const { deployments } = admin.sdk;
  await clock.set("2027-11-12T08:30Z");
  const deployment = await deploy(admin, { schedule: cron("0,5,10 9 * * *") });
  await deployments.pause(deployment.id);
  await moveTo("2027-11-12T09:01Z");
  expect(await deployments.unpause(deployment.id)).toMatchObject({ status: "active", paused_reason: null });
  await moveTo("2027-11-12T09:05Z");
  expect(await fired(deployment, 1)).toEqual(["09:05"]);

  await clock.set("2027-11-12T09:02Z");
  await deployments.update(deployment.id, { schedule: cron("5,12 9 * * *") });
  await moveTo("2027-11-12T09:12Z");
  expect(await fired(deployment, 2)).toEqual(["09:05", "09:12"]);
});

test("a lasting error pauses the schedule, and a block does not", async () => {
  await clock.set("2027-11-13T08:30Z");
  const schedule = cron("0,10 9 * * *");
  const vault = await admin.post("/v1/vaults", { display_name: "v" });
  const key = await admin.issue({ preset: "admin", expires_in_seconds: 900 });
  const vaulted = await deploy(admin, { schedule, vault_ids: [vault.id] });
  const [keyless, blocked] = [await deploy(key, { schedule }), await deploy(admin, { schedule })];
  const homeless = await deploy(await newTenant(rig, "closed"), { schedule });
  await admin.post(`/v1/vaults/${vault.id}/archive`);
  await admin.post("/drover/v1/tenants/closed/archive");
  const block = await admin.post("/drover/v1/blocks", { kind: "agent", target: blocked.agent.id });
  await moveTo("2027-11-13T09:00Z");

  for (const [deployment, type, holder] of [
    [vaulted, "vault_archived_error", admin],
    [keyless, "unknown_error", admin],
    [homeless, "workspace_archived_error", new Holder(rig, {}, "closed")],
  ]) {
    await fired(deployment, 1, holder);
    expect(await runsOf(holder, deployment)).toMatchObject([{ session_id: null, error: { type } }]);
    expect(await holder.sdk.deployments.retrieve(deployment.id)).toMatchObject({
      status: "paused",
      paused_reason: { type: "error", error: { type } },
      schedule: { last_run_at: null },
    });
  }
  await fired(blocked, 1);
  await admin.ok("DELETE", `/drover/v1/blocks/${block.id}`);
  await moveTo("2027-11-13T09:10Z");
  await fired(blocked, 2);
  expect((await runsOf(admin, blocked)).map(({ error }) => error?.type)).toEqual([
    undefined,
    "session_creation_rejected_error",
  ]);
  expect(await fired(vaulted, 1)).toEqual(["09:00"]);
});

test("a fault of the server's is tried again, and is the run's error only when time is running out", async () => {
  await clock.set("2027-11-14T08:30Z");
  const resources = [{ type: "github_repository", url: "https://git.test/a/b", authorization_token: "made-up-token" }];
  const deployment = await deploy(admin, { schedule: cron("0 9 * * *"), resources });
  await rig.server.stored.query(
    "update repository_tokens set sealed = '0:damaged' where session_id = ?",
    deployment.id,
  );
  await moveTo("2027-11-14T09:00Z");
  await until(() => rig.server.output.includes("is damaged"));
  expect(await runsOf(admin, deployment)).toEqual([]);
  await moveTo("2027-11-14T09:14Z");
  expect(await fired(deployment, 1)).toEqual(["09:00"]);
  expect((await runsOf(admin, deployment))[0].error).toEqual({
    type: "unknown_error",
    message: expect.stringContaining("is damaged"),
  });
  expect((await retrieve(deployment)).status).toBe("paused");
});

test("webhooks tell of each change and each firing, and of no manual run", async () => {
  await clock.set("2027-11-15T08:30Z");
  const owner = await newTenant(rig, "told");
  const { deployments } = owner.sdk;
  using receiver = await startReceiver();
  const event_types = webhookEventTypes.filter((type) => type.startsWith("deployment"));
  const endpoint = await owner.post(endpoints, { url: receiver.url, event_types });
  async function sent() {
    await until(async () => (await owner.get(`${endpoints}/${endpoint.id}`)).deliveries.pending === 0);
    return receiver.received
      .splice(0)
      .map(({ event: { data } }) => `${data.type} ${data.id}`)
      .sort();
  }
  const about = ({ type, id }: Json, ...verbs: string[]) => verbs.map((verb) => `${type}.${verb} ${id}`);

  const environment_id = (await owner.post("/v1/environments", { name: "e" })).id;
  const deployment = await deploy(owner, { schedule: cron("0,5 9 * * *"), environment_id });
  for (const name of ["Renamed", "Renamed"]) await deployments.update(deployment.id, { name });
  for (const action of ["pause", "pause", "run", "unpause"] as const) await deployments[action](deployment.id);
  expect(await sent()).toEqual(about(deployment, "created", "paused", "unpaused", "updated"));

  await moveTo("2027-11-15T09:00Z");
  const good = await until(async () => (await runsOf(owner, deployment, { trigger_type: "schedule" }))[0]);
  expect(await sent()).toEqual(about(good, "started", "succeeded"));

  await owner.sdk.environments.archive(environment_id);
  await moveTo("2027-11-15T09:05Z");
  const bad = await until(async () => (await runsOf(owner, deployment, { has_error: true }))[0]);
  await owner.sdk.agents.archive(deployment.agent.id);
  expect(await sent()).toEqual([...about(deployment, "archived", "paused"), ...about(bad, "failed", "started")]);
});
