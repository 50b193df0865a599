import { digestOf } from "../../blobs/blobs.ts";
import { type Key, type KeyRate, keyScopes, type Scope } from "../../protocol/identity.ts";
import { defaultTenant, idPattern, newId, randomText } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { KeyRow, SignInRow } from "../tables/identity.ts";

/** Who is making a request, and how far their key reaches. */
export interface Caller {
  readonly tenant: string;
  /** The key's id. For the token of a work item, that of the environment key which polled it. */
  readonly actor: string;
  /** Whoever runs the server, as against a tenant's admin. The operator may act in any tenant. */
  readonly operator: boolean;
  readonly scopes: readonly Scope[];
  /** The only agents that it may know of, with their sessions. */
  readonly agentIds?: readonly string[];
  /** For a worker: its environment, and with a token its item. */
  readonly environmentId?: string;
  readonly work?: { readonly id: string; readonly sessionId: string; readonly isOver: boolean };
  readonly validUntil?: number;
  /** The operator has none. */
  readonly rateLimits?: readonly KeyRate[];
  /** What the request carries in place of the key. */
  readonly signIn?: Pick<SignInRow, "digest" | "kind">;
}

export interface KeyTerms extends Pick<Caller, "tenant" | "scopes" | "agentIds" | "environmentId" | "validUntil"> {
  readonly name: string;
  /** Without it, the key is the operator's. */
  readonly issuer?: string;
  readonly issuersRates?: readonly KeyRate[];
  readonly requestsPerMinute?: number;
}

export function newSecret(): string {
  return `drv_${randomText(40)}`;
}

function ratesOf({ id, rate_limits }: KeyRow): KeyRate[] {
  return rate_limits ? (JSON.parse(rate_limits) as KeyRate[]) : [{ key_id: id, requests_per_minute: null }];
}

function toKey(row: KeyRow): Key {
  return {
    type: "key",
    id: row.id,
    tenant: row.tenant,
    name: row.name,
    operator: row.operator === 1,
    scopes: row.operator ? keyScopes : (JSON.parse(row.scopes) as Scope[]),
    agent_ids: row.agent_ids === null ? null : (JSON.parse(row.agent_ids) as string[]),
    environment_id: row.environment_id,
    rate_limits: row.operator ? [] : ratesOf(row),
    created_by: row.created_by,
    created_at: timestamp(row.created_at),
    expires_at: timestamp(row.expires_at),
    revoked_at: timestamp(row.revoked_at),
  };
}

/** The secret is not kept. It is random enough that a plain digest protects it. */
export async function issueKey({ db }: Transaction, terms: KeyTerms, now: number): Promise<Key & { secret: string }> {
  const secret = newSecret();
  const id = newId("key");
  const { issuersRates = [], requestsPerMinute } = terms;
  const rates = [
    ...issuersRates,
    ...(requestsPerMinute ? [{ key_id: id, requests_per_minute: requestsPerMinute }] : []),
  ];
  const row: KeyRow = {
    tenant: terms.tenant,
    id,
    digest: digestOf(secret),
    name: terms.name,
    operator: terms.issuer ? 0 : 1,
    scopes: JSON.stringify(terms.scopes),
    agent_ids: terms.agentIds ? JSON.stringify(terms.agentIds) : null,
    environment_id: terms.environmentId ?? null,
    rate_limits: rates.length > 0 ? JSON.stringify(rates) : null,
    created_by: terms.issuer ?? null,
    created_at: now,
    expires_at: terms.validUntil ?? null,
    revoked_at: null,
  };
  await db.insertInto("api_keys").values(row).execute();
  return { ...toKey(row), secret };
}

export async function hasOperatorKey({ db }: Reader): Promise<boolean> {
  const query = db.selectFrom("api_keys").select("id").where("operator", "=", 1).where("revoked_at", "is", null);
  return (await query.limit(1).executeTakeFirst()) !== undefined;
}

export async function findKeyBySecret({ db }: Reader, secret: string): Promise<Key | undefined> {
  const row = await db.selectFrom("api_keys").selectAll().where("digest", "=", digestOf(secret)).executeTakeFirst();
  return row && toKey(row);
}

function keysOf({ db }: Reader, tenant: string) {
  return db.selectFrom("api_keys").selectAll().where("tenant", "=", tenant);
}

export async function findKey(reader: Reader, tenant: string, id: string): Promise<Key | undefined> {
  if (!idPattern.test(id)) return undefined;
  const row = await keysOf(reader, tenant).where("id", "=", id).executeTakeFirst();
  return row && toKey(row);
}

/** Whether it was revoked, or has expired. A key that is not the tenant's own is the operator's. */
export async function hasKeyEnded(reader: Reader, tenant: string, id: string, now: number): Promise<boolean> {
  const key = await findKey(reader, tenant, id);
  return !!key && (key.revoked_at !== null || (key.expires_at !== null && Date.parse(key.expires_at) <= now));
}

/** The ids of the operator's keys that are stored nowhere, with what people are shown for them. */
export const unstoredKeys: Readonly<Record<string, string>> = {
  key_local: "Operator",
  key_admin: "Operator's key",
};

/** The names of those of these keys that can act in the tenant, revoked ones too. */
export async function keyNames(
  { db }: Reader,
  tenant: string,
  ids: readonly string[],
): Promise<Record<string, string>> {
  const stored = await db
    .selectFrom("api_keys")
    .select(["id", "name"])
    .where((key) => key.or([key.and({ tenant }), key.and({ tenant: defaultTenant, operator: 1 })]))
    .where("id", "in", ["", ...ids])
    .execute();
  const known = [...Object.entries(unstoredKeys), ...stored.map(({ id, name }) => [id, name] as const)];
  return Object.fromEntries(known.filter(([id]) => ids.includes(id)));
}

/** A revoked key counts as archived. */
export async function listKeys(reader: Reader, tenant: string, listing: Listing): Promise<Key[]> {
  const query = keysOf(reader, tenant).$if(!listing.includeArchived, (all) => all.where("revoked_at", "is", null));
  return (await byAge(query, { ...listing, includeArchived: true }).execute()).map(toKey);
}

/** Revokes all of a tenant's keys, or those that `which` names. Returns their ids. */
export async function revokeKeys(
  { db }: Transaction,
  which: { tenant: string; id?: string; environment_id?: string },
  now: number,
): Promise<string[]> {
  const rows = await db
    .updateTable("api_keys")
    .set({ revoked_at: now })
    .where((row) => row.and(which))
    .where("revoked_at", "is", null)
    .returning("id")
    .execute();
  return rows.map(({ id }) => id);
}
