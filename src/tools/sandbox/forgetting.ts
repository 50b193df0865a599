import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { HandClient } from "../../sandboxes/hand-client.ts";

/**
 * Tells each hand which of its outcomes the log now has: in batches, off the path of any step. One that is lost costs a
 * little room until its session is deleted.
 */
export class Forgetting {
  /** By call, for as long as one brain holds the session. */
  readonly #asked = new WeakMap<SessionRef, Map<string, HandClient>>();
  readonly #due: { hand: HandClient; session: SessionRef; callId: string }[] = [];

  note(session: SessionRef, callId: string, hand: HandClient): void {
    this.#asked.set(session, (this.#asked.get(session) ?? new Map<string, HandClient>()).set(callId, hand));
  }

  forget(session: SessionRef, callIds: readonly string[]): void {
    const asked = this.#asked.get(session);
    for (const callId of callIds) {
      const hand = asked?.get(callId);
      asked?.delete(callId);
      if (hand && this.#due.push({ hand, session, callId }) === 1)
        setTimeout(() => this.#flush(), limits.forgetDelayMs).unref();
    }
  }

  #flush(): void {
    for (const [hand, due] of Map.groupBy(this.#due.splice(0), (each) => each.hand))
      for (const [session, own] of Map.groupBy(due, (each) => each.session))
        hand.request({ method: "forget", session, call_ids: own.map(({ callId }) => callId) }).catch(() => {});
  }
}
