import { type RawBuilder, sql } from "kysely";
import type { SearchScope } from "../database.ts";
import type { Store } from "../store.ts";
import type { Embedding } from "./indexing.ts";
import { unpackContent } from "./rows.ts";

export interface Match {
  readonly memory_store_id: string;
  readonly memory_id: string;
  readonly path: string;
  readonly excerpt: string;
}

type Search = SearchScope & { readonly limit: number };

/** The memories that hold any of the terms, best first. */
export async function matchTerms(store: Store, search: Search, terms: readonly string[]): Promise<Match[]> {
  return terms.length === 0 ? [] : bestMemories(store, search, store.search.scoreTerms(search, terms));
}

/** The nearest memories, by comparing every chunk in the stores. An approximate index would miss some of a small tenant's. */
export function matchVector(store: Store, search: Search, { model, vector }: Embedding): Promise<Match[]> {
  const scores = sql`
    select n, memory_id, version_id, store_id, -(${store.search.distanceTo(vector)}) as score from memory_chunks
    where tenant = ${search.tenant} and store_id in (${sql.join(search.storeIds)}) and model = ${model}
    order by score desc limit ${search.chunksMax}`;
  return bestMemories(store, search, scores);
}

/** Each memory counts with its best chunk. The index may lag, so a chunk counts only if its version is the present one. */
async function bestMemories({ db }: Store, { tenant, limit }: Search, scores: RawBuilder<unknown>): Promise<Match[]> {
  const { rows } = await sql<Match>`
    with scores as materialized (${scores}),
    placed as (
      select s.n, s.score, m.path, row_number() over (partition by m.id order by s.score desc, s.n) as place
      from scores s cross join memories m
      where m.tenant = ${tenant} and m.store_id = s.store_id and m.id = s.memory_id and m.version_id = s.version_id),
    best as (select * from placed where place = 1 order by score desc, n limit ${limit})
    select c.store_id as memory_store_id, c.memory_id, best.path, c.content as excerpt
    from best join memory_chunks c on c.n = best.n order by best.score desc, best.n`.execute(db);
  return rows.map((row) => ({ ...row, excerpt: unpackContent(row.excerpt) ?? "" }));
}
