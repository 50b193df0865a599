import { z } from "zod";
import { invalid } from "../protocol/errors.ts";
import * as field from "../protocol/fields.ts";
import { idPattern } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { timestamp } from "../protocol/time.ts";
import type { AgeKey, Listing, TimeBounds } from "../store/paging.ts";

/** Query parameters that several routes share, and the cursors of their pages. */

export const flag = z.stringbool({ truthy: ["true"], falsy: ["false"] });
export const positive = z.coerce.number<number>().pipe(z.int32().min(1));
export const order = z.enum(["asc", "desc"]);
export const id = z.string().regex(idPattern, "is not an id");

export function pageSize(max: number, usual: number) {
  return z.coerce.number<number>().pipe(z.int().min(1).max(max)).default(usual);
}

/** Clients spell a list of one as `name[]=a` or as `name=a`. */
export function listOf<Item extends z.ZodType>(item: Item) {
  return z.preprocess((value) => [value].flat(), z.array(item).max(limits.queryValuesMax)).optional();
}

const time = field.time.transform(Date.parse).optional();

export const createdAt = {
  "created_at[gt]": time,
  "created_at[gte]": time,
  "created_at[lt]": time,
  "created_at[lte]": time,
};

export function timeBounds(query: Partial<Record<keyof typeof createdAt, number>>): TimeBounds {
  const { "created_at[gt]": gt, "created_at[gte]": gte, "created_at[lt]": lt, "created_at[lte]": lte } = query;
  return { gt, gte, lt, lte };
}

export function encodeCursor(cursor: object): string {
  return Buffer.from(JSON.stringify(cursor)).toString("base64url");
}

export function cursor<Shape extends z.ZodRawShape>(shape: Shape) {
  const schema = z.strictObject(shape);
  const decode = (text: string, context: z.RefinementCtx) => {
    try {
      return schema.parse(JSON.parse(Buffer.from(text, "base64url").toString()));
    } catch {
      context.addIssue("is not a cursor of this listing");
      return z.NEVER;
    }
  };
  return z.string().transform(decode).optional();
}

export function requireOrder(page: { order: string } | undefined, wanted: string): void {
  if (page && page.order !== wanted) throw invalid(`page: this cursor was made with order=${page.order}`);
}

export const byAgeQuery = z.strictObject({
  ...createdAt,
  include_archived: flag.default(false),
  limit: pageSize(limits.pageSizeMax, 20),
  page: cursor({ order, created_at: z.int(), id, back: z.boolean() }),
});

export interface Page<Item> {
  data: Item[];
  next_page: string | null;
  prev_page: string | null;
}

/** One page of a listing by age, with cursors in both directions. A route with no `include_archived` leaves nothing out. */
export async function pageByAge<Item extends { id: string; created_at: string }>(
  query: Omit<z.infer<typeof byAgeQuery>, "include_archived"> & {
    include_archived?: boolean;
    order?: Listing["order"];
  },
  list: (listing: Listing) => Promise<Item[]>,
): Promise<Page<Item>> {
  const { page, limit, order: wanted = "desc" } = query;
  requireOrder(page, wanted);
  const back = page?.back ?? false;
  const found = await list({
    limit: limit + 1,
    order: back === (wanted === "asc") ? "desc" : "asc",
    after: page,
    created: timeBounds(query),
    includeArchived: query.include_archived ?? true,
  });
  const data = back ? found.slice(0, limit).reverse() : found.slice(0, limit);
  const goesOn = found.length > limit;
  const beyond = (item: Item | undefined, towardsStart: boolean) => {
    if (!item) return null;
    const key: AgeKey = { created_at: Date.parse(item.created_at), id: item.id };
    return encodeCursor({ order: wanted, ...key, back: towardsStart });
  };
  return {
    data,
    next_page: back || goesOn ? beyond(data.at(-1), false) : null,
    prev_page: (back ? goesOn : page) ? beyond(data[0], true) : null,
  };
}

/** The same for rows that are still to be filled in. One that goes meanwhile cannot end the listing early. */
export async function pageOfRows<Row extends AgeKey>(
  query: Parameters<typeof pageByAge>[0],
  list: (listing: Listing) => Promise<Row[]>,
): Promise<Page<Row>> {
  const keyed = (row: Row) => ({ row, id: row.id, created_at: timestamp(row.created_at) });
  const page = await pageByAge(query, async (listing) => (await list(listing)).map(keyed));
  return { ...page, data: page.data.map(({ row }) => row) };
}
