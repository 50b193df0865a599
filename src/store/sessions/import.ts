import assert from "node:assert";
import { type Entry, entryFormat, type Fact } from "../../protocol/entries.ts";
import { newEntryId, type SessionRef } from "../../protocol/ids.ts";
import { evolve } from "../../session/evolve.ts";
import type { SessionState } from "../../session/state.ts";
import { chainStart } from "../chain.ts";
import { toRows } from "../log.ts";
import { rankOf } from "../queue/queue.ts";
import { type CheckpointHold, holdCheckpoints, insertCheckpoints } from "../sandboxes/checkpoints.ts";
import type { Store, Transaction } from "../store.ts";
import { saveApprovals } from "./approvals.ts";
import { insertSession, type SessionRecord, updateSession } from "./sessions.ts";
import { saveSnapshot } from "./snapshots.ts";

export interface Importing {
  readonly session: SessionRef;
  /** Another installation's log, and the state that it folds to. */
  readonly entries: readonly Entry[];
  readonly state: SessionState;
  readonly checkpoints: readonly CheckpointHold[];
  readonly actor: string;
  readonly now: number;
}

/** Like a fork, an import gets a copy of the log, chained anew. What is returned adds these facts, and writes the rows. */
export async function prepareImport(
  store: Store,
  { session, entries, state: past, checkpoints, actor, now }: Importing,
): Promise<(tx: Transaction, facts: readonly Fact[]) => Promise<SessionRecord>> {
  const copied = await toRows(store, session, chainStart, entries);
  const lastOf = (rows: typeof copied) => rows.at(-1)?.hash ?? assert.fail("a log is never empty");

  return async (tx, facts) => {
    const envelope = { format: entryFormat, at: Math.max(now, past.at), thread: past.primary, actor } as const;
    const added = facts.map(
      (fact, index): Entry => ({ seq: past.seq + index + 1, id: newEntryId(), ...envelope, source: "client", fact }),
    );
    const state = added.reduce((before, entry) => evolve(before, entry), past);
    const rows = await toRows(tx, session, lastOf(copied), added);
    const record = await insertSession(tx, session, state, [...copied, ...rows], now);
    await saveSnapshot(tx, session, { state, hash: lastOf(rows) });
    await insertCheckpoints(tx, session, checkpoints);
    await holdCheckpoints(tx, session, added, state.settings);
    await saveApprovals(tx, session, state, []);
    // A brain closes the calls that did not come along, and learns when the waits end.
    await updateSession(tx, session).set({ due_at: now }).execute();
    await store.queue?.put(tx, { session, dueAt: now, rank: rankOf(record.priority) });
    return { ...record, due_at: now };
  };
}
