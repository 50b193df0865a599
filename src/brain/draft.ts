import { ownActor } from "../protocol/audit.ts";
import { type Entry, entryFormat, type Fact, type InboxItem, type Source } from "../protocol/entries.ts";
import { newEntryId } from "../protocol/ids.ts";
import { evolve } from "../session/evolve.ts";
import type { SessionState } from "../session/state.ts";
import type { Batch } from "../store/claim.ts";

const sources: Partial<Record<Fact["type"], Source>> = {
  "model.replied": "model",
  "model.summarised": "model",
  "harness.appended": "harness",
  "harness.noted": "harness",
  "harness.replied": "harness",
  "memory.recalled": "tool",
  "tools.listed": "tool",
  "tool.finished": "tool",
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

  record(fact: Fact, id = newEntryId()): void {
    this.#add({ id, actor: "brain", source: sources[fact.type] ?? "drover", fact });
  }

  /** A rewind needs the `past` state that it names. */
  take(item: InboxItem, past?: SessionState): void {
    this.#taken.push(item.id);
    this.inbox = this.inbox.filter((other) => other !== item);
    this.#add(
      {
        id: item.id,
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

  #add(content: Pick<Entry, "id" | "actor" | "source" | "fact">, past?: SessionState): void {
    const { seq, at, thread } = this.state;
    const entry = { seq: seq + 1, format: entryFormat, at: Math.max(at, this.#now()), thread, ...content };
    this.state = evolve(this.state, entry, past);
    this.#entries.push(entry);
  }
}
