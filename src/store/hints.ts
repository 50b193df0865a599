import type { Entry } from "../protocol/entries.ts";
import type { Preview } from "../protocol/events.ts";
import { type SessionRef, sessionKey } from "../protocol/ids.ts";

/** News of a session. All but previews are published after their commit, and can be read again from the store. */
export type Hint =
  | Readonly<{ type: "appended"; entries: readonly Entry[] }>
  | Readonly<{ type: "preview"; thread: string; requestId: string; preview: Preview }>
  | Readonly<{ type: "deleted" }>;

type Listener = (hint: Hint) => void;

/** Tells this process's readers about the sessions that they follow. */
export class Hints {
  readonly #listeners = new Map<string, Set<Listener>>();

  subscribe(session: SessionRef, listener: Listener): Disposable {
    const key = sessionKey(session);
    const listeners = this.#listeners.get(key) ?? new Set();
    this.#listeners.set(key, listeners.add(listener));
    return {
      [Symbol.dispose]: () => {
        if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(key);
      },
    };
  }

  publish(session: SessionRef, hint: Hint): void {
    for (const listener of this.#listeners.get(sessionKey(session)) ?? []) listener(hint);
  }
}
