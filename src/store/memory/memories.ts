import { setImmediate } from "node:timers/promises";
import { sql } from "kysely";
import { digestOf } from "../../blobs/blobs.ts";
import { ApiError, describeProblem, invalid } from "../../protocol/errors.ts";
import { idPattern, newId } from "../../protocol/ids.ts";
import { type Memory, type MemoryView, memoryCreate, memoryLimits } from "../../protocol/memory.ts";
import { timestamp } from "../../protocol/time.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { batchesOf } from "../batches.ts";
import { packMarks, unpackMarks } from "../marks.ts";
import type { MemoryRow, MemoryVersionRow } from "../schema.ts";
import type { Reader, Transaction } from "../store.ts";
import { inStore, packActor, packContent, type StoreRef, unpackContent, type Writing } from "./rows.ts";
import { lockMemoryStore, nextRevision, requireWritable, revisionOf } from "./stores.ts";

export interface MemoryChanges {
  readonly revision: number;
  /** Null content means that nothing is at the path now. Those come first, since a folder may take a file's place. */
  readonly files: { path: string; content: string | null; marks?: readonly Mark[] }[];
}

/** Memories beside the versions that hold their content. */
function liveMemories({ db }: Reader, ref: StoreRef) {
  return db
    .selectFrom("memories as m")
    .innerJoin("memory_versions as v", (join) =>
      join.onRef("v.tenant", "=", "m.tenant").onRef("v.store_id", "=", "m.store_id").onRef("v.id", "=", "m.version_id"),
    )
    .where(inStore(ref, "m"));
}

function toMemory(row: MemoryRow, content: string | null): Memory {
  return {
    type: "memory",
    id: row.id,
    memory_store_id: row.store_id,
    memory_version_id: row.version_id,
    path: row.path,
    content,
    content_sha256: row.sha256,
    content_size_bytes: row.bytes,
    created_at: timestamp(row.created_at),
    updated_at: timestamp(row.updated_at),
  };
}

export async function findMemories(
  reader: Reader,
  ref: StoreRef,
  key: "id" | "path",
  values: readonly string[],
  view: MemoryView,
): Promise<Memory[]> {
  const wanted = key === "id" ? values.filter((id) => idPattern.test(id)) : values;
  if (wanted.length === 0) return [];
  const rows = await liveMemories(reader, ref)
    .selectAll("m")
    .$if(view === "full", (query) => query.select("v.content"))
    .where(`m.${key}`, "in", wanted)
    .execute();
  return rows.map((row) => toMemory(row, unpackContent(row.content)));
}

/** In no order, since the two databases sort text differently. */
export async function listPaths({ db }: Reader, ref: StoreRef): Promise<string[]> {
  return (await db.selectFrom("memories").select("path").where(inStore(ref)).execute()).map((row) => row.path);
}

/** What is now at each path that changed after `revision`; from 0, every memory. Undefined if the store is gone. */
export async function changesSince(
  reader: Reader,
  tenant: string,
  storeId: string,
  revision: number,
): Promise<MemoryChanges | undefined> {
  const ref = { tenant, storeId };
  const present = await revisionOf(reader, ref);
  if (present === undefined) return undefined;
  if (present === revision) return { revision, files: [] };
  const vacated = reader.db
    .selectFrom("vacated_paths")
    .select(["path", "revision", sql<string | null>`null`.as("content"), sql<string | null>`null`.as("marks")])
    .where(inStore(ref))
    .where("revision", ">", revision || present);
  // One statement sees one moment, which may be later than that of `present`.
  const rows = await liveMemories(reader, ref)
    .select(["m.path", "m.revision", "v.content", "v.marks"])
    .where("m.revision", ">", revision)
    .unionAll(vacated)
    .execute();
  const files = rows.map(({ path, content, marks }) => ({
    path,
    content: unpackContent(content),
    marks: unpackMarks(marks),
  }));
  return {
    revision: rows.reduce((newest, row) => Math.max(newest, row.revision), present),
    files: files.sort((a, b) => Number(a.content !== null) - Number(b.content !== null)),
  };
}

/** Of all their versions. One that is moved or rewritten may well keep some of what the last one said. */
export async function marksOfMemories({ db }: Reader, ref: StoreRef, ids: readonly string[]): Promise<readonly Mark[]> {
  const rows = await db
    .selectFrom("memory_versions")
    .select("marks")
    .distinct()
    .where(inStore(ref))
    .where("memory_id", "in", ids)
    .execute();
  return rows.reduce<readonly Mark[]>((marks, row) => withMarks(marks, unpackMarks(row.marks)), []);
}

/** Also if it has been deleted since. */
export async function hasHadMemory({ db }: Reader, ref: StoreRef, id: string): Promise<boolean> {
  const versions = db.selectFrom("memory_versions").select("id").where(inStore(ref)).where("memory_id", "=", id);
  return (await versions.limit(1).executeTakeFirst()) !== undefined;
}

/** Makes the path hold this content, or with null nothing. A refusal comes before any write. */
export async function putMemory(
  tx: Transaction,
  writing: Writing,
  path: string,
  content: string | null,
): Promise<void> {
  const { error } = memoryCreate.safeParse({ path, content: content ?? "" });
  if (error) throw invalid(describeProblem(error, "memory"));
  requireWritable(await lockMemoryStore(tx, writing));
  const [before] = await findMemories(tx, writing, "path", [path], "basic");
  if (content !== null) await saveMemory(tx, writing, before, path, content.toWellFormed());
  else if (before) await deleteMemory(tx, writing, before);
}

export function isUnchanged(memory: Memory, path: string, content: string): boolean {
  return memory.path === path && memory.content_sha256 === digestOf(content);
}

/** Creates a memory, or changes `before`. The caller holds the store's lock. */
export async function saveMemory(
  tx: Transaction,
  writing: Writing,
  before: Memory | undefined,
  path: string,
  content: string,
  id = before?.id ?? newId("mem"),
): Promise<Memory> {
  if (before && isUnchanged(before, path, content)) return { ...before, content };
  if (path !== before?.path) await requireFreePath(tx, writing, path, before?.id);
  if (!before) await requireRoom(tx, writing);

  const { tenant, storeId, now } = writing;
  const facts = { path, sha256: digestOf(content), bytes: Buffer.byteLength(content) };
  const operation = before ? "modified" : "created";
  const marks = withMarks(before ? await marksOfMemories(tx, writing, [id]) : [], writing.marks);
  const packed = { content: packContent(content), marks: packMarks(marks) };
  const version = await addVersion(tx, writing, { memory_id: id, operation, ...facts, ...packed });
  const changing = { ...facts, version_id: version.id, revision: version.revision, updated_at: now };
  const row = await tx.db
    .insertInto("memories")
    .values({ tenant, store_id: storeId, id, created_at: now, ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "store_id", "id"]).doUpdateSet(changing))
    .returningAll()
    .executeTakeFirstOrThrow();
  await tx.db.deleteFrom("vacated_paths").where(inStore(writing)).where("path", "=", path).execute();
  if (before && before.path !== path) await vacate(tx, writing, before.path, version.revision);
  return toMemory(row, content);
}

/** Fills a new store with what another holds now. The caller holds both locks. Requests are served between batches. */
export async function copyMemories(tx: Transaction, from: StoreRef, to: Writing): Promise<void> {
  const place = { tenant: to.tenant, store_id: to.storeId, created_at: to.now };
  for (const paths of batchesOf(await listPaths(tx, from))) {
    const originals = await liveMemories(tx, from)
      .select(["m.path", "m.sha256", "m.bytes", "v.content", "v.marks"])
      .where("m.path", "in", paths)
      .execute();
    const first = (await nextRevision(tx, to, originals.length)) - originals.length + 1;
    const copies = originals.map(({ content, marks, ...facts }, index) => {
      const [memory_id, version_id] = [newId("mem"), newId("memver")];
      const both = { ...place, ...facts, revision: first + index };
      const made = { operation: "created", created_by: packActor(to.by) } as const;
      return {
        version: { ...both, ...made, id: version_id, memory_id, content, marks },
        memory: { ...both, id: memory_id, version_id, updated_at: to.now },
      };
    });
    await tx.db
      .insertInto("memory_versions")
      .values(copies.map(({ version }) => version))
      .execute();
    await tx.db
      .insertInto("memories")
      .values(copies.map(({ memory }) => memory))
      .execute();
    await setImmediate();
  }
}

/** The caller holds the store's lock. */
export async function deleteMemory(tx: Transaction, writing: Writing, { id, path }: Memory): Promise<void> {
  const nothing = { sha256: null, bytes: null, content: null, marks: null };
  const { revision } = await addVersion(tx, writing, { memory_id: id, operation: "deleted", path, ...nothing });
  await tx.db.deleteFrom("memories").where(inStore(writing)).where("id", "=", id).execute();
  await vacate(tx, writing, path, revision);
}

async function addVersion(
  tx: Transaction,
  writing: Writing,
  change: Pick<MemoryVersionRow, "memory_id" | "operation" | "path" | "sha256" | "bytes" | "content" | "marks">,
) {
  const { tenant, storeId, by, now } = writing;
  const version = { id: newId("memver"), revision: await nextRevision(tx, writing) };
  await tx.db
    .insertInto("memory_versions")
    .values({ tenant, store_id: storeId, ...version, ...change, created_at: now, created_by: packActor(by) })
    .execute();
  return version;
}

async function vacate({ db }: Transaction, { tenant, storeId }: StoreRef, path: string, revision: number) {
  await db.insertInto("vacated_paths").values({ tenant, store_id: storeId, path, revision }).execute();
}

/** A path names a file or a folder, never both. */
async function requireFreePath({ db, locksRows }: Transaction, ref: StoreRef, path: string, mover = ""): Promise<void> {
  const andAncestors = [...path.matchAll(/(?!^)(\/|$)/g)].map((end) => path.slice(0, end.index));
  // "0" follows "/" in the order of bytes, which PostgreSQL must be asked for.
  const bytes = sql.raw(locksRows ? `path collate "C"` : "path");
  const below = sql<boolean>`${bytes} > ${`${path}/`} and ${bytes} < ${`${path}0`}`;
  const others = db.selectFrom("memories").select(["id", "path"]).where(inStore(ref)).where("id", "!=", mover);
  const blocker = await others
    .where("path", "in", andAncestors)
    .unionAll(others.where(below))
    .limit(1)
    .executeTakeFirst();
  if (!blocker) return;
  throw new ApiError(409, `path: ${path} conflicts with the memory at ${blocker.path}`, {
    type: "memory_path_conflict_error",
    fields: { conflicting_memory_id: blocker.id, conflicting_path: blocker.path },
  });
}

async function requireRoom({ db }: Reader, ref: StoreRef): Promise<void> {
  const { count } = await db
    .selectFrom("memories")
    .select(db.fn.countAll<number>().as("count"))
    .where(inStore(ref))
    .executeTakeFirstOrThrow();
  if (count < memoryLimits.memoriesPerStoreMax) return;
  throw invalid(`Memory store ${ref.storeId} is full, with ${count} memories. Delete some, or use another store.`);
}
