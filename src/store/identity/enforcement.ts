import type { SessionRef } from "../../protocol/ids.ts";
import type { Reader, Transaction } from "../store.ts";
import type { BlockRow } from "../tables/audit.ts";
import { namesSessions, selectCoordinators, sessionColumns } from "./blocking.ts";
import { allTenants } from "./blocks.ts";

/** What seeing a block through on the hands reads and notes. */

export function listAllBlocks({ db }: Reader): Promise<BlockRow[]> {
  return db.selectFrom("blocks").selectAll().execute();
}

export function listUnenforced({ db }: Reader): Promise<BlockRow[]> {
  return db.selectFrom("blocks").selectAll().where("enforced_at", "is", null).execute();
}

export async function markEnforced({ db }: Transaction, { tenant, id }: BlockRow, enforced_at: number): Promise<void> {
  await db
    .updateTable("blocks")
    .set({ enforced_at })
    .where((row) => row.and({ tenant, id }))
    .execute();
}

/** The sessions that may have had the blocked agent at work in each sandbox. */
export async function coordinatorsBySandbox(reader: Reader, block: BlockRow): Promise<Map<string, SessionRef[]>> {
  if (block.kind !== "agent") return new Map();
  const rows = await selectCoordinators(reader, block)
    .innerJoin("sandbox_users as users", (join) =>
      join.onRef("users.tenant", "=", "sessions.tenant").onRef("users.session_id", "=", "sessions.id"),
    )
    .select(["users.sandbox_id", "sessions.tenant", "sessions.id"])
    .execute();
  return Map.groupBy(rows, ({ sandbox_id }) => sandbox_id);
}

/** Also those that are shared: nothing tells one user's processes from another's. */
export async function sandboxesCovered({ db }: Reader, { tenant, kind, target }: BlockRow): Promise<Set<string>> {
  if (!namesSessions(kind)) return new Set();
  const rows = await db
    .selectFrom("sessions")
    .innerJoin("sandbox_users as users", (join) =>
      join.onRef("users.tenant", "=", "sessions.tenant").onRef("users.session_id", "=", "sessions.id"),
    )
    .select("users.sandbox_id")
    .$if(tenant !== allTenants, (query) => query.where("sessions.tenant", "=", tenant))
    .where(`sessions.${sessionColumns[kind]}`, "=", target)
    .execute();
  return new Set(rows.map(({ sandbox_id }) => sandbox_id));
}
