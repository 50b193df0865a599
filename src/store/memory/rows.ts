import { sql } from "kysely";
import type { MemoryActor } from "../../protocol/memory.ts";
import type { Mark } from "../../protocol/trust.ts";

/** What the queries on memories, versions and the search index share. */

export interface StoreRef {
  readonly tenant: string;
  readonly storeId: string;
}

/** Who changes which store, and when. */
export interface Writing extends StoreRef {
  /** Those of whoever writes. */
  readonly marks?: readonly Mark[];
  readonly by: MemoryActor;
  readonly now: number;
}

export function inStore({ tenant, storeId }: StoreRef, table?: string) {
  const column = (name: string) => sql.ref(table ? `${table}.${name}` : name);
  return sql<boolean>`${column("tenant")} = ${tenant} and ${column("store_id")} = ${storeId}`;
}

/** Content is kept as a JSON string, because PostgreSQL's text cannot hold NUL. */
export function packContent(content: string): string {
  return JSON.stringify(content);
}

export function unpackContent(packed: string | null | undefined): string | null {
  return packed ? (JSON.parse(packed) as string) : null;
}

/** Equal actors have equal text, whatever the order of their keys, so a query can compare them. */
export function packActor(actor: MemoryActor): string {
  return JSON.stringify(actor, Object.keys(actor).sort());
}
