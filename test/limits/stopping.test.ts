/** @module-tag slow */
import { expect, test, vi } from "vitest";
import { startAudit } from "../../src/jobs/audit.ts";
import { startEraser } from "../../src/jobs/eraser.ts";
import { startExpiry } from "../../src/jobs/expiry.ts";
import { auditConfig, noConduct, watch } from "../../src/policy/audit-rules.ts";
import { limits } from "../../src/protocol/limits.ts";
import { findErasure, orderErasure } from "../../src/store/audit/erasures.ts";
import { findHead } from "../../src/store/audit/trail.ts";
import { addBlock } from "../../src/store/identity/blocking.ts";
import { loadBlocks } from "../../src/store/identity/blocks.ts";
import { listUnenforced } from "../../src/store/identity/enforcement.ts";
import { findSession } from "../../src/store/sessions/sessions.ts";
import { droverWith } from "../support/lowered.ts";
import { cleanEnv, launch, scratchFolder } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { newSession, submit } from "../support/sessions.ts";
import { site } from "../support/site.ts";
import { around, commitsOf, inBatches, newStore, readsOf, stopClock } from "./stores.ts";
import { edge, named, times } from "./support.ts";

/** The jobs that audit, block, expire and erase, on a clock that the test moves. */

/** The hands have nothing to do, unless they cannot be reached. */
async function world() {
  const [store, pass] = [await newStore(), stopClock()];
  // The real one runs in another thread, which the clock would not wait for.
  store.purge = async () => {};
  const hands = { tell: vi.fn(async () => {}) };
  const backups = { clear: async () => new DisposableStack() };
  const parts = { store, sandboxes: { store, hands }, blocks: await loadBlocks(store), backups, report: vi.fn() };
  const by = { tenant: "default", actor: "key_test", now: Date.now() };
  const erase = async (name: string) => {
    const { id } = await store.transaction((tx) => orderErasure(tx, by, name));
    return async () => (await findErasure(store, { ...by, id })).status;
  };
  return { ...parts, hands, by, pass, erase };
}

test("auditDelayMs: an entry reaches the trail then, and not before", async () => {
  const { store, pass, ...parts } = await world();
  await using _ = startAudit({ store, ...parts });
  await pass();
  await newSession(store);
  await pass(limits.auditDelayMs - 1);
  expect((await findHead(store, "default")).seq).toBe(0);
  await pass(1);
  expect((await findHead(store, "default")).seq).toBe(1);
});

test("auditEveryMs: the trail, expiry and erasure go on although nothing has told them to", async () => {
  const { store, pass, erase, ...parts } = await world();
  await using _ = startAudit({ store, ...parts });
  await pass();
  store.signals.removeAllListeners();
  await newSession(store, { tenant: "audited" });
  const expired = await newSession(store, { tenant: "expired", expires_at: 1 });
  const erasure = await erase("ann");
  const seen = async () => [
    (await findHead(store, "audited")).seq,
    !!(await findSession(store, expired)),
    await erasure(),
  ];
  await pass(limits.auditEveryMs - 10);
  expect(await seen()).toEqual([0, true, "running"]);
  await pass(20);
  expect(await seen()).toEqual([1, false, "completed"]);
});

test.each(around(limits.auditSessionsAtOnce))("auditSessionsAtOnce: %i expire at one time", async (count) => {
  const { store, pass, report } = await world();
  await Promise.all(times(count, () => newSession(store, { expires_at: 1 })));
  const reads = readsOf(store, "sessions");
  await using _ = startExpiry(store, report);
  await pass();
  expect(reads).toEqual([...inBatches(count, limits.auditSessionsAtOnce), 0]);
});

test("stopRetryMs: a block and an erasure that a hand holds up are tried again", async () => {
  const { store, pass, erase, hands, by, ...parts } = await world();
  const block = { tenant: by.tenant, kind: "host", target: "a.test", note: null };
  await store.transaction((tx) => addBlock(tx, by, block));
  const erasure = await erase("ann");
  hands.tell.mockRejectedValue(new Error("The hand does not answer."));
  await using _ = startAudit({ store, ...parts });
  await pass();
  hands.tell.mockResolvedValue();
  const seen = async () => [(await listUnenforced(store)).length, await erasure()];
  await pass(limits.stopRetryMs - 10);
  expect(await seen()).toEqual([1, "running"]);
  await pass(20);
  expect(await seen()).toEqual([0, "completed"]);
});

test("endWaitMs, endLookMs: an expired session whose turn does not end is looked at, and at last deleted", async () => {
  const { store, pass, report } = await world();
  const session = await newSession(store, { expires_at: 1 });
  await submit(store, session, userMessage("No brain takes this."));
  await using _ = startExpiry(store, report);
  await pass();
  const looks = commitsOf(store);
  await pass(limits.endLookMs - 1);
  expect(looks.count).toBe(0);
  await pass(1);
  expect(looks.count).toBe(1);
  await pass(limits.endWaitMs - limits.endLookMs - 1);
  expect(await findSession(store, session)).toMatchObject({ status: "terminated" });
  await pass(limits.endLookMs);
  expect(await findSession(store, session)).toBeUndefined();
});

test("purgeRestFactor: an erasure waits out the rest after another's purge", async () => {
  const { store, sandboxes, backups, report, pass, erase } = await world();
  const purgeMs = 1000;
  store.purge = async () => void vi.setSystemTime(Date.now() + purgeMs);
  await using _ = startEraser(sandboxes, backups, report);
  const first = await erase("ann");
  await pass();
  const second = await erase("bob");
  await pass();
  await pass(purgeMs * limits.purgeRestFactor - 10);
  expect([await first(), await second()]).toEqual(["completed", "running"]);
  await pass(20);
  expect(await second()).toBe("completed");
});

test.each([
  ["in time", limits.eraseWaitMs, 3, 0],
  ["late", 500, Infinity, 1],
])("eraseWaitMs: a receipt that is %s", async (_, eraseWaitMs, looks, code) => {
  using server = await site((response, _visit, { length }) => {
    const erasure = { id: "ers_1", erased: { sessions: 1 }, completed_at: length < looks ? null : "now" };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(erasure));
  });
  const [node, drover] = droverWith({ eraseWaitMs });
  const env = cleanEnv(scratchFolder(), { DROVER_URL: server.url, DROVER_API_KEY: "key" });
  const ended = await launch(node, [drover, "erase", "ann"], { cwd: env.HOME, env }).ended;
  expect([ended.code, ended.output.includes("not complete yet")]).toEqual([code, code === 1]);
});

edge("auditHostsKept", "the oldest host is new again", async (size, isPast) => {
  const ask = (conduct, host, at) =>
    watch(conduct, { type: "host.requested", host }, at, auditConfig.parse({ new_hosts: { count: 1 } }));
  const conduct = named(size).reduce((before, host) => ask(before, host, 0).conduct, noConduct);
  expect(ask(conduct, "n0", 1).finding?.rule).toBe(isPast ? "new_hosts" : undefined);
});
