import type { DelegationState } from "../../protocol/delegation.ts";
import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { SessionState } from "../../session/state.ts";
import { insertFile } from "../files.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { DelegationRow } from "../tables/lists.ts";

/** Lists the delegations of new entries, and the files that they have brought. */
export async function saveDelegations(
  tx: Transaction,
  { tenant, id: session_id }: SessionRef,
  entries: readonly Entry[],
  { settings }: SessionState,
): Promise<void> {
  for (const { id: entry_id, at, fact } of entries) {
    if (fact.type === "tool.finished")
      for (const { file, digest } of fact.artifacts ?? []) await insertFile(tx, { tenant, metadata: file, digest });
    if (fact.type !== "delegation.progressed") continue;
    const { id, state } = fact.delegation;
    await tx.db
      .insertInto("delegations")
      .values({ tenant, session_id, id, agent_id: settings.agent.id, state, entry_id, created_at: at })
      .onConflict((conflict) => conflict.columns(["tenant", "session_id", "id"]).doUpdateSet({ state, entry_id }))
      .execute();
  }
}

export interface DelegationFilter {
  readonly sessionId?: string;
  /** Any of these. */
  readonly agentIds?: readonly string[];
  readonly state?: DelegationState;
}

export function listDelegations(
  { db }: Reader,
  tenant: string,
  { sessionId, agentIds, state }: DelegationFilter,
  listing: Listing,
): Promise<DelegationRow[]> {
  const rows = db
    .selectFrom("delegations")
    .selectAll()
    .where((row) => row.and({ tenant, session_id: sessionId, state }));
  const inView = agentIds ? rows.where("agent_id", "in", ["", ...agentIds]) : rows;
  return byAge(inView, { ...listing, includeArchived: true }).execute();
}
