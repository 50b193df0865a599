import { sql } from "kysely";
import { messageOf } from "../../protocol/errors.ts";
import type { Database, SearchDialect } from "../database.ts";

const packVector = (vector: readonly number[]) => vector.map(Math.fround);
const literally = (text: string) => text.replace(/[\\%_]/g, "\\$&");

/** Built-in text search, and pgvector. Vectors are kept as arrays, so the schema is the same without the extension. */
export function postgresSearch(write: Database["write"]): SearchDialect {
  return {
    holds: (column, texts) => sql`${sql.ref(column)} like ${`%${texts.map(literally).join("%")}%`}`,
    scoreTerms({ tenant, storeIds, chunksMax }, terms) {
      const inScope = sql`tenant = ${tenant} and store_id in (${sql.join(storeIds)})`;
      // ts_rank knows nothing of how rare a term is, so that weight is worked out here, as BM25 does it.
      return sql`
        select n, memory_id, version_id, store_id, sum(rank * ln(1 + (total - holders + 0.5) / (holders + 0.5))) as score
        from (
          select n, memory_id, version_id, store_id, ts_rank(words, query, 1) as rank,
            count(*) over (partition by term) as holders
          from unnest(${terms}::text[]) as term, plainto_tsquery('english', term) as query, memory_chunks
          where ${inScope} and words @@ query) as found,
          (select count(*) as total from memory_chunks where ${inScope}) as chunks
        group by n, memory_id, version_id, store_id order by score desc limit ${chunksMax}`;
    },
    async enableVectors() {
      try {
        // Of nodes that start together, all but one lose the race, and then find it there.
        await write((db) => sql`create extension if not exists vector`.execute(db));
      } catch (cause) {
        throw new Error(`pgvector cannot be used: ${messageOf(cause)}.`, { cause });
      }
    },
    packVector,
    distanceTo: (vector) => sql`embedding::vector <=> ${packVector(vector)}::real[]::vector`,
  };
}
