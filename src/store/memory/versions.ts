import { invalid } from "../../protocol/errors.ts";
import { idPattern } from "../../protocol/ids.ts";
import type { MemoryActor, MemoryOperation, MemoryVersion, MemoryView } from "../../protocol/memory.ts";
import { timestamp } from "../../protocol/time.ts";
import { unpackMarks } from "../marks.ts";
import { isWithin, type TimeBounds } from "../paging.ts";
import type { MemoryVersionRow } from "../schema.ts";
import type { Reader, Transaction } from "../store.ts";
import { inStore, packActor, type StoreRef, unpackContent, type Writing } from "./rows.ts";
import { deleteReplies } from "./stores.ts";

export interface VersionListing {
  readonly limit: number;
  readonly view: MemoryView;
  /** Only versions older than this revision. */
  readonly before?: number;
  readonly memoryId?: string;
  readonly operation?: MemoryOperation;
  /** Each must be the version's author. */
  readonly authors: readonly MemoryActor[];
  readonly created: TimeBounds;
}

function versionsIn({ db }: Reader, ref: StoreRef, view: MemoryView) {
  return db
    .selectFrom("memory_versions")
    .select(["id", "store_id", "revision", "memory_id", "operation", "path", "sha256", "bytes"])
    .select(["created_at", "created_by", "redacted_at", "redacted_by", "marks"])
    .$if(view === "full", (query) => query.select("content"))
    .where(inStore(ref));
}

function toVersion(row: Omit<MemoryVersionRow, "tenant" | "content"> & { content?: string | null }): MemoryVersion {
  return {
    type: "memory_version",
    id: row.id,
    memory_id: row.memory_id,
    memory_store_id: row.store_id,
    operation: row.operation,
    path: row.path,
    content: unpackContent(row.content),
    drover: { marks: unpackMarks(row.marks) },
    content_sha256: row.sha256,
    content_size_bytes: row.bytes,
    created_at: timestamp(row.created_at),
    created_by: JSON.parse(row.created_by) as MemoryActor,
    redacted_at: timestamp(row.redacted_at),
    redacted_by: row.redacted_by === null ? undefined : (JSON.parse(row.redacted_by) as MemoryActor),
  };
}

export async function findVersion(
  reader: Reader,
  ref: StoreRef,
  id: string,
  view: MemoryView,
): Promise<MemoryVersion | undefined> {
  if (!idPattern.test(id)) return undefined;
  const row = await versionsIn(reader, ref, view).where("id", "=", id).executeTakeFirst();
  return row && toVersion(row);
}

/** Newest first. */
export async function listVersions(
  reader: Reader,
  ref: StoreRef,
  { limit, view, before, memoryId, operation, authors, created }: VersionListing,
): Promise<{ revision: number; version: MemoryVersion }[]> {
  const conditions = [
    ["revision", "<", before],
    ["memory_id", "=", memoryId],
    ["operation", "=", operation],
    ...authors.map((author) => ["created_by", "=", packActor(author)] as const),
  ] as const;
  const rows = await conditions
    .reduce(
      (query, [column, operator, value]) => (value === undefined ? query : query.where(column, operator, value)),
      versionsIn(reader, ref, view),
    )
    .where(isWithin("created_at", created))
    .orderBy("revision", "desc")
    .limit(limit)
    .execute();
  return rows.map((row) => ({ revision: row.revision, version: toVersion(row) }));
}

/** Erases what a version says, and keeps who wrote it and when. The caller holds the store's lock. */
export async function redactVersion(tx: Transaction, writing: Writing, version: MemoryVersion): Promise<void> {
  if (version.redacted_at) return;
  const live = tx.db.selectFrom("memories").select("version_id").where(inStore(writing));
  if ((await live.where("id", "=", version.memory_id).executeTakeFirst())?.version_id === version.id) {
    throw invalid(`Version ${version.id} is its memory's present content. Update or delete the memory first.`);
  }
  await redaction(tx, writing, version.id).execute();
  await deleteReplies(tx, writing).where("reply", "like", `%${version.id}%`).execute();
}

export function redaction({ db }: Transaction, writing: Writing, versionId: string) {
  return db
    .updateTable("memory_versions")
    .set({ path: null, sha256: null, bytes: null, content: null })
    .set({ redacted_at: writing.now, redacted_by: packActor(writing.by) })
    .where(inStore(writing))
    .where("id", "=", versionId);
}
