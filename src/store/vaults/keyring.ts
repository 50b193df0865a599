import { timestamp } from "../../protocol/time.ts";
import type { Credential } from "../../protocol/vault.ts";
import type { Reader, Transaction } from "../store.ts";
import type { KeyringRow } from "../tables/vaults.ts";
import { disableEndpoints } from "../webhooks/endpoints.ts";
import { saveCredential } from "./credentials.ts";

export function findKeyring({ db }: Reader): Promise<KeyringRow | undefined> {
  return db.selectFrom("keyring").select(["master_id", "sealed", "rotated_at"]).executeTakeFirst();
}

/** Of nodes that start together, the first one's is kept. */
export async function offerKeyring({ db }: Transaction, row: KeyringRow): Promise<void> {
  await db
    .insertInto("keyring")
    .values({ id: 1, ...row })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** It does nothing if the row is no longer `before`. */
export async function replaceKeyring({ db }: Transaction, before: KeyringRow, after: KeyringRow): Promise<void> {
  await db.updateTable("keyring").set(after).where("sealed", "=", before.sealed).execute();
}

/** Drops the keyring of that master key with all that it sealed, in every tenant. Returns the credentials archived. */
export async function dropKeyring(tx: Transaction, masterId: string, now: number): Promise<number | undefined> {
  const { db } = tx;
  const { numDeletedRows } = await db.deleteFrom("keyring").where("master_id", "=", masterId).executeTakeFirst();
  if (!numDeletedRows) return undefined;
  await db.deleteFrom("repository_tokens").execute();
  await disableEndpoints(tx, "unsealable", now);
  const rows = await db.selectFrom("credentials").select(["tenant", "body"]).where("sealed", "is not", null).execute();
  const archived_at = timestamp(now);
  for (const { tenant, body } of rows)
    await saveCredential(tx, tenant, { ...(JSON.parse(body) as Credential), archived_at }, null);
  return rows.length;
}
