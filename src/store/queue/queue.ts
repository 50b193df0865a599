import { type JobView, type NodeView, type Priority, priorities, type Role } from "../../protocol/cluster.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Db } from "../schema.ts";

/** The little that a queue needs of a transaction. */
export interface Writer {
  readonly db: Db;
  readonly locksRows: boolean;
  afterCommit(announce: () => void): void;
}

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

/** The nodes that run turns. */
export interface Brains {
  /** Draining ones too. */
  readonly ids: readonly string[];
  /** Of those that take turns, together. */
  readonly slots: number;
}

/** A session's wish for a brain. */
export interface Turn {
  readonly session: SessionRef;
  readonly dueAt: number;
  /** Of one tenant's turns, the highest goes first. */
  readonly rank: number;
}

export const rankOf = (priority: Priority) => priorities.indexOf(priority);

/** Work that was admitted earlier goes before any that is new. */
export const resumedRank = priorities.length;

/** A session that has been told to stop waits for no slot. */
export const stopRank = resumedRank + 1;

/** A turn that this node has been given. While it lasts, no node is given another of that session. */
export interface Lease {
  readonly session: SessionRef;
  readonly node: string;
  readonly waitedMs: number;
  /** It comes without a slot, and is only for seeing to an interrupt. */
  readonly isStop: boolean;
  /** Aborted if the node has been taken for dead. */
  readonly lost: AbortSignal;
  /** In the transaction in which the brain lets go. */
  end(tx: Writer): Promise<void>;
  /** For when the brain is gone. Unless the lease has ended or is lost, its turn waits again, for any node. */
  giveBack(): void;
}

/** What a queue hands turns to. */
export interface Taker {
  /** Slots. */
  readonly free: number;
  /** How many more leases it can take, those that need no slot included. */
  readonly room: number;
  /** Of the turns that each tenant has waiting, how many it takes now, if it may have so many in all. */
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
  /** As last heard. */
  readonly brains: Brains;
  /** Throws a 429 if there is no room for a new turn. */
  admit(tx: Writer, session: SessionRef): Promise<void>;
  /** Gives a session that is locked, and has no living brain, a turn in place of any that waits. */
  put(tx: Writer, turn: Turn): Promise<void>;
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
