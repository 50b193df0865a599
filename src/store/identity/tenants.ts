import { idPattern } from "../../protocol/ids.ts";
import { findLocked } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { TenantRow } from "../tables/identity.ts";

/** Returns false if the id is taken. */
export async function insertTenant({ db }: Transaction, tenant: TenantRow): Promise<boolean> {
  const { numInsertedOrUpdatedRows } = await db
    .insertInto("tenants")
    .values(tenant)
    .onConflict((conflict) => conflict.doNothing())
    .executeTakeFirst();
  return !!numInsertedOrUpdatedRows;
}

/** Given a transaction, it locks the row. */
export async function findTenant(reader: Reader | Transaction, id: string): Promise<TenantRow | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = reader.db.selectFrom("tenants").selectAll().where("id", "=", id);
  return findLocked(reader, query);
}

export function listTenants({ db }: Reader, listing: Listing): Promise<TenantRow[]> {
  return byAge(db.selectFrom("tenants").selectAll(), listing).execute();
}

export async function updateTenant({ db }: Transaction, { id, name, archived_at }: TenantRow): Promise<void> {
  await db.updateTable("tenants").set({ name, archived_at }).where("id", "=", id).execute();
}
