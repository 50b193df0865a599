import type { Reader, Transaction } from "./store.ts";
import type { KeyringRow } from "./tables/vaults.ts";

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

/** False if it is no longer `before`. */
export async function replaceKeyring({ db }: Transaction, before: KeyringRow, after: KeyringRow): Promise<boolean> {
  const query = db.updateTable("keyring").set(after).where("sealed", "=", before.sealed);
  return (await query.executeTakeFirst()).numUpdatedRows > 0;
}
