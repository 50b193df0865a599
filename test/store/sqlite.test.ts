import { statSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { scratchFolder } from "../support/processes.ts";

test("walBytesKept: a write-ahead log that has grown gives its room back", async () => {
  const file = join(scratchFolder(), "test.sqlite");
  const database = openSqlite(file);
  onTestFinished(() => database.close());
  const walBytes = () => statSync(`${file}-wal`).size;
  await database.write((db) => sql`create table large as select zeroblob(${limits.walBytesKept})`.execute(db));
  expect(walBytes()).toBeGreaterThan(limits.walBytesKept);
  await database.write((db) => sql`create table small (n)`.execute(db));
  expect(walBytes()).toBe(limits.walBytesKept);
});
