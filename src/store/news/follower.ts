import { setImmediate, setTimeout } from "node:timers/promises";
import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import { logEnd, readLog } from "../log.ts";
import type { Store } from "../store.ts";
import type { Hint } from "./hints.ts";

type Followed = Exclude<Hint, { type: "reached" }>;

/**
 * Yields a session's entries after a position, each once and in order, with previews in between. A reader that falls
 * behind costs only its position: its backlog is dropped and read again from the log. It waits out an outage.
 */
export class Follower implements Disposable {
  readonly #store: Store;
  readonly #session: SessionRef;
  readonly #signal: AbortSignal;
  readonly #subscription: Disposable;
  #backlog: Hint[] = [];
  #seq: number;
  #behind = true;
  /** For each open request, the preview that is next. They must add up to a prefix of their event, so a gap ends them. */
  readonly #previewed = new Map<string, number>();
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

  async *[Symbol.asyncIterator](): AsyncGenerator<Followed> {
    while (!this.#signal.aborted) {
      if (this.#behind) {
        yield* this.#catchUp();
        continue;
      }
      const hint = this.#backlog.shift();
      // The brain goes first: telling readers can wait until its next effect is under way.
      if (!hint) await new Promise<void>((resolve) => (this.#notify = resolve)).then(() => setImmediate());
      else if (hint.type === "deleted") return yield hint;
      else if (hint.type === "preview") {
        if (this.#previewed.get(hint.requestId) !== hint.n) continue;
        this.#previewed.set(hint.requestId, hint.n + 1);
        yield hint;
      } else if (hint.type === "appended" && hint.entries[0]?.seq === this.#seq + 1) yield this.#pass(hint.entries);
      else if (endOf(hint) > this.#seq) yield* this.#catchUp(endOf(hint));
    }
  }

  #receive(hint: Hint): void {
    if (hint.type === "reached" && hint.seq <= this.#seq) return;
    if (this.#backlog.push(hint) > limits.streamBacklogMax) {
      this.#backlog = [];
      this.#behind = true;
    }
    this.#notify();
  }

  #pass(entries: readonly Entry[]): Followed {
    for (const { seq, id, fact } of entries) {
      this.#seq = seq;
      if (fact.type === "model.requested") this.#previewed.set(id, 0);
      else if ("request_id" in fact) this.#previewed.delete(fact.request_id);
    }
    return { type: "appended", entries };
  }

  /** To the end of the log, or only as far as a hint has told, so that the previews behind that hint keep their place. */
  async *#catchUp(to?: number): AsyncGenerator<Followed> {
    this.#behind = false;
    try {
      for await (const entry of readLog(this.#store, this.#session, { from: this.#seq + 1, to })) {
        if (this.#signal.aborted) return;
        yield this.#pass([entry]);
      }
      if (this.#seq !== to && (await logEnd(this.#store, this.#session)) === 0) this.#backlog.push({ type: "deleted" });
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      this.#behind = true;
      await setTimeout(limits.unavailableRetryMs, undefined, { signal: this.#signal }).catch(() => {});
    }
  }
}

function endOf(hint: Extract<Hint, { type: "appended" | "reached" }>): number {
  return hint.type === "reached" ? hint.seq : (hint.entries.at(-1)?.seq ?? 0);
}
