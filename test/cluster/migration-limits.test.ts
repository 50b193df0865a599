/** @module-tag slow */
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout } from "node:timers/promises";
import { sql } from "kysely";
import { expect, test } from "vitest";
import { newDatabase } from "../../scripts/cluster/postgres.ts";
import { layoutOf } from "../../src/backups/layout.ts";
import { moveBlobs } from "../../src/backups/migration.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { limits } from "../../src/protocol/limits.ts";
import { copyTable } from "../../src/store/postgres/copy-in.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { DatabaseFile } from "../../src/store/sqlite/file.ts";
import { named, ofBytes, times } from "../limits/support.ts";
import { sharedParts } from "../support/cluster.ts";
import { scratchFolder, until } from "../support/processes.ts";

/** Copies a table of two values a row, and gives the number of rows in each insert. */
async function insertsOf(texts: string[]): Promise<number[]> {
  const [path, schema] = [join(scratchFolder(), "source.sqlite"), "create table notes (n integer, body text)"];
  using source = new DatabaseSync(path);
  source.exec(schema);
  source.prepare("insert into notes select key, value from json_each(?)").run(JSON.stringify(texts));
  using file = new DatabaseFile(path);
  await using opened = new AsyncDisposableStack();
  const { reader: db } = opened.adopt(openPostgres(await newDatabase(sharedParts().postgres)), (each) => each.close());
  await sql.raw(schema).execute(db);
  expect(await copyTable(db, file, "notes")).toBe(texts.length);
  // Outside a transaction, each insert is one of its own.
  const { rows } = await sql`select xmin::text as made_by, body from notes order by n`.execute(db);
  expect(rows.every(({ body }, index) => body === texts[index])).toBe(true);
  return [...Map.groupBy(rows, ({ made_by }) => made_by).values()].map(({ length }) => length);
}

test("migrationBatchValuesMax: an insert ends at so many values", async () => {
  const rows = limits.migrationBatchValuesMax / 2;
  expect(await insertsOf(named(rows))).toEqual([rows]);
  expect(await insertsOf(named(rows + 1))).toEqual([rows, 1]);
  expect(await insertsOf(named(10 * rows))).toEqual(times(10, () => rows));
});

test("migrationBatchBytes: an insert ends with the row that brings it to so many bytes", async () => {
  const half = ofBytes(limits.migrationBatchBytes / 2);
  expect(await insertsOf([half, ofBytes(limits.migrationBatchBytes / 2 - 1), "x", "y"])).toEqual([3, 1]);
  expect(await insertsOf(times(20, () => half))).toEqual(times(10, () => 2));
});

test.for([0, 1, 36])("migrationBlobsAtOnce: with %i more, each blob is stored once", async (more) => {
  const [layout, target] = [layoutOf(scratchFolder()), folderBlobs(scratchFolder())];
  const [folder, contents] = [["default", "files", "file_1"] as const, named(limits.migrationBlobsAtOnce + more)];
  for (const content of contents) await folderBlobs(layout.blobs).put(folder, Buffer.from(content));
  const [sent, open] = [[] as string[], { now: 0, most: 0 }];
  async function put(to, content) {
    sent.push(String(content));
    open.most = Math.max(open.most, ++open.now);
    await until(() => sent.length >= limits.migrationBlobsAtOnce);
    await setTimeout(100);
    return target.put(to, content).finally(() => open.now--);
  }
  const file = { blobFolders: () => [folder], neededBlobs: () => [] };
  const moved = await moveBlobs({ source: { layout, file }, target: { blobs: { ...target, put } } });
  expect([open.most, moved.count, sent.toSorted()]).toEqual([
    limits.migrationBlobsAtOnce,
    contents.length,
    contents.toSorted(),
  ]);
});
