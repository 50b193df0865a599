/** @module-tag slow */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { overviewRoutes } from "../../src/api/watching/overview.ts";
import { MountedFolder } from "../../src/hand/mounted-folder.ts";
import { limits } from "../../src/protocol/limits.ts";
import { MountClient } from "../../src/sandboxes/mounts.ts";
import { transfer } from "../../src/sandboxes/supply.ts";
import { foldUsage, usageOf } from "../../src/store/admission/usage.ts";
import { catchUp } from "../../src/store/audit/catch-up.ts";
import { addToRollups } from "../../src/store/audit/rollups.ts";
import { appendRecords, listRows, readTrail } from "../../src/store/audit/trail.ts";
import { verify } from "../../src/store/audit/verify.ts";
import { readLog } from "../../src/store/log.ts";
import { searchListings } from "../../src/store/sessions/listings.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { append, around, commitsOf, inBatches, newStore, readsOf } from "./stores.ts";
import { named, times } from "./support.ts";

/** What is read, written or sent a batch at a time: nothing is lost, doubled or out of order, and no batch is larger. */

const tenant = "default";
const counting = (count: number) => times(count, (index) => index + 1);
const seqs = async (rows) => (await Array.fromAsync(rows)).map(({ seq }) => seq);
const addRecords = (store, count: number) =>
  store.transaction((tx) =>
    appendRecords(
      tx,
      tenant,
      times(count, (index) => ({ type: "api.changed", at: 1, actor: index === count - 1 ? "last" : "other" })),
    ),
  );

test.each(around(limits.logBatchEntries))("logBatchEntries: a log of %i, in both orders", async (count) => {
  const store = await newStore();
  const session = await newSession(store);
  await append(store, session, Array(count - 1).fill({ type: "session.paused" }));
  const reads = readsOf(store, "entries");
  expect(await seqs(readLog(store, session))).toEqual(counting(count));
  expect(reads.filter(Boolean)).toEqual(inBatches(count, limits.logBatchEntries));
  expect(await seqs(readLog(store, session, { order: "desc" }))).toEqual(counting(count).reverse());
});

test.each(around(limits.auditBatchRecords))("auditBatchRecords: a trail of %i", async (count) => {
  const store = await newStore();
  await addRecords(store, count);
  const reads = readsOf(store, "audit_records");
  expect(await seqs(readTrail(store, tenant))).toEqual(counting(count));
  expect(reads.filter(Boolean)).toEqual(inBatches(count, limits.auditBatchRecords));
});

test.each(around(limits.auditSessionsAtOnce))("auditSessionsAtOnce: %i are audited and verified", async (count) => {
  const store = await newStore();
  const sessions = await Promise.all(times(count, () => newSession(store)));
  const reads = readsOf(store, "sessions");
  await catchUp(store);
  expect(await verify(store, tenant)).toMatchObject({ ok: true, checked: { records: count, sessions: count } });
  const batches = inBatches(count, limits.auditSessionsAtOnce);
  expect(reads.filter(Boolean)).toEqual([...batches, ...batches]);
  const records = await Array.fromAsync(readTrail(store, tenant));
  expect(new Set(records.map(({ session_id }) => session_id))).toEqual(new Set(sessions.map(({ id }) => id)));
});

test.each(around(limits.searchSliceRows))("searchSliceRows: the last of %i records, and sessions", async (count) => {
  const store = await newStore();
  await addRecords(store, count);
  const row = { tenant, agent_id: "a", activity: "idle", pairs: "" };
  const rows = counting(count).map((n) => ({
    ...row,
    created_at: n,
    id: `s${n}`,
    words: n < count ? "\n" : "\nNEEDLE",
  }));
  await store.transaction(async ({ db }) => {
    while (rows.length > 0) await db.insertInto("listings").values(rows.splice(0, 2000)).execute();
  });
  const [records, listings] = [readsOf(store, "audit_records"), readsOf(store, "listings")];
  const slices = Math.ceil(count / limits.searchSliceRows);
  expect(await seqs(await listRows(store, tenant, { equal: { actor: "last" } }, {}, 1))).toEqual([count]);
  const listing = { limit: 1, order: "asc", created: {}, includeArchived: true };
  expect(await searchListings(store, tenant, { text: "needle" }, listing)).toMatchObject([{ id: `s${count}` }]);
  // One query finds where a slice of sessions ends, and another reads it.
  expect([records.length, listings.length]).toEqual([slices, slices * 2]);
});

test.each([...around(limits.overviewSharesMax), ...around(limits.rollupBatchRows)])(
  "overviewSharesMax, rollupBatchRows: an overview of %i agents and models",
  async (count) => {
    const [store, now] = [await newStore(), Date.now()];
    await store.transaction(async (tx) => {
      for (const n of counting(count))
        await addToRollups(tx, { tenant, agent_id: `a${n}` }, [
          { at: now, model: `m${n}`, tally: { sessions: 1, output_tokens: n } },
        ]);
    });
    const reads = readsOf(store, "rollups");
    const { totals, agents, models } = await overviewRoutes[0].handle({ store, tenant, now, query: { range: "day" } });
    expect([totals.sessions, reads.filter(Boolean)]).toEqual([count, inBatches(count, limits.rollupBatchRows)]);
    const rest = count - limits.overviewSharesMax;
    for (const [stem, shares] of Object.entries({ a: agents, m: models }))
      expect(shares.map(({ id, totals }) => [id, totals.sessions])).toEqual([
        ...times(limits.overviewSharesMax, (index) => [`${stem}${count - index}`, 1]),
        ...(rest > 0 ? [[null, rest]] : []),
      ]);
  },
);

test.each([limits.usageFoldRows - 1, ...around(limits.usageFoldRows)])("usageFoldRows: %i changes", async (count) => {
  const store = await newStore();
  const change = { tenant, end_user: null, sessions: 0, sandboxes: 0, storage_bytes: 1 };
  await store.transaction(async ({ db }) => {
    for (const length of inBatches(count, 500))
      await db.insertInto("usage_changes").values(Array(length).fill(change)).execute();
  });
  const commits = commitsOf(store);
  await foldUsage(store);
  // A batch that is full may not be the last.
  expect(commits.count).toBe(Math.floor(count / limits.usageFoldRows) + 1);
  expect(await store.db.selectFrom("usage_changes").selectAll().execute()).toEqual([]);
  expect((await usageOf(store, change, 0)).storage_bytes).toBe(count);
});

test.each(around(50))("blackboardHeadingsKept: with room for 50, %i versions", async (count) => {
  using _ = lowering({ blackboardHeadingsKept: 50 });
  // The cache is made as its module loads.
  const { readBlackboard } = await import("../../src/store/sessions/blackboard.ts?lowered");
  const store = await newStore();
  const session = await newSession(store);
  await append(
    store,
    session,
    counting(count).map((version) => ({ type: "blackboard.set", key: "k", version, value: 0 })),
  );
  await readBlackboard(store, session);
  const reads = readsOf(store, "entries");
  expect((await readBlackboard(store, session)).map(({ version }) => version)).toEqual(counting(count));
  expect(reads.reduce((sum, rows) => sum + rows)).toBe(count > 50 ? count : 1);
});

/** A hand that keeps what it is asked. */
function listening() {
  const requests = [];
  return { requests, request: async (request) => void requests.push(request) };
}

const piece = Buffer.alloc(2 ** 20);

test.each(around(limits.archiveChunkBytes / piece.length))("archiveChunkBytes: %i MiB go to a hand", async (count) => {
  const hand = listening();
  await transfer(hand, Array(count).fill(piece));
  const sent = hand.requests
    .filter(({ data }) => data)
    .map(({ offset, data }) => [offset, Buffer.byteLength(data, "base64")]);
  const size = limits.archiveChunkBytes;
  expect(sent).toEqual(inBatches(count * piece.length, size).map((bytes, index) => [index * size, bytes]));
});

test.each(around(limits.mountBatchBytes / piece.length))("mountBatchBytes: %i MiB, in and out", async (count) => {
  const batches = inBatches(count, limits.mountBatchBytes / piece.length);
  const hand = listening();
  const files = named(count).map((path) => ({ path, content: piece }));
  await new MountClient({ hand, versions: {} }).deliver({ mount: "/mnt", source: "/mnt", version: 1, files });
  expect(hand.requests.map((each) => each.files.length).filter(Boolean)).toEqual(batches);
  expect(hand.requests.flatMap((each) => each.files.map(({ path }) => path))).toEqual(named(count));
  expect(hand.requests.findIndex(({ version }) => version === 1)).toBe(hand.requests.length - 1);

  const root = scratchFolder();
  for (const { path, content } of files) writeFileSync(join(root, path), content);
  const [folder, known] = [new MountedFolder(root), new Map()];
  for (const length of [...batches, 0]) {
    const changes = folder.changes(known, piece.length);
    expect(changes).toHaveLength(length);
    for (const { path, digest } of changes) known.set(path, digest);
  }
  expect(known.size).toBe(count);
});
