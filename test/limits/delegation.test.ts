/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { published, stateOf } from "../a2a/support.ts";
import { delegationsOf, finishing, outcomesOf, peer, shear, slowPeer, withPeer } from "../delegation/peer.ts";
import { Holder } from "../identity/support.ts";
import { Clock } from "../support/clock.ts";
import { until } from "../support/processes.ts";
import { sharedRig, type TestSession, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { call } from "../threads/support.ts";
import { bound, edge, named, times } from "./support.ts";

const rig = sharedRig({ config: openLoopback });
const clock = new Clock(rig.server);
const lowered = { peerSendMs: 15_000, peerPollMsMax: 400, peerCancelMs: 3_600_000, cardMs: 60_000 };
const hasty = sharedRig({ config: openLoopback, lowered });

const minute = 60_000;
let aheadMs = 0;
const pass = (ms: number) => clock.set(new Date(Date.now() + (aheadMs += ms)).toISOString());

const polled = { capabilities: {} };
const unavailable = (_: Json, response: Json) => response.sendStatus(503);
const entriesOf = async (session: TestSession, type: string) =>
  (await session.log()).filter(({ fact }) => fact.type === type);
const lastPark = async (session: TestSession) => (await entriesOf(session, "delegation.parked")).at(-1);
const outcomeOf = async (shearer: Json, more: Json[] = [], on = rig) =>
  outcomesOf(await (await on.session(steps(shear()), withPeer(shearer, ...more))).turn())[0];

async function atWork(shearer: Json, more: Json[] = [], on = rig): Promise<TestSession> {
  const session = await on.session(steps(shear()), withPeer(shearer, ...more));
  await session.send(userMessage("go"));
  await until(async () => (await delegationsOf(session))[0]?.progress);
  return session;
}

const directoryOf = (card: Json, urls: string[]) =>
  site((response) => response.end(JSON.stringify({ agents: urls.map((url) => ({ url, card })) })));
const failingOver = ({ url }: Json, more = {}) => [
  { failover: { skill: "shear" }, ...more },
  { agent_directories: [{ url }] },
];

describe("with the clock moved", () => {
  test("delegationMsMax: a call is parked until its end, and then its task is canceled", async () => {
    using shearer = await slowPeer(polled);
    const session = await atWork(shearer);
    const [sending] = await entriesOf(session, "delegation.progressed");
    await pass(limits.delegationMsMax - 5 * minute);
    const { fact } = await until(() => lastPark(session));
    expect([Math.round((fact.until - sending.at - limits.delegationMsMax) / minute) + 0, shearer.canceled]).toEqual([
      0,
      [],
    ]);
    await pass(5 * minute);
    await rig.server.restart();
    expect(outcomesOf(await session.settled())[0]).toMatch(/ran past 604800000 ms. The remote task is canceled/);
  });

  test("parkMsMin, parkMsMax, peerSilenceMsMax: an agent that is down is asked less often, and given up", async () => {
    using shearer = await slowPeer(polled);
    const session = await atWork(shearer);
    const askedAt: number[] = [];
    shearer.meddle = (request, response) => askedAt.push(Date.now()) && unavailable(request, response);
    await until(() => askedAt.length > 1);
    expect(askedAt[1] - askedAt[0]).toBeGreaterThanOrEqual(limits.parkMsMin - 10);

    await pass(limits.peerSilenceMsMax - 5 * minute);
    const waitMs = await until(async () => {
      const { fact, at } = await lastPark(session);
      return fact.until - at > minute && fact.until - at;
    });
    expect(Math.round(Number(waitMs) / minute)).toBe(limits.parkMsMax / minute);
    await pass(limits.parkMsMax);
    await rig.server.restart();
    expect(outcomesOf(await session.settled())[0]).toMatch(/unknown: the remote agent is silent/);
  });

  test("cardRetryMs: a card that has failed is read again at the first step after it", async () => {
    using down = await site((response) => response.writeHead(502).end());
    const reads: number[] = [];
    const step = (key: string) => async () => {
      reads.push(down.visits.length);
      await pass(limits.cardRetryMs / 2);
      return { calls: [call("blackboard_get", { key })] };
    };
    await (await rig.session(steps(...named(3).map(step)), withPeer(down, {}, { blackboard: true }))).turn();
    expect(reads).toEqual([1, 1, 2]);
  });
});

test("cardsCachedBytes: as many cards as fit are asked for by their tags, and the oldest make room", async () => {
  const count = limits.cardsCachedBytes / limits.cardBytesMax;
  const card = JSON.stringify({ name: "a", supportedInterfaces: [] }).padEnd(limits.cardBytesMax);
  using cards = await site((response, { headers }) =>
    headers["if-none-match"] ? response.writeHead(304).end() : response.writeHead(200, { etag: '"a"' }).end(card),
  );
  async function downloadsFor(names: string[]): Promise<number> {
    const remote_agents = names.map((name) => ({ name, url: `${cards.url}/${name}` }));
    const session = await hasty.session(steps(), { agent: { drover: { remote_agents } } });
    await session.turn();
    expect(await session.facts("session.warned")).toEqual([]);
    return cards.visits.splice(0).filter(({ headers }) => !headers["if-none-match"]).length;
  }
  const first = named(count);
  expect([await downloadsFor(first), await downloadsFor(first)]).toEqual([count, 0]);
  expect([await downloadsFor(["more"]), await downloadsFor(first)]).toEqual([1, 1]);
  for (const stem of "abcdefghi") expect(await downloadsFor(named(count, stem))).toBe(count);
  expect([await downloadsFor(named(count, "i")), await downloadsFor(first)]).toEqual([0, count]);
});

edge("replacementsMax", "of which the last is up", async (size, isPast) => {
  using down = await site((response) => response.writeHead(502).end());
  using spare = await peer(finishing("a fleece"), polled);
  using directory = await directoryOf(spare.card, [...named(size - 1, `${down.url}/`), spare.url]);
  const outcome = await outcomeOf(down, failingOver(directory));
  expect([outcome.text ?? outcome, spare.messages.length]).toEqual(
    isPast ? [expect.stringMatching(/^The call was not run/), 0] : ["a fleece", 1],
  );
});

describe("a message whose answer is lost", () => {
  /** The agent lists its task on this page, with this many messages, of which ours is the oldest. */
  async function lookingFor(page: number, messages: number): Promise<void> {
    using shearer = await peer(() => {}, polled);
    const task = { id: "a", contextId: "a", status: { state: "TASK_STATE_COMPLETED" } };
    let ours = "";
    shearer.meddle = ({ body: { id, method, params } = {} }, response) => {
      const reply = (result: Json) => response.json({ jsonrpc: "2.0", id, result });
      if (method === "SendMessage") return (ours = params.message.messageId) && response.destroy();
      if (method !== "ListTasks") return method && reply(task);
      const at = Number(params.pageToken || 1);
      const history = [ours, ...named(messages - 1)].slice(-params.historyLength).map((messageId) => ({ messageId }));
      return reply({ tasks: at === page ? [{ ...task, history }] : [], nextPageToken: `${at + 1}` });
    };
    const outcome = await outcomeOf(shearer);
    if (outcome.state !== "completed") throw new Error(outcome);
  }
  bound("peerTaskPagesMax", "on the last", /lists no task with it/, (size) => lookingFor(size, 1));
  bound("peerHistoryMax", "as the oldest", /lists no task with it/, (size) => lookingFor(1, size));
});

edge("peerStreamBytesMax", "with the task's end in its last bytes", async (size, isPast) => {
  using shearer = await slowPeer();
  shearer.meddle = ({ body }, response) => {
    if (body?.method !== "SubscribeToTask") return false;
    shearer.goOn();
    const result = { statusUpdate: { status: { state: "TASK_STATE_COMPLETED" } } };
    const last = `data: ${JSON.stringify({ jsonrpc: "2.0", id: body.id, result })}\n\n`;
    const comment = `${":".repeat(2 ** 16 - 2)}\n\n`;
    const padding = comment.repeat(size / comment.length + 1).slice(last.length - size);
    return response.writeHead(200, { "content-type": "text/event-stream" }).end(padding + last);
  };
  const outcome = await outcomeOf(shearer);
  expect(outcome.text ?? outcome).toMatch(isPast ? /its stream ran past 33554432 bytes/ : "40 fleeces");
});

describe.concurrent("in real time", () => {
  /** The agent acts at once, and its answer to this method leaves when `ready` settles. */
  function delaying(shearer: Json, method: string, ready: () => Promise<unknown>): void {
    shearer.meddle = ({ body }: Json, response: Json) => {
      const json = response.json.bind(response);
      if (body?.method === method) response.json = (value: Json) => ready().then(() => json(value));
    };
  }
  const soon = () => setTimeout(2000);
  const never = () => new Promise(() => {});

  test("replaceAfterMs: idempotent work stays with an agent that comes back, and leaves one that does not", async () => {
    using back = await slowPeer(polled);
    using gone = await slowPeer(polled);
    using spare = await peer(finishing("a fleece"), polled);
    using directory = await directoryOf(spare.card, [spare.url]);
    const terms = failingOver(directory, { rules: { idempotent: true } });
    const [staying, leaving] = [await atWork(back, terms), await atWork(gone, terms)];
    back.meddle = gone.meddle = unavailable;
    await until(async () => (await entriesOf(staying, "delegation.parked")).length > 1);
    back.meddle = () => false;
    back.goOn();
    expect(outcomesOf(await staying.settled())).toMatchObject([{ agent: back.url }]);
    expect(outcomesOf(await leaving.settled())).toMatchObject([{ agent: spare.url }]);
    const [{ at: silentAt }] = await entriesOf(leaving, "delegation.parked");
    const sent = (await entriesOf(leaving, "delegation.progressed")).find(({ fact }) => fact.delegation.replaces[0]);
    expect(sent.at - silentAt).toBeGreaterThanOrEqual(limits.replaceAfterMs);
  });

  test.each([
    ["in time", soon, /The remote task is canceled/],
    ["late", never, /may still be running, as it could not be canceled/],
  ])("peerCancelMs: %s", async (_, ready, expected) => {
    using shearer = await slowPeer(polled);
    delaying(shearer, "CancelTask", ready);
    const session = await atWork(shearer);
    const [begun, events] = [Date.now(), await session.exchange([{ type: "user.interrupt" }])];
    expect(outcomesOf(events)[0]).toMatch(expected);
    if (ready === never) expect(Date.now() - begun).toBeGreaterThanOrEqual(limits.peerCancelMs - 10);
  });

  test.each([
    ["in time", soon, false],
    ["late", never, true],
  ])("peerSendMs: an answer and a file that are %s", async (_, ready, isLate) => {
    using files = await site((response) => ready().then(() => response.end("wool")));
    using shearer = await peer((work) => {
      work.artifact([{ url: files.url }]);
      work.status("COMPLETED");
    }, polled);
    delaying(shearer, "SendMessage", ready);
    expect((await outcomeOf(shearer, [], hasty)).files).toMatchObject([
      isLate ? { problem: expect.stringContaining("timeout") } : { bytes: 4 },
    ]);
    expect([shearer.methods().includes("ListTasks"), shearer.messages.length]).toEqual([isLate, 1]);
  });

  test("peerPollMsMin, peerPollMsMax: the wait doubles, and then grows no more", async () => {
    using shearer = await slowPeer(polled);
    const askedAt: number[] = [];
    shearer.meddle = ({ body }) => {
      if (body?.method === "GetTask") askedAt.push(Date.now());
    };
    const session = await atWork(shearer, [], hasty);
    // If it went on doubling, these would take a day.
    await until(() => askedAt.length > 20);
    shearer.goOn();
    await session.settled();
    const waits = times(20, (round) => Math.min(limits.peerPollMsMin * 2 ** round, lowered.peerPollMsMax));
    expect(waits.filter((waitMs, round) => askedAt[round + 1] - askedAt[round] < waitMs - 10)).toEqual([]);
  });

  test.each([
    ["in time", soon, "CANCELED"],
    ["late", never, "WORKING"],
  ])("cancelWaitMs: a published agent whose stop is %s", async (_, ready, state) => {
    using shearer = await slowPeer(polled);
    delaying(shearer, "CancelTask", ready);
    const caller = await published(new Holder(hasty), steps(shear()), withPeer(shearer).agent);
    const { id } = await caller.send("go", {}, { returnImmediately: true });
    await until(() => shearer.methods().includes("GetTask"));
    const [begun, task] = [Date.now(), await caller.call("CancelTask", { id })];
    expect(stateOf(task)).toBe(state);
    if (ready === never) expect(Date.now() - begun).toBeGreaterThanOrEqual(limits.cancelWaitMs - 10);
  });
});
