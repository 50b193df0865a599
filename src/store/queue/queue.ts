import type { JobView, NodeView, Role } from "../../protocol/cluster.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Transaction } from "../store.ts";

/** This server, as it presents itself to the others. */
export interface Self {
  readonly id: string;
  readonly roles: readonly Role[];
  readonly version: string;
  /** How many turns it runs at once. */
  readonly slots: number;
  readonly memoryBytesMax: number | null;
}

export interface Bounds {
  readonly waitingMax: number;
  readonly tenantWaitingMax: number | null;
  /** On one node. */
  readonly tenantRunningMax: number | null;
}

/** A session's wish for a brain. */
export interface Turn {
  readonly session: SessionRef;
  readonly dueAt: number;
  /** Of one tenant's turns, the highest goes first. */
  readonly rank: number;
}

/** A turn that this node has been given. Until it ends, no other node is given one of that session. */
export interface Lease {
  readonly session: SessionRef;
  readonly node: string;
  /** Aborted if the node has been taken for dead. */
  readonly lost: AbortSignal;
  /** In the transaction in which the brain lets go. */
  end(tx: Transaction): Promise<void>;
  /** The session still wants a brain, on any node. This does nothing to a lease that has ended or is lost. */
  giveBack(): void;
}

/** What a queue hands turns to. */
export interface Taker {
  /** How many of each tenant's waiting turns it would take now, and at most so many in all. */
  choose(waiting: ReadonlyMap<string, number>, atMost?: number): Map<string, number>;
  run(lease: Lease): void;
  /** Something has changed that the session's brain, if it is here, must see. */
  mail(session: SessionRef): void;
}

/** Background work that runs on one node at a time. */
export interface SharedWork extends Disposable {
  /** It will begin a run after this call, here or on another node. */
  ask(): void;
}

/**
 * Decides who runs a session or a background job: this process on one machine, and pg-boss in a cluster. It only ever
 * follows `sessions.due_at`, which is the truth.
 */
export interface Queue extends AsyncDisposable {
  readonly bounds: Bounds;
  /** The nodes that take turns, and their slots together, as last heard. */
  readonly brains: { readonly ids: readonly string[]; readonly slots: number };
  /** Throws a 429 if there is no room for a new turn. */
  admit(tx: Transaction, session: SessionRef, now: number): Promise<void>;
  /** Gives a locked session a turn, in place of any that waits. */
  put(tx: Transaction, turn: Turn): Promise<void>;
  /** `run` is called when it is this node's turn, and never rejects. */
  share(name: string, run: () => Promise<void>): SharedWork;
  /** Hands out work from now on. */
  start(taker: Taker): void;
  /** The taker has room again. */
  look(): void;
  /** Hands out no more. */
  drain(): void;
  nodes(): Promise<NodeView[]>;
  jobs(): Promise<JobView[]>;
}
