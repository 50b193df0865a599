import { setImmediate } from "node:timers/promises";
import { type RawBuilder, type SelectQueryBuilder, sql } from "kysely";
import { limits } from "../protocol/limits.ts";

/** A row's place in a listing by age. */
export interface AgeKey {
  readonly created_at: number;
  readonly id: string;
}

export interface TimeBounds {
  readonly gt?: number;
  readonly gte?: number;
  readonly lt?: number;
  readonly lte?: number;
}

export interface Listing {
  readonly limit: number;
  readonly order: "asc" | "desc";
  readonly after?: AgeKey;
  readonly created: TimeBounds;
  readonly includeArchived: boolean;
}

export function within(time: number, { gt, gte, lt, lte }: TimeBounds): boolean {
  return time > (gt ?? -Infinity) && time >= (gte ?? -Infinity) && time < (lt ?? Infinity) && time <= (lte ?? Infinity);
}

/** `within`, as a condition on a column. */
export function isWithin(column: string, { gt, gte, lt, lte }: TimeBounds): RawBuilder<boolean> {
  const bounds = Object.entries({ ">": gt, ">=": gte, "<": lt, "<=": lte }).flatMap(([operator, time]) =>
    time === undefined ? [] : sql`${sql.ref(column)} ${sql.raw(operator)} ${time}`,
  );
  return sql<boolean>`${sql.join([sql`true`, ...bounds], sql` and `)}`;
}

/** Pages by key and not by offset, so that rows which come and go meanwhile make no other row repeat or go missing. */
export function byAge<DB, Table extends keyof DB, Row>(
  query: SelectQueryBuilder<DB, Table, Row>,
  { limit, order, after, created, includeArchived }: Listing,
): SelectQueryBuilder<DB, Table, Row> {
  const conditions = [
    !includeArchived && sql<boolean>`archived_at is null`,
    after && sql<boolean>`(created_at, id) ${sql.raw(order === "asc" ? ">" : "<")} (${after.created_at}, ${after.id})`,
    isWithin("created_at", created),
  ];
  return conditions
    .reduce((narrowed, condition) => (condition ? narrowed.where(condition) : narrowed), query)
    .orderBy(sql`created_at`, order)
    .orderBy(sql`id`, order)
    .limit(limit);
}

/**
 * A page of the `matching` rows, for conditions that no index serves. SQLite holds up every session while it reads. So the
 * rows that `keys` finds in an index are read a slice at a time, with a rest after each, until the page is full.
 */
export async function bySlices<DB, Table extends keyof DB, Row>(
  keys: SelectQueryBuilder<DB, Table, AgeKey>,
  matching: SelectQueryBuilder<DB, Table, Row>,
  listing: Listing,
): Promise<Row[]> {
  const upTo = ({ created_at, id }: AgeKey) =>
    sql<boolean>`(created_at, id) ${sql.raw(listing.order === "asc" ? "<=" : ">=")} (${created_at}, ${id})`;
  const found: Row[] = [];
  for (let { after } = listing; ; await setImmediate()) {
    const slice = { ...listing, after, limit: listing.limit - found.length };
    const end = await byAge(keys, { ...slice, limit: 1 })
      .offset(limits.searchSliceRows - 1)
      .executeTakeFirst();
    found.push(...(await byAge(end ? matching.where(upTo(end)) : matching, slice).execute()));
    if (!end || found.length === listing.limit) return found;
    after = end;
  }
}
