import { sql } from "kysely";
import type { Agent } from "../protocol/agent.ts";
import type { Dream } from "../protocol/dream.ts";
import type { Environment } from "../protocol/environment.ts";
import { idPattern } from "../protocol/ids.ts";
import type { Image } from "../protocol/image.ts";
import { limits } from "../protocol/limits.ts";
import type { MemoryStore } from "../protocol/memory.ts";
import type { StoredSkill } from "../protocol/skills.ts";
import { noteVersion } from "./invocations/abilities.ts";
import { findLocked } from "./locks.ts";
import { type AgeKey, byAge, type Listing } from "./paging.ts";
import type { Reader, Transaction } from "./store.ts";
import { announceChange } from "./webhooks/announce.ts";

/** Resources that are plain documents, by their table. */
export interface Catalog {
  agents: Agent;
  dreams: Dream;
  skills: StoredSkill;
  environments: Environment;
  images: Image;
  memory_stores: MemoryStore;
}

export type Kind = keyof Catalog;

function rowsOf({ db }: Reader, kind: Kind, tenant: string) {
  return db.selectFrom(kind).select("body").where("tenant", "=", tenant);
}

/** The test for a substring that both databases spell alike, and that minds case. */
const bodyHolds = (text: string) => sql<boolean>`replace(body, ${text}, '') <> body`;

/** Given a transaction, it locks the row until the commit, so that what is decided from it still holds then. */
export async function findResource<K extends Kind>(
  reader: Reader | Transaction,
  kind: K,
  tenant: string,
  id: string,
): Promise<Catalog[K] | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = rowsOf(reader, kind, tenant).where("id", "=", id);
  const row = await findLocked(reader, query);
  return row && (JSON.parse(row.body) as Catalog[K]);
}

export async function listResources<K extends Kind>(
  reader: Reader,
  kind: K,
  tenant: string,
  listing: Listing,
  { ids, endUser }: { ids?: readonly string[]; endUser?: string } = {},
): Promise<Catalog[K][]> {
  let query = rowsOf(reader, kind, tenant);
  if (ids) query = query.where("id", "in", ids);
  // No string in JSON can hold this.
  if (endUser !== undefined) query = query.where(bodyHolds(`"drover":${JSON.stringify({ end_user: endUser })}`));
  const rows = await byAge(query, listing).execute();
  return rows.map((row) => JSON.parse(row.body) as Catalog[K]);
}

/** The ids of the agents or environments that are not archived, by name. No index has names, so it reads them all. */
export async function idsByName(reader: Reader, kind: "agents" | "environments", tenant: string) {
  const listing = { limit: limits.pageSizeMax, order: "asc", created: {}, includeArchived: false } as const;
  const ids = new Map<string, string[]>();
  for (let after: AgeKey | undefined; ; ) {
    const page = await listResources(reader, kind, tenant, { ...listing, after });
    for (const { id, name } of page) ids.set(name, [...(ids.get(name) ?? []), id]);
    const last = page[listing.limit - 1];
    if (!last) return ids;
    after = { created_at: Date.parse(last.created_at), id: last.id };
  }
}

/** Live agents that may be published, oldest first: in one tenant or in all, and perhaps with one id. */
export async function listPublished({ db }: Reader, which: { tenant?: string; id?: string }) {
  const rows = await db
    .selectFrom("agents")
    .select(["tenant", "body"])
    .where((row) => row.and(which))
    .where("archived_at", "is", null)
    .where("body", "like", '%"publish":%')
    .orderBy("created_at")
    .orderBy("id")
    .limit(limits.publishedAgentsMax)
    .execute();
  return rows.map(({ tenant, body }) => ({ tenant, agent: JSON.parse(body) as Agent }));
}

export async function saveResource<K extends Kind>(
  tx: Transaction,
  kind: K,
  tenant: string,
  resource: Catalog[K],
): Promise<void> {
  const changing = {
    archived_at: resource.archived_at === null ? null : Date.parse(resource.archived_at),
    body: JSON.stringify(resource),
  };
  const before = await rowsOf(tx, kind, tenant).where("id", "=", resource.id).executeTakeFirst();
  await tx.db
    .insertInto<Kind>(kind)
    .values({ tenant, id: resource.id, created_at: Date.parse(resource.created_at), ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .execute();
  await announceChange(tx, tenant, before, changing);
}

export async function deleteResource(tx: Transaction, kind: Kind, tenant: string, id: string): Promise<void> {
  const query = tx.db.deleteFrom(kind).where("tenant", "=", tenant).where("id", "=", id);
  await announceChange(tx, tenant, await query.returning("body").executeTakeFirst(), undefined);
}

export async function saveAgentVersion(tx: Transaction, tenant: string, agent: Agent): Promise<void> {
  await saveResource(tx, "agents", tenant, agent);
  await addAgentVersion(tx, tenant, agent);
  await noteVersion(tx, tenant, agent);
}

/** By itself, for a version that is not the latest. */
export async function addAgentVersion({ db }: Transaction, tenant: string, agent: Agent): Promise<void> {
  const row = { tenant, id: agent.id, version: agent.version, body: JSON.stringify(agent) };
  await db.insertInto("agent_versions").values(row).execute();
}

export async function isAgentOfAnotherTenant({ db }: Reader, tenant: string, id: string): Promise<boolean> {
  const query = db.selectFrom("agents").select("id").where("id", "=", id).where("tenant", "!=", tenant);
  return (await query.limit(1).executeTakeFirst()) !== undefined;
}

/** Versions from `newest` down. Archiving is of the agent, so each shows the agent's present `archived_at`. */
export async function listAgentVersions(
  { db }: Reader,
  tenant: string,
  agent: Agent,
  { newest, limit }: { newest: number; limit: number },
): Promise<Agent[]> {
  const rows = await db
    .selectFrom("agent_versions")
    .select("body")
    .where("tenant", "=", tenant)
    .where("id", "=", agent.id)
    .where("version", "<=", newest)
    .orderBy("version", "desc")
    .limit(limit)
    .execute();
  return rows.map((row) => ({ ...(JSON.parse(row.body) as Agent), archived_at: agent.archived_at }));
}
