import type { Fact, InboxItem } from "../protocol/entries.ts";
import type { AttachedSandbox } from "../protocol/environment.ts";
import type { Move } from "../protocol/harness.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { TurnError } from "../protocol/stop.ts";
import type { ThreadState } from "./state.ts";
import type { OpenRequest } from "./turn.ts";

/** A harness's next move. One that cannot choose fails the turn. */
export type Choice = Move | Readonly<{ type: "fail"; error: TurnError }>;

/** Something to write to the log. The brain applies these at once, and then decides again. */
export type Write = Readonly<
  | { type: "take"; item: InboxItem }
  | { type: "record"; fact: Fact }
  /** Intents name things that only the world knows: the endpoint that will be asked, the journal that will be used. */
  | { type: "intend_request" }
  | { type: "intend_call"; call: ToolCall }
>;

/**
 * Something whose intent is already in the log. It is due for as long as `decide` keeps returning it: the brain starts
 * those that are not running, and abandons those that are no longer due.
 */
export type Effect = Readonly<
  | { type: "request"; request: OpenRequest }
  /**
   * A harness's move changes nothing outside, so it needs no intent. It is an effect so that the inbox is read between
   * two moves. `at` tells this point of the turn from any other.
   */
  | { type: "move"; move: Exclude<Move, { type: "request" | "end" }>; at: string }
  /** Nor does a plan's next stretch. `at` tells this point of the run from any other. */
  | { type: "interpret"; at: string }
  /** A search only reads, so it needs no intent. */
  | { type: "recall"; query: string }
  | { type: "list_tools" }
  | { type: "read_cards" }
  /** The check and the limits that come before a call's intent. Both can be asked twice. */
  | { type: "admit"; call: ToolCall }
  | { type: "withdraw" }
  /** Storing twice does no harm, so it needs none either. */
  | { type: "checkpoint"; sandbox: AttachedSandbox; notBefore: number }
  | { type: "call" | "cancel"; call: ToolCall; journal: string | null }
>;

export type Action = Write | Effect;

export type Due<Each extends Action = Action> = Each & { readonly thread: string };

export function isEffect<Each extends Action>(action: Each): action is Each & Effect {
  return (
    action.type !== "take" &&
    action.type !== "record" &&
    action.type !== "intend_request" &&
    action.type !== "intend_call"
  );
}

export function record(fact: Fact): Write {
  return { type: "record", fact };
}

export function take(item: InboxItem): Write {
  return { type: "take", item };
}

/** The bounds on a turn that an operator may set. */
export interface TurnLimits {
  readonly stepsPerTurn: number;
  readonly modelAttempts: number;
  readonly modelRetryBaseMs: number;
  readonly contextTokens: number;
}

/** What a decision may depend on besides the log. */
export interface Situation {
  readonly inbox: readonly InboxItem[];
  readonly now: number;
  readonly limits: TurnLimits;
  /** Asks the harness that the agent names. */
  choose(state: ThreadState): Choice;
}
