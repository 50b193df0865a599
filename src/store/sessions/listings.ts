import { hash } from "node:crypto";
import { type RawBuilder, sql } from "kysely";
import type { Activity } from "../../protocol/activity.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { SearchDialect } from "../database.ts";
import { type AgeKey, byAge, bySlices, type Listing } from "../paging.ts";
import type { SessionRow } from "../schema.ts";
import type { Store, Transaction } from "../store.ts";
import type { ListingRow } from "../tables/lists.ts";

/** Finding sessions among many. */

type Listed = Pick<SessionRow, "tenant" | "created_at" | "id">;

const keyOf = ({ tenant, created_at, id }: Listed) => ({ tenant, created_at, id });

/** Without case, accents or control characters. Neither database does that to all scripts, or as the other does. */
function folded(text: string): string {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .toUpperCase()
    .replace(/[\u0300-\u036f]/g, "")
    .normalize()
    .replace(/[\p{Cc}\s]+/gu, " ");
}

/** However long a pair is, and whatever it holds, it is sought as a few plain characters. */
const digestOf = (...texts: string[]) => hash("sha256", JSON.stringify(texts)).slice(0, 16);

function textsOf(id: string, { title, metadata }: Settings): Pick<ListingRow, "words" | "pairs"> {
  return {
    words: `${folded([title ?? "", ...Object.values(metadata)].join(" "))}\n${folded(id)}`,
    pairs: Object.entries(metadata)
      .flatMap(([key, value]) => [digestOf(key), digestOf(key, value)])
      .join(" "),
  };
}

export async function addListing({ db }: Transaction, session: SessionRow, settings: Settings): Promise<void> {
  const { id, agent_id, end_user, activity } = session;
  await db
    .insertInto("listings")
    .values({ ...keyOf(session), agent_id, end_user, activity, ...textsOf(id, settings) })
    .execute();
}

export async function setTexts({ db }: Transaction, session: Listed, settings: Settings): Promise<void> {
  await db
    .updateTable("listings")
    .set(textsOf(session.id, settings))
    .where((row) => row.and(keyOf(session)))
    .execute();
}

/** A session that is being terminated reads so while its turn winds down. */
export async function setActivity({ db }: Transaction, { tenant, id }: SessionRef, activity: Activity): Promise<void> {
  const changed = await db
    .updateTable("sessions")
    .set({ activity })
    .where((row) => row.and({ tenant, id }))
    .where("activity", "not in", [activity, "terminated"])
    .returning(["tenant", "created_at", "id"])
    .executeTakeFirst();
  if (!changed) return;
  await db
    .updateTable("listings")
    .set({ activity })
    .where((row) => row.and(keyOf(changed)))
    .execute();
}

export async function removeListing({ db }: Transaction, session: Listed): Promise<void> {
  await db
    .deleteFrom("listings")
    .where((row) => row.and(keyOf(session)))
    .execute();
}

export interface Search {
  /** Each of its words must be part of the title, the id or a metadata value. */
  readonly text?: string;
  /** Any of these. */
  readonly activities?: readonly Activity[];
  readonly agentIds?: readonly string[];
  readonly endUser?: string;
  readonly metadata?: { readonly key: string; readonly value?: string };
}

/** The keys of a page of sessions. */
export function searchListings(store: Store, tenant: string, search: Search, listing: Listing): Promise<AgeKey[]> {
  const { text, metadata, activities, agentIds, endUser } = search;
  if (text || metadata) return readInSlices(store, tenant, search, listing);
  if (!activities && (!agentIds || agentIds.length === 1)) {
    const owned = store.db
      .selectFrom("sessions")
      .select(["created_at", "id"])
      .where((row) => row.and({ tenant, agent_id: agentIds?.[0], end_user: endUser || undefined }));
    return byAge(owned, listing).execute();
  }
  if (activities && !agentIds && !endUser) return readByActivity(store, tenant, activities, listing);
  return readInSlices(store, tenant, search, listing);
}

/** The index has each activity's page in order, so no more than those pages is read. */
async function readByActivity({ db }: Store, tenant: string, activities: readonly Activity[], listing: Listing) {
  const anyAge = { ...listing, includeArchived: true };
  const keys = db.selectFrom("listings").select(["created_at", "id"]);
  const [first, ...rest] = [...new Set(activities)]
    .filter((activity) => listing.includeArchived || activity !== "terminated")
    .map((activity) =>
      byAge(
        keys.where((row) => row.and({ tenant, activity })),
        anyAge,
      ),
    )
    .map((page) => db.selectFrom(page.as("page")).selectAll());
  return first ? byAge(db.selectFrom(first.unionAll(rest).as("pages")).selectAll(), anyAge).execute() : [];
}

/** No index can find a part of a word. */
function readInSlices(store: Store, tenant: string, search: Search, listing: Listing) {
  const indexed = indexedPart(search);
  const rows = store.db
    .selectFrom("listings")
    .select(["created_at", "id"])
    .where((row) => row.and({ tenant, ...indexed }));
  // Both spellings hide the conditions from SQLite's planner, which would else leave the index that bounds the slice.
  const all = sql<boolean>`(${sql.join(conditionsOf(store.search, search, listing), sql` and `)}) is true`;
  const matching = rows.where(
    indexed
      ? sql<boolean>`(select ${all} from listings as whole
          where (tenant, created_at, id) = (listings.tenant, listings.created_at, listings.id))`
      : all,
  );
  return bySlices(rows, matching, { ...listing, includeArchived: true });
}

/** The filter whose index is likely to leave the fewest rows. Text is quicker to read straight through. */
function indexedPart({ text, metadata, endUser, activities, agentIds }: Search): Partial<ListingRow> | undefined {
  if (endUser) return { end_user: endUser };
  const activity = activities?.length === 1 ? activities[0] : undefined;
  if (activity && activity !== "idle" && activity !== "terminated") return { activity };
  if (text || metadata) return undefined;
  return agentIds?.length === 1 ? { agent_id: agentIds[0] } : activity && { activity };
}

/** An id is random, so a shorter word would be found in many by chance. It must come before the id's line. */
const idPartCharsMin = 5;

function conditionsOf(dialect: SearchDialect, search: Search, { includeArchived }: Listing): RawBuilder<unknown>[] {
  const { text = "", activities, agentIds, metadata } = search;
  const words = new Set(folded(text).split(" ").filter(Boolean));
  const pair = metadata && digestOf(metadata.key, ...(metadata.value === undefined ? [] : [metadata.value]));
  return [
    includeArchived ? sql`true` : sql`activity <> 'terminated'`,
    ...(activities ? [sql`activity in (${sql.join(["", ...activities])})`] : []),
    ...(agentIds ? [sql`agent_id in (${sql.join(["", ...agentIds])})`] : []),
    ...(pair ? [dialect.holds("pairs", [pair])] : []),
    ...[...words].map((word) => dialect.holds("words", word.length < idPartCharsMin ? [word, "\n"] : [word])),
  ];
}
