/** @module-tag slow */
import { expect, onTestFinished, test, vi } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Door } from "../../src/store/queue/door.ts";
import { gate } from "../cluster/turns-support.ts";
import { until } from "../support/processes.ts";
import { Rig, userMessage } from "../support/rig.ts";
import { addDue, storeOn } from "./in-process.ts";
import { Api, fill } from "./support.ts";

test("turnSlots, turnsWaiting, queueRetryAfterMs: so many run and wait, one more is refused, and all then end", async () => {
  await using rig = await new Rig().start();
  const api = new Api(rig);
  const held = gate();
  const { id, requests } = rig.model.add(held.script);
  const agent = await api.post("/v1/agents", { name: "test", model: `anthropic/${id}` });
  const task = { agent: agent.id, environment_id: "env_starter", initial_events: [userMessage("go")] };
  const figures = async () => (await api.get("/drover/v1/queues")).turns;

  const places = limits.turnSlots + limits.turnsWaiting;
  await fill(places, /^429 Too many turns/, () => api.post("/v1/sessions", task));
  const { headers } = await rig.http("POST", "/v1/sessions", task);
  expect(headers.get("retry-after")).toBe(`${limits.queueRetryAfterMs / 1000}`);
  await until(() => requests.length >= limits.turnSlots);
  expect(await figures()).toMatchObject({ running: limits.turnSlots, waiting: limits.turnsWaiting });
  expect(requests.length).toBe(limits.turnSlots);

  held.open();
  await until(async () => (await figures()).by_tenant.length === 0, 600_000);
  expect(await rig.server.stored.query("select status, count(*) as n from sessions group by status")).toEqual([
    { status: "idle", n: places },
  ]);
}, 900_000);

/** A door that has just counted an empty queue, which other nodes have then filled. It may let in ten more. */
async function outdatedDoor() {
  vi.useFakeTimers({ toFake: ["performance"] });
  const store = await storeOn();
  onTestFinished(() => (vi.useRealTimers(), store.close()));
  const waitingMax = 10 * limits.queueSpareDivisor;
  const door = new Door({ waitingMax, tenantWaitingMax: null, tenantRunningMax: null });
  const admit = () =>
    store.transaction((tx) => door.admit(tx, { tenant: "default", id: "new" }, { ids: [], slots: 0 }));
  await admit();
  await addDue(store, waitingMax);
  return admit;
}

test("queueSpareDivisor: a node admits that part of the free room, and then counts again", async () => {
  await fill(10, /Too many turns/, await outdatedDoor());
});

test("queueCountMs: a count is relied on for that long", async () => {
  const admit = await outdatedDoor();
  vi.advanceTimersByTime(limits.queueCountMs - 1);
  await admit();
  vi.advanceTimersByTime(1);
  await expect(admit()).rejects.toThrow("Too many turns");
});
