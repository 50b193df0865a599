import type { SessionInfo } from "./functions.ts";

/**
 * What a program's own harness is shown, and what it may answer. Programs rely on these shapes, so they are kept apart
 * from the log's and the fold's, which may change.
 */

/** Its functions are pure and synchronous, and may be called more than once for the same point of a session. */
export interface Harness<State = unknown, Entry = unknown> {
  /** What an agent gives as `drover.harness`. */
  readonly name: string;
  readonly initial?: State;
  /** The state after one more of the harness's own entries. */
  evolve?(state: State, entry: Entry): State;
  /** Asked whenever a turn has no request or call open. `usual` is what ReAct would do. */
  decide?(view: HarnessView<State>, usual: Move<never>): Move<NoInfer<Entry>>;
  /** What the model is shown in its next request. */
  context?(view: HarnessView<State>): HarnessContext;
}

export interface HarnessView<State = unknown> {
  readonly session: SessionInfo;
  readonly state: State;
  /** The agent's system prompt. */
  readonly system: string;
  /** The conversation, oldest first, but for what a summary stands for. */
  readonly history: readonly HarnessItem[];
  /** The position of the message that opened this turn. */
  readonly turnStart: number;
}

/** `position` is its place in the log. */
export type HarnessItem = Readonly<
  | { type: "message" | "note"; position: number; text: string }
  | { type: "reply"; position: number; text: string; calls: readonly HarnessCall[] }
>;

export interface HarnessCall {
  readonly id: string;
  readonly name: string;
  readonly input: Readonly<Record<string, unknown>>;
  /** Empty once compaction has paged it out. */
  readonly result: string;
  readonly isError: boolean;
  /** The untrusted sources that the result came from. */
  readonly marks: readonly string[];
}

export type Move<Entry = unknown> = Readonly<
  /** Ask the model. */
  | { type: "request" }
  /** Give the model something to answer. */
  | { type: "note"; text: string }
  /** Speak and call tools as the agent, with no model. */
  | { type: "reply"; text?: string; calls?: readonly { name: string; input: Readonly<Record<string, unknown>> }[] }
  | { type: "append"; entry: Entry }
  | { type: "end" }
>;

export interface HarnessContext {
  /** In place of the agent's system prompt. */
  readonly system?: string;
  /** Items of the history, in their order, and any text of the harness's own between them. */
  readonly history: readonly (HarnessItem | string)[];
}
