import type { SandboxStatus } from "../../protocol/hand.ts";
import { batchesOf } from "../batches.ts";
import type { Reader, Transaction } from "../store.ts";
import type { BlockRow } from "../tables/audit.ts";
import { mayHaveMember, namesSessions, sessionColumns, threadsCovered } from "./blocking.ts";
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

/** Those of a hand's sandboxes that a block covers, also shared ones: nothing tells one user's processes from another's. */
export async function sandboxesCovered(
  reader: Reader,
  block: BlockRow,
  present: readonly SandboxStatus[],
): Promise<SandboxStatus[]> {
  const { kind, target } = block;
  if (!namesSessions(kind)) return [];
  const column = `sessions.${sessionColumns[kind]}` as const;
  const covered = new Set<SandboxStatus>();
  for (const [tenant, own] of Map.groupBy(present, (sandbox) => sandbox.tenant)) {
    if (block.tenant !== allTenants && block.tenant !== tenant) continue;
    for (const batch of batchesOf(own)) {
      const byId = new Map(batch.map((sandbox) => [sandbox.id, sandbox]));
      const users = await reader.db
        .selectFrom("sandbox_users as users")
        .crossJoin("sessions")
        .select(["users.sandbox_id", "sessions.tenant", "sessions.id", `${column} as named`])
        .where("users.tenant", "=", tenant)
        .where("users.sandbox_id", "in", [...byId.keys()])
        .whereRef("sessions.tenant", "=", "users.tenant")
        .whereRef("sessions.id", "=", "users.session_id")
        .where((row) => row.or([row(column, "=", target), ...(kind === "agent" ? [mayHaveMember(block)] : [])]))
        .execute();
      for (const { sandbox_id, named, ...session } of users) {
        const sandbox = byId.get(sandbox_id);
        if (!sandbox) continue;
        const hasMember = async () =>
          sandbox.state !== "stopped" && (await threadsCovered(reader, session, block)).length > 0;
        if (named === target || (await hasMember())) covered.add(sandbox);
      }
    }
  }
  return [...covered];
}
