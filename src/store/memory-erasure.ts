import type { MemoryActor } from "../protocol/memory.ts";
import { deleteMemory, findMemories, saveMemory } from "./memories.ts";
import { inStore, packActor, unpackContent, type Writing } from "./memory-rows.ts";
import { deleteReplies, lockMemoryStore } from "./memory-stores.ts";
import type { Reader, Transaction } from "./store.ts";

/** Taking what some sessions wrote out of stores that others share. */

export interface Written {
  readonly storeId: string;
  readonly memoryId: string;
}

export const authorOf = (session_id: string) => packActor({ type: "session_actor", session_id } satisfies MemoryActor);

/** The memories that still have a version by this author. */
export function listWritten({ db }: Reader, tenant: string, author: string): Promise<Written[]> {
  return db
    .selectFrom("memory_versions")
    .select(["store_id as storeId", "memory_id as memoryId"])
    .distinct()
    .where((row) => row.and({ tenant, created_by: author }))
    .where("redacted_at", "is", null)
    .execute();
}

/**
 * Redacts a memory's versions by these authors. If one is its present content, it goes back to the last that someone
 * else wrote, or with none is deleted. `lingers` says that something of theirs may be left: in a version that another
 * wrote on top of theirs, or as a path that other sessions' copies have yet to drop.
 */
export async function unwrite(
  tx: Transaction,
  writing: Writing,
  memoryId: string,
  authors: ReadonlySet<string>,
): Promise<{ versions: number; lingers: boolean }> {
  await lockMemoryStore(tx, writing);
  const ofMemory = tx.db.selectFrom("memory_versions").where(inStore(writing)).where("memory_id", "=", memoryId);
  const readable = ofMemory.where("redacted_at", "is", null).orderBy("revision");
  const versions = await readable.select(["id", "revision", "created_by", "path", "sha256"]).execute();
  const theirs = versions.filter(({ created_by }) => authors.has(created_by));
  const others = versions.filter((version) => !theirs.includes(version) && version.sha256 !== null);

  const [live] = await findMemories(tx, writing, "id", [memoryId], "basic");
  if (live && theirs.some(({ id }) => id === live.memory_version_id)) {
    const last = await ofMemory
      .select("content")
      .where("id", "=", others.at(-1)?.id ?? "")
      .executeTakeFirst();
    const content = unpackContent(last?.content);
    // Told that it differs, so that there is a new version even where they had put the same text back.
    if (content !== null) await saveMemory(tx, writing, { ...live, content_sha256: "" }, live.path, content);
    else await deleteMemory(tx, writing, live);
  }

  // A memory that was theirs alone goes whole, as even its deletion names its path.
  await tx.db
    .updateTable("memory_versions")
    .set({ path: null, sha256: null, bytes: null, content: null, marks: null })
    .set({ redacted_at: writing.now, redacted_by: packActor(writing.by) })
    .where(inStore(writing))
    .where("memory_id", "=", memoryId)
    .where("redacted_at", "is", null)
    .$if(others.length > 0, (query) => query.where("created_by", "in", [...new Set(theirs.map((v) => v.created_by))]))
    .execute();
  await unindex(tx, writing, memoryId);
  await deleteReplies(tx, writing).where("reply", "like", `%${memoryId}%`).execute();

  const paths = [...new Set(theirs.flatMap(({ path }) => path ?? []))];
  const lingers =
    others.length > 0
      ? others.some(({ revision }) => revision > (theirs[0]?.revision ?? Infinity))
      : !(await forgetPaths(tx, writing, paths));
  return { versions: theirs.length, lingers };
}

async function unindex({ db }: Transaction, ref: Writing, memoryId: string): Promise<void> {
  const redacted = db.selectFrom("memory_versions").select("id").where(inStore(ref)).where("memory_id", "=", memoryId);
  await db
    .deleteFrom("memory_chunks")
    .where(inStore(ref))
    .where("memory_id", "=", memoryId)
    .where("version_id", "in", redacted.where("redacted_at", "is not", null))
    .execute();
  // An indexer may have read one of them already. Finding its place moved, it writes nothing and reads again.
  await db
    .updateTable("memory_stores")
    .set((row) => ({ indexed_revision: row("indexed_revision", "-", 1) }))
    .where((row) => row.and({ tenant: ref.tenant, id: ref.storeId }))
    .execute();
}

/** Returns false if they must stay, as that is how a session's copy of the store learns to delete its files. */
async function forgetPaths({ db }: Transaction, ref: Writing, paths: readonly string[]): Promise<boolean> {
  const mounting = await db
    .selectFrom("sessions")
    .select("id")
    .where("tenant", "=", ref.tenant)
    .where("settings", "like", `%"memory_store_id":"${ref.storeId}"%`)
    .limit(1)
    .executeTakeFirst();
  if (mounting) return false;
  for (const path of paths) await db.deleteFrom("vacated_paths").where(inStore(ref)).where("path", "=", path).execute();
  return true;
}
