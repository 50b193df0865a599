import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { onTestFinished, vi } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { entryFormat } from "../../src/protocol/entries.ts";
import { newEntryId } from "../../src/protocol/ids.ts";
import { insertRows, logEnd, toRows } from "../../src/store/log.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/processes.ts";

/** For limits that are tried on a store in this process. */

/** It lasts as long as the test. */
export async function newStore() {
  const store = await Store.open(openSqlite(join(scratchFolder(), "test.sqlite")), folderBlobs(scratchFolder()));
  onTestFinished(() => store.close());
  return store;
}

/** How many rows each query of this table gives from now on, outside transactions. */
export function readsOf(store, table: string): number[] {
  const reads: number[] = [];
  const watched = new WeakSet();
  store.db = store.db.withPlugin({
    transformQuery: ({ node, queryId }) => (
      JSON.stringify(node.from)?.includes(`"${table}"`) && watched.add(queryId), node
    ),
    transformResult: async ({ result, queryId }) => (watched.has(queryId) && reads.push(result.rows.length), result),
  });
  return reads;
}

export function commitsOf(store): { count: number } {
  const commits = { count: 0 };
  store.signals.on("committed", () => commits.count++);
  return commits;
}

/** Adds to a log, and to nothing that follows from it. */
export async function append(store, session, facts: object[]) {
  const end = await logEnd(store, session);
  const envelope = { format: entryFormat, at: 1, thread: "thread", actor: "key_test", source: "client" };
  const entries = facts.map((fact, index) => ({ ...envelope, seq: end + index + 1, id: newEntryId(), fact }));
  const rows = await toRows(store, session, "", entries);
  await store.transaction((tx) => insertRows(tx, rows));
  return entries;
}

/** Stops the clock for the rest of the test. What is returned moves it on, and lets the store finish what that began. */
export function stopClock(): (ms?: number) => Promise<void> {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  return async (ms = 0) => {
    vi.advanceTimersByTime(ms);
    // SQLite waits for nothing but turns of the event loop.
    for (let turn = 0; turn < 200; turn++) {
      await setImmediate();
      vi.advanceTimersByTime(0);
    }
  };
}

/** A batch's size, one more, and ten times as many. */
export const around = (size: number) => [size, size + 1, size * 10];

/** The lengths of the batches that this many make. */
export const inBatches = (count: number, size: number) =>
  Array.from({ length: Math.ceil(count / size) }, (_, index) => Math.min(size, count - index * size));
