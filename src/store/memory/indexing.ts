import type { Reader, Transaction } from "../store.ts";
import { inStore, packContent, type StoreRef, unpackContent } from "./rows.ts";

/** The writing of the search index. It follows each store's versions, and `indexed` is the last one that it has seen. */

export interface Chunk {
  /** Of all that its terms and its vector are made from. */
  readonly digest: string;
  readonly text: string;
  readonly terms: readonly string[];
}

export interface Embedding {
  /** Only vectors of the same model can be compared. */
  readonly model: string;
  readonly vector: readonly number[];
}

export interface IndexPlace extends StoreRef {
  readonly indexed: number;
}

export interface IndexChange {
  readonly revision: number;
  readonly memoryId: string;
  readonly versionId: string;
  /** Undefined if a later version has the last word, and none if the memory is gone. */
  readonly chunks: readonly Chunk[] | undefined;
}

export function storesBehind({ db }: Reader, limit: number): Promise<IndexPlace[]> {
  return db
    .selectFrom("memory_stores")
    .select(["tenant", "id as storeId", "indexed_revision as indexed"])
    .whereRef("indexed_revision", "<", "revision")
    .limit(limit)
    .execute();
}

/** The next versions, in order. Only one that is still its memory's newest comes with content. */
export async function listUnindexed({ db }: Reader, place: IndexPlace, limit: number) {
  const rows = await db
    .selectFrom("memory_versions as v")
    .leftJoin("memories as m", (join) =>
      join
        .onRef("m.tenant", "=", "v.tenant")
        .onRef("m.store_id", "=", "v.store_id")
        .onRef("m.revision", "=", "v.revision"),
    )
    .select(["v.revision", "v.memory_id as memoryId", "v.id as versionId", "v.operation", "m.path"])
    .select((row) => row.case().when("m.id", "is not", null).thenRef("v.content").end().as("content"))
    .where(inStore(place, "v"))
    .where("v.revision", ">", place.indexed)
    .orderBy("v.revision")
    .limit(limit)
    .execute();
  return rows.map((row) => ({ ...row, content: unpackContent(row.content) }));
}

/** Does nothing if the store is gone, or another indexer got there first. */
export async function advanceIndex(tx: Transaction, place: IndexPlace, changes: readonly IndexChange[]): Promise<void> {
  const { numUpdatedRows } = await tx.db
    .updateTable("memory_stores")
    .set({ indexed_revision: changes.at(-1)?.revision ?? place.indexed })
    .where("tenant", "=", place.tenant)
    .where("id", "=", place.storeId)
    .where("indexed_revision", "=", place.indexed)
    .executeTakeFirst();
  if (!numUpdatedRows) return;
  for (const change of changes) await replaceChunks(tx, place, change);
}

/** A chunk that the new version shares with the old keeps its vector. */
async function replaceChunks({ db }: Transaction, ref: StoreRef, { memoryId, versionId, chunks }: IndexChange) {
  if (!chunks) return;
  const owner = { tenant: ref.tenant, store_id: ref.storeId, memory_id: memoryId, version_id: versionId };
  const rows = chunks.map(({ digest, text, terms }) => ({
    ...owner,
    digest,
    content: packContent(text),
    terms: terms.join(" "),
  }));
  if (rows.length > 0) {
    await db
      .insertInto("memory_chunks")
      .values(rows)
      .onConflict((conflict) =>
        conflict.columns(["tenant", "store_id", "memory_id", "digest"]).doUpdateSet({ version_id: versionId }),
      )
      .execute();
  }
  await db
    .deleteFrom("memory_chunks")
    .where(inStore(ref))
    .where("memory_id", "=", memoryId)
    .where("version_id", "!=", versionId)
    .execute();
}

/** Chunks of what memories say now. */
function liveChunks({ db }: Reader) {
  return db
    .selectFrom("memory_chunks as c")
    .innerJoin("memories as m", (join) =>
      join
        .onRef("m.tenant", "=", "c.tenant")
        .onRef("m.store_id", "=", "c.store_id")
        .onRef("m.id", "=", "c.memory_id")
        .onRef("m.version_id", "=", "c.version_id"),
    );
}

/** Those that have failed least come first. */
export async function listUnembedded(reader: Reader, limit: number) {
  const rows = await liveChunks(reader)
    .select(["c.n", "c.failures", "c.content", "m.path"])
    .where("c.model", "is", null)
    .orderBy("c.failures")
    .orderBy("c.n")
    .limit(limit)
    .execute();
  return rows.map(({ content, ...row }) => ({ ...row, text: unpackContent(content) ?? "" }));
}

export async function saveVector({ db, store }: Transaction, n: number, { model, vector }: Embedding): Promise<void> {
  const embedded = { model, embedding: store.search.packVector(vector), failures: 0 };
  await db.updateTable("memory_chunks").set(embedded).where("n", "=", n).execute();
}

export async function noteEmbeddingFailure({ db }: Transaction, numbers: readonly number[]): Promise<void> {
  await db
    .updateTable("memory_chunks")
    .set((row) => ({ failures: row("failures", "+", 1) }))
    .where("n", "in", numbers)
    .execute();
}

/** Puts back in the queue some of the chunks whose model is not `like` the pattern, and says whether there were any. */
export async function forgetOtherVectors({ db }: Transaction, pattern: string, limit: number): Promise<boolean> {
  const others = db
    .selectFrom("memory_chunks")
    .select("n")
    .where("model", "is not", null)
    .where("model", "not like", pattern)
    .limit(limit);
  const { numUpdatedRows } = await db
    .updateTable("memory_chunks")
    .set({ model: null, embedding: null })
    .where("n", "in", others)
    .executeTakeFirst();
  return numUpdatedRows > 0;
}
