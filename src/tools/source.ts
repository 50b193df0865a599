import type { ToolResult } from "../protocol/content.ts";
import type { Artifact } from "../protocol/delegation.ts";
import type { FactOf } from "../protocol/entries.ts";
import type { CallResult } from "../protocol/hand.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { Runner, ToolCall } from "../protocol/reply.ts";
import type { TraceContext } from "../protocol/trace-context.ts";
import type { CredentialedWrite, Mark } from "../protocol/trust.ts";
import type { ThreadState } from "../session/state.ts";

/** A session, as an effect finds it. */
export interface Context {
  /** The same object for as long as one brain holds the session. */
  readonly session: SessionRef;
  readonly epoch: number;
  readonly state: ThreadState;
  /** Stops the waiting. A sandbox's call goes on. */
  readonly signal: AbortSignal;
  /** While a call runs: what it tells another server of the trace that it is part of. */
  readonly trace?: TraceContext;
}

/** A call whose intent is in the log. */
export interface StartedCall extends Context {
  readonly call: ToolCall;
  readonly journal: string | null;
  /** Adds an entry while the call runs, and returns once it is on disk. `marks` are those of what it quotes. */
  readonly log: (fact: FactOf<"delegation.progressed">, marks: readonly Mark[]) => Promise<void>;
}

/** What a source has learnt along the way. */
export type Aside = FactOf<
  "session.warned" | "tools.listed" | "tools.loaded" | "access.granted" | "cards.read" | "delegation.progressed"
>;

export interface CallEnd extends CallResult {
  /** The memory stores that the call wrote to, by their mounts. */
  readonly wrote?: string[];
  /** It failed in a way that may pass, perhaps after this long. The gateway tries again if the tool is idempotent. */
  readonly transient?: { readonly retryAfterMs?: number };
  readonly artifacts?: Artifact[];
  /** Logged just before the result. */
  readonly asides?: readonly Aside[];
}

/** The call is still running, and waits at the proxy. It is executed again once the turn's grants hold the answer. */
export interface Held {
  readonly held: CredentialedWrite;
  /** The sandbox's. */
  readonly marks: readonly Mark[];
}

/** The call goes on elsewhere. It is executed again when its time has come. */
export interface Parked {
  readonly parked: FactOf<"delegation.parked">;
}

/** Where some tools are carried out. */
export interface ToolSource<Pause extends Held | Parked = Held> {
  /** What the call's intent must name, or the result of a call that cannot even begin. */
  prepare(
    call: ToolCall,
    context: Pick<Context, "session" | "state">,
  ): Promise<{ journal: string | null } | { result: ToolResult }>;
  /** Runs the call, or attaches to it if it has run or is running. */
  execute(started: StartedCall): Promise<CallEnd | Pause>;
  /** Stops the call, and returns what came of it. */
  cancel(started: StartedCall): Promise<CallEnd>;
  /** The log now has the results of these calls. */
  forget?(session: SessionRef, callIds: string[]): void;
  /** The id of the credential that the call would use, for limits that count by it. */
  credentialOf?(context: Context, call: ToolCall): Promise<string | undefined>;
  /** The turn's grants have ended, and `context` no longer has them. Whatever was lent on their strength is taken back. */
  withdraw?(context: Context): Promise<void>;
}

export interface Sources {
  readonly by: Readonly<Record<Exclude<Runner, "a2a" | "threads" | "client" | "worker">, ToolSource>> & {
    readonly a2a: ToolSource<Parked>;
  };
  /** Asks the remote MCP servers for their tools. One of what it returns is `tools.listed`. */
  listTools(context: Context): Promise<Aside[]>;
  /** The same, for the cards of remote agents and `cards.read`. */
  readCards(context: Context): Promise<Aside[]>;
}
