import type { Entry } from "../../protocol/entries.ts";
import type { Preview } from "../../protocol/events.ts";
import { type SessionRef, sessionKey } from "../../protocol/ids.ts";

/** News of a session. All but previews are published after their commit, and can be read again from the store. */
export type Hint =
  | Readonly<{ type: "appended"; entries: readonly Entry[] }>
  /** The log reaches at least this far. */
  | Readonly<{ type: "reached"; seq: number }>
  /** `n` counts a request's previews from 0, which is how a reader knows of a gap. */
  | Readonly<{ type: "preview"; thread: string; requestId: string; n: number; preview: Preview }>
  | Readonly<{ type: "deleted" }>;

type Listener = (hint: Hint) => void;

/** What carries hints between nodes. */
export interface Abroad {
  /** This node has its first reader of a session, or has lost its last. */
  follows(session: SessionRef, isFollowed: boolean): void;
  publish(key: string, hint: Hint): void;
}

/** Tells readers about the sessions that they follow. */
export class Hints {
  /** Set on a node of a cluster. */
  abroad: Abroad | undefined;
  readonly #listeners = new Map<string, Set<Listener>>();

  subscribe(session: SessionRef, listener: Listener): Disposable {
    const key = sessionKey(session);
    const listeners = this.#listeners.get(key) ?? new Set();
    if (listeners.size === 0) this.abroad?.follows(session, true);
    this.#listeners.set(key, listeners.add(listener));
    return {
      [Symbol.dispose]: () => {
        if (!listeners.delete(listener) || listeners.size > 0) return;
        this.#listeners.delete(key);
        this.abroad?.follows(session, false);
      },
    };
  }

  publish(session: SessionRef, hint: Hint): void {
    const key = sessionKey(session);
    this.deliver(key, hint);
    this.abroad?.publish(key, hint);
  }

  /** Only to the readers in this process. */
  deliver(key: string, hint: Hint): void {
    for (const listener of this.#listeners.get(key) ?? []) listener(hint);
  }
}
