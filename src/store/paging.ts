import { type SelectQueryBuilder, sql } from "kysely";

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

/** Pages by key and not by offset, so that rows which come and go meanwhile make no other row repeat or go missing. */
export function byAge<DB, Table extends keyof DB, Row>(
  query: SelectQueryBuilder<DB, Table, Row>,
  { limit, order, after, created, includeArchived }: Listing,
): SelectQueryBuilder<DB, Table, Row> {
  const conditions = [
    !includeArchived && sql<boolean>`archived_at is null`,
    after && sql<boolean>`(created_at, id) ${sql.raw(order === "asc" ? ">" : "<")} (${after.created_at}, ${after.id})`,
    created.gt !== undefined && sql<boolean>`created_at > ${created.gt}`,
    created.gte !== undefined && sql<boolean>`created_at >= ${created.gte}`,
    created.lt !== undefined && sql<boolean>`created_at < ${created.lt}`,
    created.lte !== undefined && sql<boolean>`created_at <= ${created.lte}`,
  ];
  return conditions
    .reduce((narrowed, condition) => (condition ? narrowed.where(condition) : narrowed), query)
    .orderBy(sql`created_at`, order)
    .orderBy(sql`id`, order)
    .limit(limit);
}
