import type { Spent } from "../../protocol/session.ts";
import type { TraceContext } from "../../protocol/trace-context.ts";

/** What the fold keeps of traces. A turn is named by the id of the entry that began it. */

export interface Lineage {
  /** The turn that a message from outside began, and all this work follows from. */
  readonly root: string;
  /** The trace that the request with that message was part of. */
  readonly caller?: TraceContext;
  /** The turn that asked for this one. The root has none. */
  readonly parent?: string;
}

export interface TracedTurn extends Lineage {
  readonly id: string;
  readonly seq: number;
  readonly at: number;
  readonly isOpen: boolean;
  readonly spent: Spent;
  /** The traces of messages that joined it later. */
  readonly joined: readonly TraceContext[];
}

/** By thread: its latest turn, and what its next will follow from if no message comes first. */
export type TracedTurns = Readonly<Record<string, { readonly turn?: TracedTurn; readonly next?: Lineage }>>;
