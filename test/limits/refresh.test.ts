/** @module-tag slow */
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { setLease } from "../../src/store/vaults/credentials.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import { startIssuer } from "../vault/issuer.ts";
import { newMasterKey, startNode } from "../vault/nodes.ts";
import { bearer, newSecret } from "../vault/support.ts";
import { edge, times } from "./support.ts";

/** Two nodes' vaults on one database. The date stands still, except where a test puts a node's clock forward. */

const database = openSqlite(join(scratchFolder(), "test.sqlite"));
const env = { DROVER_MASTER_KEY: newMasterKey() };
const node = await startNode(database, env);
const other = await startNode({ ...database, close: async () => {} }, env);
afterAll(() => other[Symbol.asyncDispose]().then(node[Symbol.asyncDispose]));
beforeEach(() => void vi.setSystemTime(Date.now()));
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  node.clock.aheadMs = 0;
});

async function expiringIn(lifeMs: number) {
  node.clock.aheadMs = 0;
  const issuer = await startIssuer();
  const auth = issuer.stale({}, { expires_at: Date.now() + lifeMs });
  const holder = await node.holderOf(auth);
  const token = async (on = node) => (await on.vaults.bearerFor(holder, issuer.url, "exact")).token;
  return Object.assign(issuer, { old: auth.access_token, ref: holder.refs[0], token });
}

/** Resolves once the node has looked at a credential so many more times, which shows that it is waiting. */
async function looks(count: number): Promise<void> {
  const find = vi.spyOn(node.vaults.safe, "find").mockClear();
  while (find.mock.calls.length < count) await setTimeout(5);
}

for (const [what, lifeMs, at] of [
  ["a token is refreshed that long before its end", 3_600_000, limits.refreshAheadMs],
  ["one with a short life only in its last quarter", 40_000, 10_000],
] as const) {
  const attempt = async (leftMs: number, isEarly: boolean) => {
    using issuer = await expiringIn(lifeMs);
    node.clock.aheadMs = lifeMs - leftMs;
    expect([await issuer.token(), issuer.requests.length]).toEqual(isEarly ? [issuer.old, 0] : [issuer.access, 1]);
  };
  edge("refreshAheadMs", what, attempt, { at });
}

async function pausesAfter(failure: [number, object], pauseMs: number): Promise<void> {
  using issuer = await expiringIn(0);
  issuer.before = () => issuer.requests.length === 1 && failure;
  await issuer.token();
  node.clock.aheadMs = pauseMs - 1;
  expect(await issuer.token()).toBe(issuer.old);
  node.clock.aheadMs++;
  expect([await issuer.token(), issuer.requests.length]).toEqual([issuer.access, 2]);
}

test("refreshPauseMs: a refresh that failed is tried again after the pause, and not before", async () => {
  await pausesAfter([503, { error: "invalid_grant" }], limits.refreshPauseMs);
  await pausesAfter([400, { error: "invalid_client" }], limits.refreshPauseMs);
});

test("revokedPauseMs: the pause is longer once the endpoint has refused the refresh token", () =>
  pausesAfter([400, { error: "invalid_grant" }], limits.revokedPauseMs));

test("refreshLeaseMs, refreshPollMs: a node looks for another's result at intervals, until the lease lapses", async () => {
  using issuer = await expiringIn(0);
  const [asked, answer] = [Promise.withResolvers<void>(), Promise.withResolvers()];
  issuer.before = () => issuer.requests.length === 1 && (asked.resolve(), answer.promise);
  const silent = issuer.token(other);
  await asked.promise;

  node.clock.aheadMs = limits.refreshLeaseMs - 1;
  const [start, waiting] = [performance.now(), issuer.token()];
  await looks(21);
  expect(performance.now() - start).toBeGreaterThan(15 * limits.refreshPollMs);
  expect(issuer.requests).toHaveLength(1);
  node.clock.aheadMs++;
  expect(await waiting).toBe(issuer.access);
  answer.resolve([503, {}]);
  await silent;
});

test("refreshWaitMs: a node that others keep from refreshing goes on with the old token", async () => {
  using issuer = await expiringIn(0);
  const lease = { refresher: "one after another", refresh_after: Date.now() + 10 * limits.refreshWaitMs };
  await other.store.transaction((tx) => setLease(tx, issuer.ref, lease));
  const waiting = issuer.token();
  await looks(1);
  node.clock.aheadMs = limits.refreshWaitMs;
  expect(await Promise.race([waiting, looks(3)])).toBeUndefined();
  node.clock.aheadMs++;
  expect([await waiting, issuer.requests]).toEqual([issuer.old, []]);
});

test.each([20, 21, 200])(
  "secretsRememberedMax: of %i replaced secrets, the latest are still scrubbed",
  async (count) => {
    using _ = lowering({ secretsRememberedMax: 20 });
    const url = "https://api.example.test";
    const holder = await node.holderOf(bearer(url));
    const { safe } = node.vaults;
    const { credential } = await safe.find(node.store, holder.refs[0]);
    const replace = (value: string) => node.store.transaction((tx) => safe.save(tx, "default", credential, { value }));
    const used = times(count, () => newSecret());
    for (const value of used) await replace(value).then(() => node.vaults.bearerFor(holder, url, "exact"));
    await replace(newSecret());
    const scrubbed = await node.vaults.secretsOf(holder);
    expect(used.filter((value) => scrubbed.includes(value))).toEqual(used.slice(-20));
  },
);
