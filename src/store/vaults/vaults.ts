import { idPattern, type SessionRef } from "../../protocol/ids.ts";
import type { Vault } from "../../protocol/vault.ts";
import { findLocked } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import { announceChange } from "../webhooks/announce.ts";

/** Given a transaction, it locks the vault, and so the list of its credentials. */
export async function findVault(reader: Reader | Transaction, tenant: string, id: string): Promise<Vault | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = reader.db.selectFrom("vaults").select("body").where("tenant", "=", tenant).where("id", "=", id);
  const row = await findLocked(reader, query);
  return row && (JSON.parse(row.body) as Vault);
}

export async function listVaults(
  { db }: Reader,
  tenant: string,
  endUser: string | undefined,
  listing: Listing,
): Promise<Vault[]> {
  const all = db.selectFrom("vaults").select("body").where("tenant", "=", tenant);
  const rows = await byAge(endUser ? all.where("end_user", "=", endUser) : all, listing).execute();
  return rows.map(({ body }) => JSON.parse(body) as Vault);
}

export async function saveVault(tx: Transaction, tenant: string, vault: Vault): Promise<void> {
  const { id, created_at, archived_at, drover } = vault;
  const changing = { archived_at: archived_at === null ? null : Date.parse(archived_at), body: JSON.stringify(vault) };
  const before = await tx.db
    .selectFrom("vaults")
    .select("body")
    .where((row) => row.and({ tenant, id }))
    .executeTakeFirst();
  await tx.db
    .insertInto("vaults")
    .values({ tenant, id, end_user: drover.end_user, created_at: Date.parse(created_at), ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .execute();
  await announceChange(tx, tenant, before, changing);
}

/** Returns how many credentials went with it. So do the replies that were kept for idempotency keys and tell of it. */
export async function deleteVault(tx: Transaction, tenant: string, id: string): Promise<number> {
  const { db } = tx;
  // First, as that takes the lock under which credentials are added.
  const vaults = await db
    .deleteFrom("vaults")
    .where((row) => row.and({ tenant, id }))
    .returning("body")
    .execute();
  await db.deleteFrom("idempotency_keys").where("tenant", "=", tenant).where("session_id", "=", id).execute();
  const held = db.deleteFrom("credentials").where("tenant", "=", tenant).where("vault_id", "=", id);
  const credentials = await held.returning("body").execute();
  for (const row of [...credentials, ...vaults]) await announceChange(tx, tenant, row, undefined);
  return credentials.length;
}

export async function eraseVaultsOf(
  tx: Transaction,
  tenant: string,
  endUser: string,
): Promise<{ vaults: number; credentials: number }> {
  const query = tx.db.selectFrom("vaults").select("id").where("tenant", "=", tenant).where("end_user", "=", endUser);
  const vaults = await query.orderBy("id").execute();
  let credentials = 0;
  for (const { id } of vaults) credentials += await deleteVault(tx, tenant, id);
  return { vaults: vaults.length, credentials };
}

/** The sealed tokens of a session's repositories, by the ids of those resources. */
export function sealedTokensOf({ db }: Reader, { tenant, id }: SessionRef): Promise<{ id: string; sealed: string }[]> {
  const query = db.selectFrom("repository_tokens").select(["id", "sealed"]);
  return query.where("tenant", "=", tenant).where("session_id", "=", id).execute();
}

export async function saveSealedToken(
  { db }: Transaction,
  session: SessionRef,
  id: string,
  sealed: string,
): Promise<void> {
  await db
    .insertInto("repository_tokens")
    .values({ tenant: session.tenant, session_id: session.id, id, sealed })
    .onConflict((conflict) => conflict.columns(["tenant", "session_id", "id"]).doUpdateSet({ sealed }))
    .execute();
}

/** Deletes the tokens of all a session's repositories, or of one. */
export async function dropSecretsOf({ db }: Transaction, session: SessionRef, repositoryId?: string): Promise<void> {
  const all = db
    .deleteFrom("repository_tokens")
    .where("tenant", "=", session.tenant)
    .where("session_id", "=", session.id);
  await (repositoryId ? all.where("id", "=", repositoryId) : all).execute();
}

/** A fork keeps the ids of its origin's repositories, to which the seals are bound. From then on its rows are its own. */
export async function copySecrets(tx: Transaction, origin: SessionRef, fork: SessionRef): Promise<void> {
  for (const { id, sealed } of await sealedTokensOf(tx, origin)) await saveSealedToken(tx, fork, id, sealed);
}
