import { once } from "node:events";
import { DatabaseSync } from "node:sqlite";
import { isMainThread, Worker, workerData } from "node:worker_threads";
import { limits } from "../../protocol/limits.ts";

/**
 * Deleted bytes linger in free pages, in the gaps of pages that were split, among the keys of the full-text index, and
 * in the write-ahead log. Only writing the whole file anew clears them all. A thread does that, so that reading goes on.
 */
export async function purgeAside(file: string): Promise<void> {
  await once(new Worker(import.meta.filename, { workerData: { purge: file } }), "exit");
}

function purge(file: string): void {
  using database = new DatabaseSync(file, { timeout: limits.databaseWaitMs });
  database.exec("pragma synchronous = full; insert into memory_words (memory_words) values ('rebuild'); vacuum");
  if (database.prepare("pragma wal_checkpoint(truncate)").get()?.busy)
    throw new Error("Another program is reading the database, so its write-ahead log cannot be cleared.");
}

const file = isMainThread ? undefined : (workerData as { purge?: string } | undefined)?.purge;
if (file) purge(file);
