import { ownActor } from "../protocol/audit.ts";
import { type Entry, entryFormat, type Fact, type InboxItem, type Source } from "../protocol/entries.ts";
import { newEntryId } from "../protocol/ids.ts";
import { evolve } from "../session/evolve.ts";
import { veiled } from "../session/modes/unseen.ts";
import type { SessionState } from "../session/state.ts";
import { attributed } from "../session/threads/status.ts";
import { threadOf } from "../session/threads/tree.ts";
import type { Batch } from "../store/follow-ups.ts";

const sources: Partial<Record<Fact["type"], Source>> = {
  "model.replied": "model",
  "model.summarised": "model",
  "harness.appended": "harness",
  "harness.noted": "harness",
  "harness.replied": "harness",
  "workflow.ended": "harness",
  "memory.recalled": "tool",
  "tools.listed": "tool",
  "tool.finished": "tool",
  "cards.read": "tool",
  "delegation.progressed": "tool",
  "thread.mailed": "model",
};

/** A session as its brain sees it: the log, and the entries that will join it at the next commit. */
export class Draft {
  state: SessionState;
  inbox: readonly InboxItem[];
  readonly #now: () => number;
  readonly #entries: Entry[] = [];
  readonly #taken: string[] = [];

  constructor(state: SessionState, inbox: readonly InboxItem[], now: () => number) {
    this.state = state;
    this.inbox = inbox;
    this.#now = now;
  }

  record(thread: string, fact: Fact, id = newEntryId()): void {
    const source = sources[fact.type] ?? "drover";
    const state = threadOf(this.state, thread);
    this.#add({ id, thread, actor: "brain", source, fact: veiled(state, attributed(state, fact)) });
  }

  /** A rewind needs the `past` state that it names. */
  take(thread: string, item: InboxItem, past?: SessionState): void {
    this.#taken.push(item.id);
    this.inbox = this.inbox.filter((other) => other !== item);
    this.#add(
      {
        id: item.id,
        thread,
        actor: item.actor,
        source: item.actor === "brain" ? "model" : item.actor === ownActor ? "drover" : "client",
        fact: item.change,
      },
      past,
    );
  }

  /** Hands over what is not yet in the log. */
  flush(): Batch {
    return { entries: this.#entries.splice(0), taken: this.#taken.splice(0), state: this.state };
  }

  #add(content: Pick<Entry, "id" | "thread" | "actor" | "source" | "fact">, past?: SessionState): void {
    const { seq, at } = this.state;
    const entry = { seq: seq + 1, format: entryFormat, at: Math.max(at, this.#now()), ...content };
    this.state = evolve(this.state, entry, past);
    this.#entries.push(entry);
  }
}
