import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { sandboxPolicyOf } from "../../src/config/runtime.ts";
import { configSchema } from "../../src/config/schema.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { plainText } from "../../src/protocol/content.ts";
import { NotOpen } from "../../src/protocol/hand.ts";
import { newId } from "../../src/protocol/ids.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { ReconnectingHand } from "../../src/sandboxes/hand-client.ts";
import { Hands } from "../../src/sandboxes/hands/hands.ts";
import { dialLocalHand } from "../../src/sandboxes/local-hand.ts";
import { Sandboxes } from "../../src/sandboxes/sandboxes.ts";
import { type Blocks, loadBlocks } from "../../src/store/identity/blocks.ts";
import { movePlacement } from "../../src/store/sandboxes/placements.ts";
import { findSandbox, recordSandbox } from "../../src/store/sandboxes/sandboxes.ts";
import { findLayers } from "../../src/store/sandboxes/trees.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { isAlive, scratchFolder, until } from "../support/processes.ts";

// Two servers' sandbox gateways on one store and one real hand, so that a test can stop one at a chosen moment.

const data = scratchFolder();
const tenant = "default";
const hand = new ReconnectingHand(() => dialLocalHand(data, process.env));
let store: Store;
let blocks: Blocks;

beforeAll(async () => {
  store = await Store.open(openSqlite(join(data, "store.sqlite")), folderBlobs(join(data, "blobs")));
  blocks = await loadBlocks(store);
});

afterAll(async () => {
  const { pid } = await hand.info();
  await hand.close();
  await until(() => !isAlive(pid));
  await store.close();
  await removeTree(data);
});

function server(local = hand) {
  const policy = sandboxPolicyOf(configSchema.parse({ sandboxes: { pool_max: 0 } }), {});
  const hands = new Hands({ store, local, report: expect.unreachable });
  return new Sandboxes({ store, hands, policy, gate: new TextGate([]), blocks, waitMs: 0 });
}

/** A server that freezes at a reply of the hand's: unless told otherwise, the one that names the latest checkpoint. */
function freezing(at = (reply) => reply?.latest) {
  const [frozen, thawed] = [Promise.withResolvers(), Promise.withResolvers()];
  const request = async (question) => {
    const reply = await hand.request(question);
    if (at(reply)) {
      frozen.resolve();
      await thawed.promise;
    }
    return reply;
  };
  return { stale: server({ info: () => hand.info(), request }), frozen: frozen.promise, thaw: thawed.resolve };
}

async function placed() {
  const ref = { tenant, id: newId("sbx") };
  const config = { packages: { apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] } };
  const spec = { id: ref.id, name: "main", environment_id: "env_a", config, options: {}, mounts: [], stores: [] };
  await store.transaction((tx) => recordSandbox(tx, { tenant, id: "sesn_a" }, spec, {}, Date.now()));
  await move(ref, "local");
  return (await server().open(ref)).sandbox;
}

const move = (sandbox, to) => store.transaction((tx) => movePlacement(tx, sandbox, to));
const latestOf = async ({ id }) => (await findLayers(store, { tenant, holder: id })).own;

async function run(sandbox, command) {
  const call = {
    session: { tenant, id: "sesn_a" },
    epoch: 1,
    journal: (await hand.info()).journal,
    call_id: newId("xfer"),
  };
  const { result } = await hand.request({ method: "execute", ...call, sandbox, name: "bash", input: { command } });
  return { id: call.call_id, text: plainText(result.content) };
}

test("a server that thaws cannot move a sandbox's latest checkpoint backwards", async () => {
  const sandbox = await placed();
  const { stale, frozen, thaw } = freezing();
  const late = stale.checkpoint(sandbox, [(await run(sandbox, "echo 1 > n")).id]);
  await frozen;
  await server().checkpoint(sandbox, [(await run(sandbox, "echo 2 > n")).id]);
  const latest = await latestOf(sandbox);
  thaw();
  await late;
  expect(await latestOf(sandbox)).toEqual(latest);
});

/** The hand lets it go for one of two servers, and the other ends first. What it returns lets the winner write that down. */
async function releasedTwice(sandbox) {
  const record = await findSandbox(store, sandbox);
  const [first, second] = [freezing(), freezing((reply) => reply === true)];
  const outrun = first.stale.release(record, 0);
  await first.frozen;
  const winning = second.stale.release(record, 0);
  await second.frozen;
  first.thaw();
  await outrun;
  return () => {
    second.thaw();
    return winning;
  };
}

test("a sandbox that two servers release at once does not count as lost", async () => {
  const sandbox = await placed();
  await run(sandbox, "echo 1 > n");
  const finish = await releasedTwice(sandbox);
  await finish();
  expect(await findSandbox(store, sandbox)).toMatchObject({ hand: null, released: "quiet" });
});

test("of two servers that have stopped a sandbox, either can release it, and the other finds that done", async () => {
  const sandbox = await placed();
  await run(sandbox, "echo 1 > n");
  const record = await findSandbox(store, sandbox);
  const [first, second] = [freezing((reply) => reply?.fits), freezing((reply) => reply?.fits)];
  const early = first.stale.release(record, 0);
  await first.frozen;
  const late = second.stale.release(record, 0);
  await second.frozen;
  first.thaw();
  expect(await early).toBe("released");
  second.thaw();
  expect(await late).toBe("released");
  expect(await findSandbox(store, sandbox)).toMatchObject({ hand: null, released: "quiet" });
});

test("a stop from before a sandbox's last call cannot release it, though another has followed", async () => {
  const sandbox = await placed();
  await run(sandbox, "echo 1 > n");
  const { stale, frozen, thaw } = freezing();
  const outdated = stale.release(await findSandbox(store, sandbox), 0);
  await frozen;
  await run(sandbox, "echo 2 > n");
  await hand.request({ method: "stop", sandbox, unused_ms: 0, id: newId("xfer") });
  thaw();
  expect(await outdated).toBe("used");
  expect((await run(sandbox, "cat n")).text).toBe("2\n");
});

test.each([
  ["true", /^here\n$/],
  ["sleep 300 &", /^here\n.*restored from its checkpoint/s],
])(
  "after `%s`, a server that opens a sandbox in mid-release says what became of its processes",
  async (command, told) => {
    const sandbox = await placed();
    await run(sandbox, command);
    const finish = await releasedTwice(sandbox);
    // The hand has let it go, and the store does not say so yet.
    expect(await findSandbox(store, sandbox)).toMatchObject({ hand: "local", released: null });
    const { sandbox: anew } = await server().open(sandbox);
    await finish();
    expect((await run(anew, "echo here")).text).toMatch(told);
  },
);

test("a copy that a sandbox has left behind is never stored or served, also when the sandbox comes back to that hand", async () => {
  const old = await placed();
  await server().checkpoint(old, [(await run(old, "echo stored > n")).id]);
  const latest = await latestOf(old);
  const { stale, frozen, thaw } = freezing();
  const { id } = await run(old, "echo lost > n");
  const late = stale.checkpoint(old, [id]);
  await frozen;
  const elsewhere = { ...old, placement: await move(old, "jrnl_elsewhere") };
  expect(await move(old, "local"), "a second move from the same placement").toBeUndefined();
  thaw();
  expect((await late).captured[id]).toHaveProperty("problem");
  expect(await latestOf(old)).toEqual(latest);

  await move(elsewhere, "local");
  const { sandbox: back } = await server().open(old);
  expect((await run(back, "cat n")).text).toMatch(/^stored\n/);
  await expect(run(old, "true")).rejects.toThrow(NotOpen);
  const blueprint = {
    environment_id: "env_a",
    driver: "bubblewrap",
    mounts: [],
    quotas: {},
    checkpoints: null,
    pool_max: 0,
  };
  expect(await hand.request({ method: "open", sandbox: old, blueprint, layers: {} })).toEqual({
    ended: true,
    busy: true,
  });
  await hand.request({ method: "discard", sandbox: old });
  expect((await run(back, "cat n")).text).toBe("stored\n");
});
