import { isDeepStrictEqual } from "node:util";
import { taskOf } from "../../protocol/a2a/task.ts";
import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { evolveInvocation, type InvocationView } from "../../session/invocation.ts";
import type { SessionState } from "../../session/state.ts";
import type { Transaction } from "../store.ts";
import { listPushes, pushTo } from "../webhooks/pushes.ts";
import { noteEntries } from "./abilities.ts";
import { findOpenInvocation, saveInvocation } from "./invocations.ts";

/** What follows, in the same transaction, from entries of a session that a caller started. */
export async function advanceInvoked(
  tx: Transaction,
  session: SessionRef,
  entries: readonly Entry[],
  state: SessionState,
) {
  await noteEntries(tx, session.tenant, entries, state);
  const before = await findOpenInvocation(tx, session);
  const after = before && entries.reduce(evolveInvocation, before);
  if (!after || after === before) return;
  await saveInvocation(tx, session.tenant, after);
  if (!isDeepStrictEqual(taskOf(before.invocation), taskOf(after.invocation)))
    await pushNews(tx, session.tenant, after);
}

export async function pushNews(tx: Transaction, tenant: string, { invocation }: InvocationView): Promise<void> {
  await pushTo(tx, tenant, await listPushes(tx, tenant, invocation.id), invocation);
}
