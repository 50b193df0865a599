import { DatabaseSync } from "node:sqlite";
import { limits } from "../../protocol/limits.ts";
import type { Database } from "../database.ts";
import { kyselyOver } from "./connect.ts";
import { GroupCommit } from "./group-commit.ts";
import { purgeAside } from "./purge.ts";
import { sqliteSearch } from "./search.ts";

export function openSqlite(file: string): Database {
  const options = { timeout: limits.databaseWaitMs };
  const writing = new DatabaseSync(file, options);
  // `fast` overwrites deleted content wherever that costs no extra write.
  writing.exec("pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = fast");
  // The write-ahead log grows for as long as a backup reads, and SQLite would keep it at that size.
  writing.exec(`pragma journal_size_limit = ${limits.walBytesKept}`);
  // Readers have their own connection, or they would see a group that is not yet on disk.
  const reading = new DatabaseSync(file, { ...options, readOnly: true, allowExtension: true });
  const writer = kyselyOver(writing);
  const commits = new GroupCommit(writing);
  const write: Database["writeOne"] = (work, durability) => commits.run(() => work(writer), durability);
  return {
    dialect: "sqlite",
    search: sqliteSearch(reading),
    reader: kyselyOver(reading),
    locksRows: false,
    pools: () => ({}),
    write,
    writeOne: write,
    upgrade: write,
    purge: () => commits.alone(() => purgeAside(file)),
    async close() {
      await commits.settled();
      reading.close();
      writing.close();
    },
  };
}
