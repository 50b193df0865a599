import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Clock } from "../support/clock.ts";
import { until } from "../support/processes.ts";
import { Rig, type TestSession, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { asleep, workflow } from "../workflows/support.ts";
import { allowed, delegationsOf, finishing, lastId, outcomesOf, peer, shear, slowPeer, withPeer } from "./peer.ts";

const rig = new Rig();
const clock = new Clock(rig.server);
beforeAll(() => rig.start({ config: openLoopback }).then(() => {}));
afterEach(() => rig.expectNoFaults());
afterAll(() => rig[Symbol.asyncDispose]());

let aheadMs = 0;
const pass = (minutes: number) => clock.set(new Date(Date.now() + (aheadMs += minutes * 60_000)).toISOString());
const isSend = ({ body }: Json) => body?.method === "SendMessage";

async function atWork(shearer: Json, ...more: Json[]): Promise<TestSession> {
  const session = await rig.session(steps(shear()), withPeer(shearer, ...more));
  await session.send(userMessage("go"));
  await until(async () => (await delegationsOf(session))[0]?.progress);
  return session;
}

/** The agent does as it is asked, and its answer to the message never arrives. */
function losingAnswers(shearer: Json, lose: (response: Json) => void = () => {}): void {
  shearer.meddle = (request, response) => {
    if (isSend(request)) response.json = () => lose(response);
  };
}

test("after a kill -9 a delegation attaches to its task again, and one whose id was not yet logged finds it", async () => {
  using known = await slowPeer();
  using unlogged = await slowPeer();
  losingAnswers(unlogged);
  const sessions = [await atWork(known), await rig.session(steps(shear()), withPeer(unlogged))];
  await sessions[1].send(userMessage("go"));
  await until(() => unlogged.messages.length);
  expect(await delegationsOf(sessions[1])).toMatchObject([{ state: "sending", task_id: null }]);

  await rig.server.restart();
  for (const [index, shearer] of [known, unlogged].entries()) {
    await until(async () => (await delegationsOf(sessions[index]))[0].task_id);
    shearer.goOn();
    expect(outcomesOf(await sessions[index].settled())).toMatchObject([{ text: "40 fleeces" }]);
    expect(shearer.visits.filter(isSend)).toHaveLength(1);
  }
});

test("a quiet task is parked, costs no more calls of the budget, and is still canceled by an interrupt", async () => {
  using shearer = await slowPeer({ capabilities: {} });
  const session = await atWork(shearer);
  await pass(24 * 60);
  await asleep(session);
  const parked = (await session.log()).find(({ fact }) => fact.type === "delegation.parked");
  expect(Math.round((parked.fact.until - parked.at) / 60_000)).toBe(10);

  await pass(11);
  await rig.server.restart();
  await until(async () => (await session.facts("delegation.parked")).length === 2);
  expect(await session.facts("tool.started")).toHaveLength(1);
  await session.send({ type: "user.interrupt" });
  expect(outcomesOf(await session.settled())).toEqual([expect.stringContaining("The remote task is canceled")]);
  expect(JSON.stringify((await session.drover("GET", "trace")).body)).not.toContain("outage");
});

test("an agent that asks for a wait is left alone for that long", async () => {
  using shearer = await slowPeer({ capabilities: {} });
  const session = await atWork(shearer);
  shearer.meddle = (_, response) => response.set("retry-after", "1200").sendStatus(429);
  await asleep(session);
  const parks = await session.facts("delegation.parked");
  expect(parks).toMatchObject([{ problem: expect.stringContaining("asks for a wait of 1200 s") }]);
  expect(parks[0].until).toBeGreaterThan(Date.now() + aheadMs + 600_000);
  shearer.meddle = () => false;
  await session.exchange([{ type: "user.interrupt" }]);
});

test("a silence is counted from its own start, and not from that of one that has ended", async () => {
  using shearer = await slowPeer({ capabilities: {} });
  const session = await atWork(shearer);
  const parks = async () => (await session.log()).filter(({ fact }) => fact.type === "delegation.parked");
  const failing = (_: Json, response: Json) => response.sendStatus(503);
  shearer.meddle = failing;
  await asleep(session);
  shearer.meddle = () => false;
  const { length: asked } = shearer.methods();
  await until(() => shearer.methods().length > asked + 1);
  await pass(1);
  const { length: earlier } = await parks();
  shearer.meddle = failing;
  await until(async () => (await parks()).length > earlier + 1);
  const [first, second] = (await parks()).slice(earlier);
  expect(second.fact.until - second.at).toBeLessThanOrEqual(Math.max(limits.parkMsMin, second.at - first.at));
  shearer.meddle = () => false;
  await session.exchange([{ type: "user.interrupt" }]);
});

test("a parked call is seen to its end while its session is paused, whether a model or a plan made it", async () => {
  using shearer = await slowPeer({ capabilities: {} });
  const plan = await workflow(rig, 'return tools.shearer({ message: "shear" }).text;', withPeer(shearer).agent);
  await plan.send(userMessage("go"));
  await until(async () => (await delegationsOf(plan))[0]?.progress);
  const sessions = [plan, await atWork(shearer)];
  shearer.meddle = (_, response) => response.sendStatus(503);
  for (const session of sessions) {
    await asleep(session);
    await session.drover("POST", "pause");
    const { length } = await session.facts("delegation.parked");
    await until(async () => (await session.facts("delegation.parked")).length > length);
  }
  shearer.meddle = () => false;
  shearer.goOn();
  for (const session of sessions) {
    await until(async () => (await delegationsOf(session))[0].state === "completed");
    expect((await session.settled()).at(-1)).toMatchObject({ drover: { cause: "paused" } });
  }
});

test("a session that is idle for a question is not at rest while it has a remote task", async () => {
  using shearer = await slowPeer({ capabilities: {} });
  const source =
    'return parallel([() => tools.shearer({ message: "shear" }), () => tools.ask_user({ question: "Which?" })]);';
  const session = await workflow(rig, source, withPeer(shearer, {}, { ask_user: true }).agent);
  await session.send(userMessage("go"));
  await until(async () => (await delegationsOf(session))[0]?.progress);
  await pass(3);
  await until(async () => (await session.retrieve()).status === "idle");
  const path = `/v1/sessions/${session.id}`;
  const [{ id: event_id }] = await session.history();
  for (const { body } of [
    await session.drover("POST", "rewind", { event_id }),
    await rig.http("POST", `${path}/archive`),
    await rig.http("DELETE", path),
  ])
    expect(body.error?.message).toMatch(/has a remote task under way/);
  await session.drover("POST", "terminate");
  await until(async () => (await rig.http("DELETE", path)).status === 200);
  expect(shearer.canceled).toHaveLength(1);
});

describe("directories", () => {
  const directoryOf = (...peers: Json[]) =>
    site((response) => {
      const agents = [{ url: "no address" }, ...peers.map(({ url, card }) => ({ url, card }))];
      response.end(JSON.stringify({ agents }));
    });
  const failingOver = (directory: Json, more = {}) => [
    { failover: { skill: "shear" }, ...more },
    { agent_directories: [{ url: directory.url }] },
  ];
  const baking = {
    name: "Baker",
    description: "Bakes.",
    skills: [{ id: "bake", name: "Baking", description: "Bread." }],
  };

  test("an agent searches them by skill, and can delegate only to what they list", async () => {
    using baker = await peer(finishing("a loaf"), baking);
    using shearer = await peer(finishing("a fleece"));
    using unlisted = await peer(finishing("no"));
    using directory = await directoryOf(baker, shearer);
    using broken = await site((response) => response.end("<html>"));
    const to = ({ url }: Json) => ({ name: "delegate", input: { agent: url, message: "work" } });
    const script = steps({ name: "find_remote_agents", input: { skill: "take wool off" } }, to(shearer), to(unlisted));
    const drover = { agent_directories: [{ url: broken.url }, { url: directory.url }], discovery: allowed };
    const session = await rig.session(script, { agent: { drover } });

    expect(outcomesOf(await session.turn())).toMatchObject([
      {
        agents: [{ url: shearer.url, name: "Shearer", skills: [{ id: "shear" }] }],
        problems: [expect.stringContaining("is not JSON")],
      },
      { text: "a fleece" },
      expect.stringMatching(/^The call was not run: no directory lists that agent/),
    ]);
    expect(unlisted.visits).toEqual([]);
    expect(directory.visits.map(({ url }) => url).join()).not.toContain("wool");
    expect((await session.facts("tool.finished"))[0].marks).toContain(`peer:127.0.0.1:${directory.port}`);
  });

  test("a reply goes to no other agent than the one that its call names", async () => {
    using baker = await peer(finishing("a loaf"), baking);
    using shearer = await peer(finishing("a fleece"));
    using directory = await directoryOf(baker, shearer);
    const to = ({ url }: Json, reply_to?: string) => ({
      name: "delegate",
      input: { agent: url, message: "go", reply_to },
    });
    const script = steps(to(shearer), (request) => ({ calls: [to(baker, lastId(request))] }));
    const drover = { agent_directories: [{ url: directory.url }], discovery: allowed };
    const session = await rig.session(script, { agent: { drover } });
    expect(outcomesOf(await session.turn())[1]).toMatch(/^The call was not run: .* another agent/);
    expect([shearer.messages.length, baker.messages.length]).toEqual([1, 0]);
  });

  test("an agent that is down is replaced by the first with the skill that takes the work, if that is allowed", async () => {
    using first = await peer(finishing("never"));
    using baker = await peer(finishing("a loaf"), baking);
    using busy = await peer(finishing("never"));
    using spare = await peer(finishing("a fleece"));
    using directory = await directoryOf(first, baker, busy, spare);
    first.meddle = (_, response) => response.sendStatus(502);
    busy.meddle = (request, response) => isSend(request) && response.sendStatus(503);

    const alone = await rig.session(steps(shear()), withPeer(first, {}, failingOver(directory)[1]));
    expect(outcomesOf(await alone.turn())).toEqual([expect.stringMatching(/^The call was not run: .*HTTP 502/)]);
    expect(directory.visits).toEqual([]);

    const again = (request: Json) => ({ calls: [{ name: "shearer", input: { reply_to: lastId(request) } }] });
    const session = await rig.session(steps(shear(), again), withPeer(first, ...failingOver(directory)));
    expect(outcomesOf(await session.turn())).toMatchObject(Array(2).fill({ agent: spare.url, text: "a fleece" }));
    for (const { marks } of await session.facts("tool.finished"))
      expect(marks).toEqual(expect.arrayContaining([directory, spare].map(({ port }) => `peer:127.0.0.1:${port}`)));
    expect(await delegationsOf(session)).toMatchObject([{ url: spare.url, replaces: [first.url, busy.url] }]);
    expect([first, baker, busy, spare].map(({ messages }) => messages.length)).toEqual([0, 0, 0, 1]);
  });

  test("work that may have begun is waited for, and given to no other", async () => {
    using first = await slowPeer();
    using spare = await peer(finishing("twice"));
    using directory = await directoryOf(spare);
    losingAnswers(first, () => first.down());
    const session = await rig.session(steps(shear()), withPeer(first, ...failingOver(directory)));
    await session.send(userMessage("go"));
    await asleep(session);
    first.goOn();
    first.up();
    expect(outcomesOf(await session.settled())).toMatchObject([{ agent: first.url, text: "40 fleeces" }]);
    expect([first.messages.length, spare.visits.length]).toEqual([1, 0]);
  });

  test("an agent that stays silent, or cannot say whether it has the work, leaves the outcome unknown", async () => {
    using spare = await peer(finishing("twice"));
    using directory = await directoryOf(spare);
    using mute = await peer((work) => work.reply("done, and no task"));
    losingAnswers(mute, (response) => response.destroy());
    const lost = await rig.session(steps(shear()), withPeer(mute, ...failingOver(directory)));
    expect(outcomesOf(await lost.turn())).toEqual([
      expect.stringMatching(/unknown: the answer to its message was lost/),
    ]);

    using gone = await slowPeer();
    const session = await atWork(gone, ...failingOver(directory));
    gone.meddle = (_, response) => response.sendStatus(503);
    for (const { response } of gone.visits) response.destroy();
    await asleep(session);
    await pass(61);
    expect(outcomesOf(await session.settled())).toEqual([expect.stringMatching(/unknown: the remote agent is silent/)]);
    expect(await delegationsOf(session)).toMatchObject([{ state: "unknown" }]);
    expect([mute.messages.length, spare.visits.length]).toEqual([1, 0]);
  });

  test("idempotent work goes to another agent when its own dies in mid-task", async () => {
    using first = await slowPeer();
    using spare = await peer(finishing("a fleece"));
    using directory = await directoryOf(first, spare);
    const session = await atWork(first, ...failingOver(directory, { rules: { idempotent: true } }));
    first.meddle = (_, response) => response.sendStatus(503);
    for (const { response } of first.visits) response.destroy();
    await asleep(session);
    await pass(1);
    expect(outcomesOf(await session.settled())).toMatchObject([{ agent: spare.url, text: "a fleece" }]);
  });
});
