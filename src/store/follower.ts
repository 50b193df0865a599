import { setImmediate } from "node:timers/promises";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Hint } from "./hints.ts";
import { logEnd, readLog } from "./log.ts";
import type { Store } from "./store.ts";

/**
 * Yields a session's entries after a position, each once and in order, with previews in between. A reader that falls
 * behind costs only its position: its backlog is dropped and read again from the log.
 */
export class Follower implements Disposable {
  readonly #store: Store;
  readonly #session: SessionRef;
  readonly #signal: AbortSignal;
  readonly #subscription: Disposable;
  #backlog: Hint[] = [];
  #seq: number;
  #behind = true;
  /** Previews must add up to a prefix of their event, so those of a request stop at the first gap. */
  readonly #previewed = new Set<string>();
  #notify = () => {};

  constructor(store: Store, session: SessionRef, after: number, signal: AbortSignal) {
    this.#store = store;
    this.#session = session;
    this.#seq = after;
    this.#signal = signal;
    this.#subscription = store.hints.subscribe(session, (hint) => this.#receive(hint));
    signal.addEventListener("abort", () => this.#notify(), { once: true });
  }

  [Symbol.dispose](): void {
    this.#subscription[Symbol.dispose]();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Hint> {
    while (!this.#signal.aborted) {
      if (this.#behind) {
        yield* this.#catchUp();
        continue;
      }
      const hint = this.#backlog.shift();
      // The brain goes first: telling readers can wait until its next effect is under way.
      if (!hint) await new Promise<void>((resolve) => (this.#notify = resolve)).then(() => setImmediate());
      else if (this.#accept(hint)) yield hint;
      if (hint?.type === "deleted") return;
    }
  }

  #receive(hint: Hint): void {
    if (this.#backlog.push(hint) > limits.streamBacklogMax) this.#fallBehind();
    this.#notify();
  }

  #fallBehind(): void {
    this.#backlog = [];
    this.#previewed.clear();
    this.#behind = true;
  }

  /** Whether a hint is the next thing for this reader. */
  #accept(hint: Hint): boolean {
    if (hint.type === "deleted") return true;
    if (hint.type === "preview") return this.#previewed.has(hint.requestId);
    const last = hint.entries.at(-1)?.seq ?? 0;
    if (last <= this.#seq) return false;
    if (hint.entries[0]?.seq !== this.#seq + 1) {
      this.#fallBehind();
      return false;
    }
    this.#seq = last;
    for (const { id, fact } of hint.entries) {
      if (fact.type === "model.requested") this.#previewed.add(id);
      else if ("request_id" in fact) this.#previewed.delete(fact.request_id);
    }
    return true;
  }

  async *#catchUp(): AsyncGenerator<Hint> {
    this.#behind = false;
    for await (const entry of readLog(this.#store, this.#session, { from: this.#seq + 1 })) {
      if (this.#signal.aborted) return;
      this.#seq = entry.seq;
      yield { type: "appended", entries: [entry] };
    }
    if ((await logEnd(this.#store, this.#session)) === 0) this.#backlog.push({ type: "deleted" });
  }
}
