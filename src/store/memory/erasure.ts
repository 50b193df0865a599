import { ApiError } from "../../protocol/errors.ts";
import type { Memory, MemoryActor } from "../../protocol/memory.ts";
import type { Reader, Transaction } from "../store.ts";
import { deleteMemory, findMemories, saveMemory } from "./memories.ts";
import { inStore, packActor, unpackContent, type Writing } from "./rows.ts";
import { deleteReplies, lockMemoryStore } from "./stores.ts";
import { redaction } from "./versions.ts";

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
 * wrote on top of theirs, or as a path that is still in use, or that other sessions' copies have yet to drop.
 */
export async function unwrite(
  tx: Transaction,
  writing: Writing,
  memoryId: string,
  authors: ReadonlySet<string>,
): Promise<{ versions: number; lingers: boolean }> {
  await lockMemoryStore(tx, writing);
  const readable = () =>
    tx.db
      .selectFrom("memory_versions")
      .select(["id", "revision", "created_by", "path", "sha256"])
      .where(inStore(writing))
      .where("memory_id", "=", memoryId)
      .where("redacted_at", "is", null)
      .orderBy("revision")
      .execute();
  const versions = await readable();
  const theirs = versions.filter(({ created_by }) => authors.has(created_by));
  const others = versions.filter((version) => !theirs.includes(version) && version.sha256 !== null);
  const theirPaths = pathsOf(theirs).difference(pathsOf(others));

  const [live] = await findMemories(tx, writing, "id", [memoryId], "basic");
  // First, or the next version would inherit their marks, which can name their files.
  for (const { id } of theirs) await redact(tx, writing, id);
  const last = others.at(-1);
  let isMisplaced = false;
  if (live && theirs.some(({ id }) => id === live.memory_version_id)) {
    if (last) isMisplaced = !(await restore(tx, writing, live, last.id));
    else await deleteMemory(tx, writing, live);
  }

  // A deletion names the path too, whoever made it.
  const deletions = (await readable()).filter(({ sha256, path }) => sha256 === null && theirPaths.has(path ?? ""));
  for (const { id } of deletions) await redact(tx, writing, id);
  await unindex(tx, writing, memoryId);
  await deleteReplies(tx, writing).where("reply", "like", `%${memoryId}%`).execute();

  const isBuiltOn = others.some(({ revision }) => revision > (theirs[0]?.revision ?? Infinity));
  const isForgotten = await forgetPaths(tx, writing, theirPaths);
  return { versions: theirs.length, lingers: isBuiltOn || isMisplaced || !isForgotten };
}

const pathsOf = (versions: readonly { path: string | null }[]) => new Set(versions.flatMap(({ path }) => path ?? []));

/**
 * Writes an earlier version again, under its own author's name, so that an erasure of that author finds it. Returns
 * false if its path has been taken since, and the memory had to stay where it was.
 */
async function restore(tx: Transaction, writing: Writing, live: Memory, versionId: string): Promise<boolean> {
  const { created_by, path, content } = await tx.db
    .selectFrom("memory_versions")
    .select(["created_by", "path", "content"])
    .where(inStore(writing))
    .where("id", "=", versionId)
    .$narrowType<{ path: string }>()
    .executeTakeFirstOrThrow();
  const asAuthor = { ...writing, by: JSON.parse(created_by) as MemoryActor };
  // Told that it differs, so that there is a new version even where they had put the same text back.
  const saveAt = (at: string) =>
    saveMemory(tx, asAuthor, { ...live, content_sha256: "" }, at, unpackContent(content) ?? "");
  const saved = await saveAt(path).catch((error: unknown) => {
    if (error instanceof ApiError && error.type === "memory_path_conflict_error") return saveAt(live.path);
    throw error;
  });
  return saved.path === path;
}

async function redact(tx: Transaction, writing: Writing, versionId: string): Promise<void> {
  await redaction(tx, writing, versionId).set({ marks: null }).execute();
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
async function forgetPaths({ db }: Transaction, ref: Writing, paths: ReadonlySet<string>): Promise<boolean> {
  if (paths.size === 0) return true;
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
