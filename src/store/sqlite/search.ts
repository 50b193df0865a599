import type { DatabaseSync } from "node:sqlite";
import { sql } from "kysely";
import { messageOf } from "../../protocol/errors.ts";
import type { SearchDialect } from "../database.ts";

const packVector = (vector: readonly number[]) => new Uint8Array(Float32Array.from(vector).buffer);
const literally = (text: string) => text.replace(/[*?[]/g, "[$&]");
const anyOf = (words: readonly string[]) => words.map((word) => `"${word.replaceAll('"', '""')}"`).join(" OR ");

/** FTS5 and sqlite-vec. */
export function sqliteSearch(reading: DatabaseSync): SearchDialect {
  return {
    // `like` ignores case, which makes it several times slower.
    holds: (column, texts) => sql`${sql.ref(column)} glob ${`*${texts.map(literally).join("*")}*`}`,
    scoreTerms: ({ tenant, storeIds, chunksMax }, terms) => sql`
      select n, memory_id, version_id, store_id, score
      from (
        select rowid as found, -bm25(memory_words, 0, 1) as score from memory_words
        where memory_words match ${`store_id: (${anyOf(storeIds)}) AND terms: (${anyOf(terms)})`}
        order by score desc limit ${chunksMax}) cross join memory_chunks
      where n = found and tenant = ${tenant} and store_id in (${sql.join(storeIds)})`,
    async enableVectors() {
      try {
        reading.loadExtension((await import("sqlite-vec")).getLoadablePath());
      } catch (cause) {
        throw new Error(`sqlite-vec cannot be loaded: ${messageOf(cause)}.`, { cause });
      }
    },
    packVector,
    distanceTo: (vector) => sql`vec_distance_cosine(embedding, ${packVector(vector)})`,
  };
}
