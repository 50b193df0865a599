import { hasEnded } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { InvocationView } from "../../session/invocation.ts";
import { requireSession } from "../lookup.ts";
import type { Starter } from "../managed/start.ts";
import { submitChanges } from "../sandboxes/attach.ts";
import { waitFor } from "./follow.ts";
import { requireInvocation } from "./read.ts";

/** Interrupts its turn, and waits a while for the stop. It may have ended otherwise first, which its state then says. */
export async function cancel(call: Starter, { invocation }: InvocationView): Promise<InvocationView> {
  const view = await call.store.transaction(async (tx) => {
    const session = await requireSession(tx, call.tenant, invocation.session_id);
    // Read under the lock, or the interrupt could reach the next invocation.
    const latest = await requireInvocation(tx, call, invocation.id);
    if (!hasEnded(latest.invocation) && !session.archived_at)
      await submitChanges(tx, session, call, [{ type: "user.interrupt" }]);
    return latest;
  });
  const patience = timeoutSignal(limits.cancelWaitMs);
  return waitFor(call, view, AbortSignal.any([patience, call.stopping]), hasEnded);
}
