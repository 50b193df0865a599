import type { SessionRef } from "../../protocol/ids.ts";
import { type SessionState, stateVersion } from "../../session/state.ts";
import type { Reader, Transaction } from "../store.ts";

/** A cache of the fold up to some entry, so that waking a long session reads only the end of its log. */
export interface Snapshot {
  readonly state: SessionState;
  /** The hash of that entry. */
  readonly hash: string;
}

export async function findSnapshot({ db }: Reader, { tenant, id }: SessionRef): Promise<Snapshot | undefined> {
  const row = await db
    .selectFrom("snapshots")
    .select("body")
    .where("tenant", "=", tenant)
    .where("session_id", "=", id)
    .where("version", "=", stateVersion)
    .executeTakeFirst();
  return row && (JSON.parse(row.body) as Snapshot);
}

export async function saveSnapshot({ db }: Transaction, { tenant, id }: SessionRef, snapshot: Snapshot): Promise<void> {
  const changing = { version: stateVersion, body: JSON.stringify(snapshot) };
  await db
    .insertInto("snapshots")
    .values({ tenant, session_id: id, ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "session_id"]).doUpdateSet(changing))
    .execute();
}
