import { hasEnded, type Invocation, isAtRest } from "../../protocol/invocation.ts";
import { evolveInvocation, type InvocationView } from "../../session/invocation.ts";
import { Follower } from "../../store/news/follower.ts";
import type { Store } from "../../store/store.ts";

/**
 * Yields the view each time that it changes, until it ends or `signal` aborts. It reads on from the view's own
 * position, so nothing is missed between reading a view and following it. Deleting the session cancels it.
 */
export async function* follow(
  { store, tenant }: { store: Store; tenant: string },
  start: InvocationView,
  signal: AbortSignal,
): AsyncGenerator<InvocationView> {
  let view = start;
  if (hasEnded(view.invocation)) return;
  using follower = new Follower(store, { tenant, id: view.invocation.session_id }, view.seq, signal);
  for await (const hint of follower) {
    if (hint.type === "deleted") {
      const updated_at = new Date().toISOString();
      yield { ...view, invocation: { ...view.invocation, state: "canceled", waits: [], updated_at } };
    }
    for (const entry of hint.type === "appended" ? hint.entries : []) {
      const next = evolveInvocation(view, entry);
      if (next !== view) yield (view = next);
      if (hasEnded(view.invocation)) return;
    }
  }
}

/** The view once it has ended or waits for somebody, or as it stands when `signal` aborts. */
export async function waitFor(
  call: Parameters<typeof follow>[0],
  start: InvocationView,
  signal: AbortSignal,
  isReached: (invocation: Invocation) => boolean = isAtRest,
): Promise<InvocationView> {
  let view = start;
  if (!isReached(view.invocation))
    for await (view of follow(call, start, signal)) if (isReached(view.invocation)) break;
  return view;
}
