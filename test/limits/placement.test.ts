/** @module-tag slow */
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { sandboxPolicyOf } from "../../src/config/runtime.ts";
import { configSchema } from "../../src/config/schema.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { newId } from "../../src/protocol/ids.ts";
import { limits } from "../../src/protocol/limits.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { ReconnectingHand } from "../../src/sandboxes/hand-client.ts";
import { Evacuations } from "../../src/sandboxes/hands/evacuations.ts";
import { Hands } from "../../src/sandboxes/hands/hands.ts";
import { dialLocalHand } from "../../src/sandboxes/local-hand.ts";
import { Sandboxes } from "../../src/sandboxes/sandboxes.ts";
import { loadBlocks } from "../../src/store/identity/blocks.ts";
import { insertBuild, leaseBuild } from "../../src/store/sandboxes/builds.ts";
import { noteAnnouncement } from "../../src/store/sandboxes/hands.ts";
import { findSandbox, recordSandbox } from "../../src/store/sandboxes/sandboxes.ts";
import { findLayers, hold } from "../../src/store/sandboxes/trees.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { cleanEnv, isAlive, scratchFolder, until } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { bound, edge } from "./support.ts";

// Servers' sandbox gateways in this process. Each test has a store of its own, in which one real hand is on record as joined.

const data = scratchFolder();
const tenant = "default";
const dial = () => dialLocalHand(data, cleanEnv(data));
const hand = new ReconnectingHand(dial);
let store: Store;
let started: AsyncDisposableStack;
let sent_at = 0;

beforeAll(() => hand.info().then(() => {}));

beforeEach(async () => {
  started = new AsyncDisposableStack();
  const opening = Store.open(openSqlite(join(data, `${newId("xfer")}.sqlite`)), folderBlobs(join(data, "blobs")));
  store = started.adopt(await opening, (opened) => opened.close());
});

afterEach(async () => {
  vi.restoreAllMocks();
  await started.disposeAsync();
  for (const sandbox of (await hand.request({ method: "list" })).sandboxes)
    await hand.request({ method: "destroy", sandbox });
});

afterAll(async () => {
  const { pid } = await hand.info();
  await hand.close();
  await until(() => !isAlive(pid));
  await removeTree(data);
});

async function announce(terms = {}) {
  const { journal: id, drivers } = await hand.info();
  const said = { id, state: "ready", labels: {}, capacity: 1000, drivers, tools: [], sent_at: ++sent_at, ...terms };
  await store.transaction((tx) => noteAnnouncement(tx, said, "fingerprint", Date.now()));
}

/** `answers` stands in for the hand, for the methods that it has. */
async function server({ waitMs = 0, answers = {}, ...terms } = {}) {
  await announce(terms);
  const hands = started.use(
    new Hands({ store, joining: { lostAfterMs: 3_600_000, dial }, report: expect.unreachable }),
  );
  await hands.refresh();
  const [{ client }] = await until(
    async () => (await hands.all()).every((each) => each.state !== "unreachable") && hands.all(),
  );
  client.request = async (request) => (answers[request.method] ?? hand.request.bind(hand))(request);
  const policy = sandboxPolicyOf(configSchema.parse({ sandboxes: { pool_max: 0 } }), {});
  return new Sandboxes({ store, hands, policy, gate: new TextGate([]), blocks: await loadBlocks(store), waitMs });
}

let sessions = 0;

/** One of a session that is idle, and has been for less long than the last. */
async function recorded(options = {}) {
  const ref = { tenant, id: newId("sbx") };
  const config = { packages: { apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] } };
  const spec = { id: ref.id, name: "main", environment_id: "env_a", config, options, mounts: [], stores: [] };
  const owner = await newSession(store, { now: ++sessions });
  await store.transaction((tx) => recordSandbox(tx, owner, spec, {}, Date.now()));
  return ref;
}

async function placedBy(sandboxes: Sandboxes, count: number) {
  const placed = [];
  while (placed.length < count) placed.push((await sandboxes.settle(await recorded())).sandbox);
  return placed;
}

async function drain({ hands }: Sandboxes) {
  await announce({ state: "draining" });
  await hands.refresh();
}

async function run(sandbox, command: string) {
  const call = { session: { tenant, id: "sesn_a" }, epoch: 1, journal: (await hand.info()).journal };
  const call_id = newId("xfer");
  await hand.request({ method: "execute", ...call, call_id, sandbox, name: "bash", input: { command } });
  return call_id;
}

test("placementLookMs: a call looks for a hand again and again, each time later, up to this", async () => {
  const sandboxes = await server({ waitMs: 60_000 });
  const [looks, locate] = [[] as number[], sandboxes.locate.bind(sandboxes)];
  sandboxes.locate = (ref) => looks.push(performance.now()) && locate(ref);
  const settling = sandboxes.settle(await recorded({ hand_labels: { gpu: "a100" } }));
  await until(() => looks.length > 10);
  await announce({ labels: { gpu: "a100" } });
  await sandboxes.hands.refresh();
  expect(await settling).toHaveProperty("sandbox.placement");
  expect(looks[10] - looks[9]).toBeGreaterThan(limits.placementLookMs * 0.99);
});

test("evictAfterMs: a sandbox makes way only once it has been unused that long", async () => {
  const sandboxes = await server({ capacity: 1, waitMs: 60_000 });
  const [{ sandbox }, next] = [await sandboxes.open(await recorded()), await recorded()];
  const usedAt = performance.now();
  await run(sandbox, "true");
  await sandboxes.settle(next);
  expect(performance.now() - usedAt).toBeGreaterThan(limits.evictAfterMs);
  expect(await findSandbox(store, sandbox)).toMatchObject({ hand: null, released: "quiet" });
});

test.for([0, 1, 72])("evictionsTriedMax: with %i more on a full hand, only the idlest are tried", async (more) => {
  const stop = vi.fn(() => null);
  const capacity = limits.evictionsTriedMax + more;
  const sandboxes = await server({ capacity, answers: { stop } });
  const placed = await placedBy(sandboxes, capacity);
  await expect(sandboxes.settle(await recorded())).rejects.toThrow("every hand that fits it is full");
  expect(stop.mock.calls.map(([{ sandbox }]) => sandbox)).toEqual(placed.slice(0, limits.evictionsTriedMax));
});

test.for([0, 1, 72])("evacuationsAtOnce: with %i more, each sandbox is taken up once", async (more) => {
  const [asked, open] = [[] as string[], { now: 0, most: 0 }];
  async function stop({ sandbox }) {
    asked.push(sandbox.id);
    open.most = Math.max(open.most, ++open.now);
    await until(() => asked.length >= limits.evacuationsAtOnce);
    await setTimeout(100);
    open.now--;
    return null;
  }
  const list = () => ({ sandboxes: placed.map((sandbox) => ({ ...sandbox, unused_ms: 1 })) });
  const sandboxes = await server({ answers: { stop, list } });
  const placed = await placedBy(sandboxes, limits.evacuationsAtOnce + more);
  new Evacuations(sandboxes, expect.unreachable).follow((await hand.info()).journal, true);
  await until(() => asked.length >= placed.length && open.now === 0);
  expect([open.most, asked.toSorted()]).toEqual([limits.evacuationsAtOnce, placed.map(({ id }) => id).toSorted()]);
});

edge("stayingKept", "the first that cannot leave a draining hand is then tried again", async (count, isPast) => {
  const sandboxes = await server();
  const { sandbox } = await sandboxes.settle(await recorded({ checkpoints: { enabled: false } }));
  const record = await findSandbox(store, sandbox);
  await drain(sandboxes);
  for (let index = 0; index < count; index++)
    await sandboxes.evict(index ? { ...record, id: `sbx_${index}` } : record, 0);
  expect(await sandboxes.locate(sandbox)).toHaveProperty(isPast ? "leaving" : "hand");
});

test("stayingInUseMs: a sandbox that is in use takes calls on a draining hand, and is tried again after that", async () => {
  const tries: number[] = [];
  const sandboxes = await server({ answers: { stop: () => (tries.push(performance.now()), null) } });
  const [sandbox] = await placedBy(sandboxes, 1);
  await drain(sandboxes);
  await until(async () => {
    expect((await sandboxes.settle(sandbox)).sandbox).toEqual(sandbox);
    return tries.length > 1;
  });
  expect(tries[1] - tries[0]).toBeGreaterThan(limits.stayingInUseMs * 0.99);
});

bound("checkpointRacesMax", "a checkpoint is tried so often", /keep storing it first/, async (needed) => {
  let tries = 0;
  /** Before each answer arrives, another server has put something else on record. */
  async function checkpoint(request) {
    const reply = await hand.request(request);
    const theirs = { own: { ...reply.latest, changes: 1000 + tries } };
    if (reply.latest && ++tries < needed) await store.transaction((tx) => hold(tx, holder, theirs));
    return reply;
  }
  const sandboxes = await server({ answers: { checkpoint } });
  const { sandbox } = await sandboxes.open(await recorded());
  const [holder, id] = [{ tenant, holder: sandbox.id }, await run(sandbox, "touch n")];
  const { captured } = await sandboxes.checkpoint(sandbox, [id]);
  expect([(await findLayers(store, holder)).own, tries]).toEqual([captured[id].tree, needed]);
});

test("buildLeaseMs: another node's build is running until its lease ends, and has failed from then on", async () => {
  const { builds } = await server();
  const build = { id: "bld_1", environment_id: "env_a", version: 1, status: "building" };
  const now = Date.now();
  await store.transaction((tx) =>
    insertBuild(tx, tenant, "recipe", build).then(() => leaseBuild(tx, tenant, build.id, now)),
  );
  vi.spyOn(store.news, "isShared", "get").mockReturnValue(true);
  for (const [ageMs, status] of [
    [limits.buildLeaseMs - 1, "building"],
    [limits.buildLeaseMs, "failed"],
  ] as const) {
    vi.spyOn(Date, "now").mockReturnValue(now + ageMs);
    expect(await builds.list(tenant, "env_a")).toMatchObject([{ status }]);
  }
});
