import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { boundPassed, shareOut, spareOf } from "../../src/policy/fair-shares.ts";
import { Caller, message } from "../a2a/support.ts";
import { outcomesOf, shear, withPeer } from "../delegation/peer.ts";
import { Holder, newTenant, starting } from "../identity/support.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/processes.ts";
import { customTool, ofType, Rig, resultsOf, userMessage } from "../support/rig.ts";
import { ScriptedModel, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { lastText, member } from "../threads/support.ts";
import { bearer } from "../vault/support.ts";
import { gate, httpTool, inTurn, nodesOn, noTools, rigAt } from "./turns-support.ts";

const load = (tenant: string, running: number, waiting: number) => ({ tenant, running, waiting });
const room = { slots: 4, waitingMax: 0, tenantSlots: Infinity, tenantWaitingMax: Infinity };

test.each([
  ["a free slot needs no queue", [load("a", 3, 0)], {}, undefined],
  ["a tenant that is alone may fill it all", [load("a", 4, 1)], { waitingMax: 2 }, undefined],
  ["and no more", [load("a", 4, 2)], { waitingMax: 2 }, "all"],
  ["one under its share gets into a full queue", [load("a", 0, 1), load("b", 4, 0)], {}, undefined],
  ["one that has its share does not", [load("a", 0, 2), load("b", 4, 0)], {}, "all"],
  ["nobody does once it is full twice over", [load("b", 4, 2), load("c", 0, 2)], {}, "all"],
  ["a tenant's own bound holds in a long queue", [load("a", 4, 1)], { waitingMax: 9, tenantWaitingMax: 1 }, "tenant"],
  ["it leaves out turns that have a slot coming", [load("a", 0, 3)], { tenantWaitingMax: 0 }, undefined],
  ["but not slots that the tenant may not use", [load("a", 2, 0)], { tenantSlots: 2, tenantWaitingMax: 0 }, "tenant"],
  ["nor do those make the queue longer", [load("a", 2, 1)], { tenantSlots: 2, waitingMax: 1 }, "tenant"],
  ["with no brain and no queue, nothing is admitted", [], { slots: 0 }, "all"],
])("admission: %s", (_, loads, more, bound) => {
  expect(boundPassed(loads, "a", { ...room, ...more })).toBe(bound);
  if (bound) expect(spareOf(loads, { ...room, ...more })).toBe(0);
});

test("free slots go to the tenants that run the fewest, up to each one's bound", () => {
  const loads = [load("flood", 3, 100), load("quiet", 0, 2), load("new", 0, 9)];
  expect(Object.fromEntries(shareOut(loads, 1, Infinity))).toEqual({ quiet: 1 });
  expect(Object.fromEntries(shareOut(loads, 7, Infinity))).toEqual({ quiet: 2, new: 4, flood: 1 });
  expect(Object.fromEntries(shareOut(loads, 50, 3))).toEqual({ quiet: 2, new: 3 });
});

const config = { ...openLoopback, turns: { running_max: 1, waiting_max: 3 } };

async function onOneMachine(started: AsyncDisposableStack): Promise<Rig> {
  return started.use(await new Rig().start({ config }));
}

async function inACluster(started: AsyncDisposableStack): Promise<Rig> {
  const postgres: Postgres = started.use(await startPostgres());
  const model = started.adopt(await new ScriptedModel().start(), (each) => each.stop());
  return rigAt(await started.use(nodesOn(postgres.url, model, config)).addServer(), model);
}

describe.concurrent.each([
  ["on one machine", onOneMachine],
  ["in a cluster", inACluster],
])("a queue of three behind one slot, %s", (_, open) => {
  const started = new AsyncDisposableStack();
  let rig: Rig;
  let admin: Holder;
  beforeAll(async () => {
    rig = await open(started);
    admin = new Holder(rig);
  }, 600_000);
  afterAll(async () => {
    await started.disposeAsync();
    rig.expectNoFaults();
  });

  const figures = async () => (await admin.get("/drover/v1/queues")).turns;
  const emptied = () => until(async () => (await figures()).by_tenant.length === 0);
  const task = (agent: string, text: string, more = {}) => ({ agent, initial_events: [userMessage(text)], ...more });

  async function fillSlot() {
    const held = gate();
    const session = await rig.session(held.script, noTools);
    await session.send(userMessage("hold"));
    await until(() => session.requests.length > 0);
    return held;
  }

  inTurn("refuses what is past the bound, keeps nothing of it, and lets answers and interrupts through", async () => {
    const asker = await rig.session(steps({ name: "look", input: {} }), { agent: { tools: [customTool("look")] } });
    const [use] = ofType(await asker.turn(), "agent.custom_tool_use");
    const idle = await rig.session(steps(), noTools);
    const agent = await admin.agent(steps(), { tools: [], drover: { publish: true } });
    await admin.post(`/drover/v1/agents/${agent}/deploy`, { warm: 0 });
    const held = await fillSlot();

    const replies = await Promise.all(
      Array.from({ length: 20 }, () => admin.fetch("POST", "/v1/sessions", starting(task(agent, "go")))),
    );
    const refused = replies.filter(({ ok }) => !ok);
    expect(refused.map(({ status, headers }) => `${status} ${headers.get("retry-after")}`)).toEqual(
      Array(17).fill("429 1"),
    );
    expect(((await refused[0].json()) as Json).error.details.error_code).toBe("queue_full");
    const invocation = await admin.fetch("POST", `/drover/v1/agents/${agent}/invoke`, { message: "go" });
    const remote = await new Caller(admin, agent).post("SendMessage", { message: message("go") });
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: agent, arguments: { message: "go" } } };
    const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
    for (const door of [invocation, remote, await admin.fetch("POST", "/mcp", call, headers)])
      expect(await door.text()).toContain("Too many turns");
    expect(await admin.ids(`/drover/v1/invocations?agent_id=${agent}`)).toEqual([]);
    const admitted = await admin.ids(`/v1/sessions?agent_id=${agent}`);
    expect(admitted).toHaveLength(3);
    expect(await figures()).toMatchObject({
      running: 1,
      waiting: 3,
      slots: 1,
      by_priority: { normal: { waiting: 3 } },
    });

    await expect(idle.send(userMessage("too many"))).rejects.toMatchObject({ status: 429 });
    expect([await idle.history(), (await idle.retrieve()).status]).toEqual([[], "idle"]);
    const deployment = await admin.post("/v1/deployments", { name: "d", ...starting(task(agent, "fired")) });
    const run = await admin.post(`/v1/deployments/${deployment.id}/run`);
    expect(run).toMatchObject({ session_id: null, error: { type: "session_rate_limited_error" } });

    await asker.send({ type: "user.custom_tool_result", custom_tool_use_id: use.id, content: [] });
    await admin.post(`/v1/sessions/${admitted[0]}/events`, { events: [userMessage("more")] });
    await admin.post(`/v1/sessions/${admitted[1]}/events`, { events: [{ type: "user.interrupt" }] });
    // The slot is still held. Two of the three wait on, and so does the one that has its answer.
    await until(async () => (await admin.get(`/v1/sessions/${admitted[1]}`)).status === "idle");
    expect(await figures()).toMatchObject({ running: 1, waiting: 3 });
    held.open();
    await emptied();
    expect((await asker.history()).at(-1)).toMatchObject({ stop_reason: { type: "end_turn" } });
    await idle.expectUsable();
  });

  inTurn("an interrupt stops a turn that waits, and a message behind it still waits for a slot", async () => {
    const session = await rig.session(steps(), noTools);
    const held = await fillSlot();
    await session.send(userMessage("first"));
    await Promise.all([session.send({ type: "user.interrupt" }), session.send({ type: "user.interrupt" })]);
    await session.send(userMessage("second"));
    await until(async () => (await session.facts("user.interrupt")).length === 2);
    await until(async () => (await figures()).running === 1);
    expect([session.requests.length, (await figures()).waiting]).toEqual([0, 1]);
    held.open();
    await emptied();
    expect(lastText(session.requests[0])).toContain("second");
  });

  inTurn("serves a tenant's turns by priority, and another tenant in between whatever its own", async () => {
    const order: string[] = [];
    const noting = (request: Json) => (order.push(lastText(request)), { text: "done" });
    const other = await newTenant(rig, "quiet");
    const [ours, theirs] = [await admin.agent(noting, { tools: [] }), await other.agent(noting, { tools: [] })];
    const environment = await other.post("/v1/environments", { name: "e", config: { type: "cloud" } });
    await emptied();
    const held = await fillSlot();

    for (const priority of ["low", "normal", "high"]) {
      const session = await admin.session(task(ours, priority, { drover: { priority } }));
      expect(session.drover.priority).toBe(priority);
    }
    const urgent = starting(task(ours, "urgent", { drover: { priority: "high" } }));
    expect(await admin.tries("POST", "/v1/sessions", urgent)).toMatch(/^429/);
    await other.session(task(theirs, "quiet", { environment_id: environment.id, drover: { priority: "low" } }));
    expect((await figures()).by_tenant).toMatchObject([
      { tenant: "default", running: 1, waiting: 3 },
      { tenant: "quiet", running: 0, waiting: 1 },
    ]);

    held.open();
    await emptied();
    expect(order.filter((text) => text !== "quiet")).toEqual(["high", "normal", "low"]);
    expect(order.slice(0, 2)).toContain("quiet");
  });

  inTurn("a turn that delegates to its own installation leaves its slot to the delegate", async () => {
    const shearer = await member(rig, "shearer", steps({ text: "Sheared." }), { tools: [], drover: { publish: true } });
    const { secret } = await admin.issue({ scopes: ["agents:invoke"] });
    const vault = await rig.client.beta.vaults.create({ display_name: "own" });
    await rig.client.beta.vaults.credentials.create(vault.id, { auth: bearer(`${rig.server.url}/a2a`, secret) });
    const { agent } = withPeer({ url: `${rig.server.url}/a2a/${shearer.id}/.well-known/agent-card.json` });
    const session = await rig.session(steps(shear()), {
      agent: { ...agent, tools: [] },
      session: { vault_ids: [vault.id] },
    });
    expect(outcomesOf(await session.turn())).toMatchObject([{ state: "completed", text: "Sheared." }]);
    expect(await session.facts("delegation.parked")).toEqual([]);
  });

  inTurn("SIGTERM waits for a call that cannot be repeated, and what waited goes on after the restart", async () => {
    const answer = gate("sent once");
    using api = await site(async (response) => response.end(await answer.script()));
    const agent = { tools: [], drover: httpTool(api.url) };
    const caller = await rig.session(steps({ name: "api", input: {} }), { agent });
    const waiter = await rig.session(steps(), noTools);
    await caller.send(userMessage("go"));
    await until(() => api.visits.length > 0);
    await waiter.send(userMessage("go"));

    const stopped = rig.server.stop();
    await until(async () => (await admin.get("/drover/v1/nodes")).data[0].state === "draining");
    answer.open();
    expect([await stopped, caller.requests.length, waiter.requests.length]).toEqual([0, 1, 0]);
    await rig.server.start();
    expect([resultsOf(await caller.settled()), api.visits.length]).toEqual([["sent once"], 1]);
    expect((await waiter.settled()).at(-1)).toMatchObject({ stop_reason: { type: "end_turn" } });
    await caller.expectUsable();
  });
});
