/** @module-tag slow */
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout } from "node:timers/promises";
import { sql } from "kysely";
import { describe, expect, test, vi } from "vitest";
import { KeptBackups } from "../../src/backups/kept.ts";
import { Draft } from "../../src/brain/draft.ts";
import { startCollector } from "../../src/jobs/collector.ts";
import { limits } from "../../src/protocol/limits.ts";
import { Claim } from "../../src/store/claim.ts";
import { insertRows, readLog, toRows } from "../../src/store/log.ts";
import { listDisposals, orderDisposal } from "../../src/store/sandboxes/disposals.ts";
import { replay } from "../../src/store/sessions/replay.ts";
import { kyselyOver } from "../../src/store/sqlite/connect.ts";
import { GroupCommit } from "../../src/store/sqlite/group-commit.ts";
import type { Store } from "../../src/store/store.ts";
import { lowering } from "../support/lowered.ts";
import { cleanEnv, launch, root, scratchFolder, until } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { entryAt, expectAppendsGrouped, expectPace, sizesOf, storeOn } from "./in-process.ts";
import { deadline, edge, expectSame, named, ofBytes, times } from "./support.ts";

edge("inlinePayloadBytesMax", "a larger entry is a blob, and reads the same", async (bytes, isPast) => {
  await using store = await storeOn();
  const session = await newSession(store);
  const entry = entryAt(2, ofBytes(bytes - JSON.stringify(entryAt(2, "").fact).length));
  const rows = await toRows(store, session, "", [entry]);
  await store.transaction((tx) => insertRows(tx, rows));
  expect([rows[0].blob !== null, rows[0].payload === null]).toEqual([isPast, isPast]);
  const [read] = await Array.fromAsync(readLog(store, session, { from: 2 }));
  expectSame(JSON.stringify(read.fact), JSON.stringify(entry.fact));
});

test("snapshotEveryEntries: a waking brain reads only the entries past the last multiple", async () => {
  await using store = await storeOn();
  const session = await newSession(store);
  const every = limits.snapshotEveryEntries;
  const { claim, state } = await Claim.take(store, session);
  const draft = new Draft(state, [], Date.now);
  for (const length of [every - 1, every, every + 1, 10 * every + 1]) {
    while (draft.state.seq < length) {
      draft.record(state.primary, { type: "session.updated", settings: { title: `${draft.state.seq}` } });
      if (draft.state.seq % 50 === 0 || draft.state.seq === length) await claim.append(draft.flush());
    }
    let read = 0;
    const db = store.db.withPlugin({
      transformQuery: ({ node }) => node,
      transformResult: async ({ result }) => ((read += result.rows.filter((row) => row.hash).length), result),
    });
    expect((await replay({ db, blobs: store.blobs }, session))?.state).toEqual(draft.state);
    expect(read).toBe(length % every);
  }
});

test("groupCommitMax: that many transactions share a commit, in the order in which they came", async () => {
  for (const count of sizesOf(limits.groupCommitMax)) {
    using connection = new DatabaseSync(":memory:");
    connection.exec("create table numbers (n)");
    const exec = vi.spyOn(connection, "exec");
    const commits = new GroupCommit(connection);
    await Promise.all(
      times(count, (n) => commits.run(async () => connection.exec(`insert into numbers values (${n})`))),
    );
    expect(exec.mock.calls.filter(([text]) => text === "commit")).toHaveLength(
      Math.ceil(count / limits.groupCommitMax),
    );
    expect(connection.prepare("select n from numbers").all()).toEqual(times(count, (n) => ({ n })));
  }
});

test("statementsCachedMax: that many are prepared once, and with more all still run", async () => {
  for (const count of sizesOf(limits.statementsCachedMax)) {
    using connection = new DatabaseSync(":memory:");
    const prepare = vi.spyOn(connection, "prepare");
    const db = kyselyOver(connection);
    for (const n of times(2 * count, (index) => index % count))
      expect((await sql.raw(`select ${n} as n`).execute(db)).rows).toEqual([{ n }]);
    expect(prepare.mock.calls.length).toBe(count > limits.statementsCachedMax ? 2 * count : count);
  }
});

test("appendGroupMax: that many sessions' steps are one transaction", async () => {
  await using store = await storeOn();
  await expectAppendsGrouped(store);
});

/** `retire` stands for the hands. Each run ends by tidying the backups, which is when it is noted. */
function collecting(store: Store, retire = (_id: string) => {}) {
  const runs: { at: number; retired: string[] }[] = [];
  const retired: string[] = [];
  const hand = { request: async ({ session }) => void (retire(session.id), retired.push(session.id)) };
  const backups = new KeptBackups(scratchFolder(), () => {});
  backups.tidy = async () => void runs.push({ at: performance.now(), retired: retired.splice(0) });
  const job = startCollector({ store, hands: { tell: (work) => work(hand) } } as never, backups, () => {});
  return Object.assign(job, { runs });
}

const order = (store: Store, ids: string[]) =>
  store.transaction(async (tx) => {
    for (const id of ids) await orderDisposal(tx, { tenant: "default", id }, { blobs: true });
  });

describe("disposals", () => {
  const max = limits.disposalsAtOnce;

  test("disposalsAtOnce: one clean-up takes that many, and others follow unasked", async () => {
    using _ = lowering({ collectEveryMs: 3_600_000 });
    for (const count of sizesOf(max)) {
      await using store = await storeOn();
      await order(store, named(count));
      await using collector = collecting(store);
      await until(() => collector.runs.flatMap(({ retired }) => retired).length >= count);
      expect(collector.runs.flatMap(({ retired }) => retired).sort()).toEqual(named(count).sort());
      expect(collector.runs[0].retired).toHaveLength(max);
    }
  });

  test("disposalsAtOnce: that many which keep failing hold up no others, and are not tried without end", async () => {
    using _ = lowering({ collectEveryMs: 3_600_000 });
    await using store = await storeOn();
    await order(store, [...named(max, "bad"), ...named(max + 1, "good")]);
    await using collector = collecting(store, (id) => expect(id).toMatch(/^good/));
    await until(async () => (await listDisposals(store, 10 * max)).length === max);
    await setTimeout(1000);
    expect(collector.runs.length).toBeLessThanOrEqual(4);
  });
});

test("a folder that cannot be removed does not keep the rest of a clean-up from running", async () => {
  await using store = await storeOn();
  const stuck = { tenant: "default", folder: "files/stuck", due_at: 0 };
  await store.transaction(({ db }) => db.insertInto("staged_folders").values(stuck).execute());
  const removing = vi.spyOn(store.blobs, "removeFolder").mockRejectedValue(new Error("EPERM"));
  await using collector = collecting(store);
  await until(() => collector.runs.length > 0);
  expect(removing).toHaveBeenCalledWith(["default", "files", "stuck"]);
});

describe.concurrent("waits", () => {
  test("collectEveryMs: a clean-up that nothing asked for follows the one at the start", async () => {
    await using store = await storeOn();
    const start = performance.now();
    await using collector = collecting(store);
    await until(() => collector.runs.length === 2, 200_000, 100);
    const moments = collector.runs.map(({ at }) => at);
    expectPace(moments, start, limits.collectEveryMs, 1);
  });

  // SQLite's wait blocks its whole process, so the writer is another.
  deadline("databaseWaitMs", /written/, /database is locked/, async (waitMs) => {
    const home = scratchFolder();
    using holder = new DatabaseSync(join(home, "test.sqlite"));
    holder.exec("pragma journal_mode = wal; begin immediate");
    const script = `
      const { openSqlite } = await import(${JSON.stringify(join(root, "src/store/sqlite/database.ts"))});
      console.log("waiting");
      console.log(await openSqlite("test.sqlite").write(async () => "written").catch(String));`;
    const writer = launch(process.execPath, ["--input-type=module", "-e", script], { cwd: home, env: cleanEnv(home) });
    await writer.printed(/waiting/);
    await setTimeout(waitMs);
    holder.exec("rollback");
    return (await writer.ended).output;
  });
});
