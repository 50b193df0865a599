import type { ToolResult } from "../protocol/content.ts";
import type { ToolCall } from "../protocol/entries.ts";
import type { CallResult } from "../protocol/hand.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { SessionState } from "../session/state.ts";

/** A call whose intent is in the log. */
export interface StartedCall {
  /** The same object for as long as one brain holds the session. */
  readonly session: SessionRef;
  readonly epoch: number;
  readonly state: SessionState;
  readonly call: ToolCall;
  readonly journal: string | null;
  /** Stops the waiting, not the call. */
  readonly signal: AbortSignal;
}

export interface CallEnd extends CallResult {
  /** The memory stores that the call wrote to, by their mounts. */
  readonly wrote?: string[];
}

/** Where some tools are carried out. */
export interface ToolSource {
  /** What the call's intent must name, or the result of a call that cannot even begin. */
  prepare(call: ToolCall): Promise<{ journal: string | null } | { result: ToolResult }>;
  /** Runs the call, or attaches to it if it has run or is running. */
  execute(started: StartedCall): Promise<CallEnd>;
  /** Stops the call, and returns what came of it. */
  cancel(started: StartedCall): Promise<CallEnd>;
  /** The log now has the results of these calls. */
  forget(session: SessionRef, callIds: string[]): void;
}
