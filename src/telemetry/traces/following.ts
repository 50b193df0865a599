import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report } from "../../protocol/output.ts";
import type { SessionState } from "../../session/state.ts";
import { restOf } from "../../session/trace/turns.ts";
import { readLog } from "../../store/log.ts";
import type { Reader } from "../../store/store.ts";
import { type EndedSpan, SpanReader } from "./reader.ts";

interface Followed {
  /** The last position that it has been given. */
  seq: number;
  /** Resolves once all up to there has been read. */
  reading: Promise<SpanReader>;
}

interface Parts {
  readonly store: Reader;
  readonly emit: (session: SessionRef, span: EndedSpan) => void;
  readonly report: Report;
}

/**
 * Turns what this process's brains commit into spans. A step reads nothing from the store. Only a brain that takes a
 * session up in mid-step has the entries read that began what is open, and it does not wait for that.
 */
export class Following {
  readonly #parts: Parts;
  /** The key is a brain's own object, so a session that waits holds nothing here. */
  readonly #followed = new WeakMap<SessionRef, Followed>();
  readonly #backlog = new Set<Promise<unknown>>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  take(session: SessionRef, before: SessionState, entries: readonly Entry[]): void {
    // The store is slow. What is left out here leaves a gap, after which the session is taken up anew.
    if (this.#backlog.size >= limits.traceBacklogMax) return;
    const known = this.#followed.get(session);
    const ready = known?.seq === before.seq ? known.reading : this.#takeUp(session, before);
    const reading = ready.then((reader) => {
      try {
        for (const span of reader.read(before, entries)) this.#parts.emit(session, span);
      } catch (error) {
        this.#report(error, session);
      }
      this.#backlog.delete(reading);
      return reader;
    });
    this.#backlog.add(reading);
    this.#followed.set(session, { seq: before.seq + entries.length, reading });
  }

  async finish(): Promise<void> {
    await Promise.all(this.#backlog);
  }

  async #takeUp(session: SessionRef, state: SessionState): Promise<SpanReader> {
    const reader = new SpanReader(state.at);
    const from = Math.max(restOf(state), state.seq - limits.traceResumeEntriesMax) + 1;
    try {
      if (from <= state.seq)
        for await (const entry of readLog(this.#parts.store, session, { from, to: state.seq })) reader.pass(entry);
    } catch (error) {
      this.#report(error, session);
    }
    return reader;
  }

  #report(error: unknown, { tenant, id }: SessionRef): void {
    this.#parts.report(error, { tenant, session_id: id });
  }
}
