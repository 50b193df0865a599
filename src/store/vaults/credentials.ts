import type { Selectable } from "kysely";
import { idPattern } from "../../protocol/ids.ts";
import type { Credential } from "../../protocol/vault.ts";
import { findLocked } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { VaultTables } from "../tables/vaults.ts";
import { announceChange } from "../webhooks/announce.ts";

export interface CredentialRef {
  readonly tenant: string;
  readonly vault_id: string;
  readonly id: string;
}

/** Who is refreshing a token, if anyone, and when the next may begin. */
export interface Lease {
  readonly refresher: string | null;
  readonly refresh_after: number;
}

export interface StoredCredential extends CredentialRef, Lease {
  readonly credential: Credential;
  /** Null once it is archived. */
  readonly sealed: string | null;
}

function toStored({ body, ...row }: Selectable<VaultTables["credentials"]>): StoredCredential {
  return { ...row, credential: JSON.parse(body) as Credential };
}

const keyOf = ({ tenant, vault_id, id }: CredentialRef) => ({ tenant, vault_id, id });

/** Given a transaction, it locks the row. */
export async function findCredential(
  reader: Reader | Transaction,
  ref: CredentialRef,
): Promise<StoredCredential | undefined> {
  if (!idPattern.test(ref.id) || !idPattern.test(ref.vault_id)) return undefined;
  const query = reader.db
    .selectFrom("credentials")
    .selectAll()
    .where((row) => row.and(keyOf(ref)));
  const row = await findLocked(reader, query);
  return row && toStored(row);
}

export async function listCredentials(
  { db }: Reader,
  tenant: string,
  vaultId: string,
  listing: Listing,
): Promise<Credential[]> {
  const query = db.selectFrom("credentials").select("body").where("tenant", "=", tenant);
  const rows = await byAge(query.where("vault_id", "=", vaultId), listing).execute();
  return rows.map(({ body }) => JSON.parse(body) as Credential);
}

/** Those that are not archived, in the order of their vaults. */
export async function activeCredentials(
  { db }: Reader,
  tenant: string,
  vaultIds: readonly string[],
): Promise<StoredCredential[]> {
  if (vaultIds.length === 0) return [];
  const rows = await db
    .selectFrom("credentials")
    .selectAll()
    .where("tenant", "=", tenant)
    .where("vault_id", "in", vaultIds)
    .where("sealed", "is not", null)
    .orderBy("id")
    .execute();
  return rows.sort((a, b) => vaultIds.indexOf(a.vault_id) - vaultIds.indexOf(b.vault_id)).map(toStored);
}

export async function saveCredential(
  tx: Transaction,
  tenant: string,
  credential: Credential,
  sealed: string | null,
): Promise<void> {
  const { id, vault_id, created_at, archived_at } = credential;
  const changing = {
    archived_at: archived_at === null ? null : Date.parse(archived_at),
    body: JSON.stringify(credential),
    sealed,
  };
  const query = tx.db.selectFrom("credentials").select("body");
  const before = await query.where((row) => row.and({ tenant, vault_id, id })).executeTakeFirst();
  await tx.db
    .insertInto("credentials")
    .values({ tenant, vault_id, id, created_at: Date.parse(created_at), ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "vault_id", "id"]).doUpdateSet(changing))
    .execute();
  await announceChange(tx, tenant, before, changing);
}

export async function setLease({ db }: Transaction, ref: CredentialRef, lease: Lease): Promise<void> {
  await db
    .updateTable("credentials")
    .set(lease)
    .where((row) => row.and(keyOf(ref)))
    .execute();
}

export async function deleteCredential(tx: Transaction, ref: CredentialRef): Promise<void> {
  const query = tx.db.deleteFrom("credentials").where((row) => row.and(keyOf(ref)));
  await announceChange(tx, ref.tenant, await query.returning("body").executeTakeFirst(), undefined);
}
