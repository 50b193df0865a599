import type { ModelError, RequestIntent } from "../protocol/model-request.ts";
import type { DefinedOutcome } from "../protocol/outcomes.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Stop } from "../protocol/stop.ts";
import type { CredentialedWrite, Grant } from "../protocol/trust.ts";
import type { Guarding } from "./guarded/state.ts";
import type { Round } from "./history.ts";
import type { RunState } from "./workflows/state.ts";

/** The part of the fold that lasts for one turn. */

/** A call that has no result yet. */
export type OpenCall = Readonly<
  {
    call: ToolCall;
    /** How often it has been started. */
    attempts?: number;
    /** When the wait for the client ends. */
    expiresAt?: number;
  } & (
    | { stage: "needs_confirmation" | "needs_result" }
    | { stage: "ready"; notBefore?: number }
    | { stage: "denied"; reason: string }
    /** With `notBefore` it is parked: it goes on elsewhere, and nothing attends to it until then. */
    | { stage: "started"; journal: string | null; notBefore?: number }
    /** It is running, and the proxy holds one of its requests until that is `allowed`, or not. */
    | { stage: "held"; journal: string | null; holdId: string; write: CredentialedWrite; allowed?: boolean }
  )
>;

export interface OpenRequest extends RequestIntent {
  readonly id: string;
}

export interface Failure {
  readonly request: OpenRequest;
  readonly error: ModelError;
}

/** All that has been done to get the model's next reply. */
export interface Step {
  /** How often every endpoint has been tried and a wait has followed. */
  readonly retries: number;
  /** The requests that have failed since that wait. */
  readonly failures: readonly Failure[];
  /** Whether the last of them is still to be dealt with. */
  readonly failed: boolean;
  readonly compactions: number;
  readonly overflows: number;
  /** An interceptor has asked about this step's prompt, so a person has seen it by the time that it goes on. */
  readonly withheld?: true;
  /** A summary that a model has written, and that has not yet been judged. */
  readonly drafted: { readonly through: number; readonly tokens: number; readonly text: string } | null;
}

export const newStep: Step = { retries: 0, failures: [], failed: false, compactions: 0, overflows: 0, drafted: null };

export interface OpenOutcome {
  readonly defined: DefinedOutcome;
  readonly iteration: number;
  /** Of the last evaluation. */
  readonly explanation: string | null;
  /** The evaluation that is under way: its first entry, its thread, and when the client is next told of it. */
  readonly grading: { readonly startId: string; readonly grader: string; readonly beatAt: number } | null;
}

/** The work between a message and the stop that ends it. Waiting on the client does not end a turn. */
export interface Turn {
  /** Whether there is more to do: the model has something to answer, or a hold has kept the harness from its move. */
  readonly owed: boolean;
  readonly steps: number;
  /** A harness's moves since the last message, reply of the model, or call. */
  readonly moves: number;
  /** The position of the turn's first message. From there on, messages are the current request, and stay word for word. */
  readonly since: number;
  /** What to search the memory stores for before the next request. */
  readonly recall: string | null;
  readonly outcome: OpenOutcome | null;
  /** Whether MCP servers are to be asked for their tools before the next request. */
  readonly listing: boolean;
  /** Whether the cards of remote agents have been read for the next step. */
  readonly hasReadCards?: boolean;
  readonly grants: readonly Grant[];
  /** The last few rounds as they were, for telling a loop. */
  readonly recent: readonly Round[];
  /** The last round that the model was given a notice about. */
  readonly noticed: number;
  readonly step: Step;
  readonly request: OpenRequest | null;
  readonly calls: readonly OpenCall[];
  /** How the turn ends, unless a message or the harness gives it more to do. An interrupt is final. */
  readonly ending: Stop | null;
  /** Whether the client has been told what the turn now waits for. */
  readonly announced: boolean;
  /** Set if a plan takes the turn in place of a model. */
  readonly run?: RunState;
  /** Set if that plan is a planner's, from the moment that the request is taken. */
  readonly guarding?: Guarding;
}

export const noTurn: Turn = {
  owed: false,
  steps: 0,
  moves: 0,
  since: 0,
  recall: null,
  outcome: null,
  listing: false,
  grants: [],
  recent: [],
  noticed: 0,
  step: newStep,
  request: null,
  calls: [],
  ending: null,
  announced: false,
};

export function awaitsClient(open: OpenCall): boolean {
  return open.stage === "held"
    ? open.allowed === undefined
    : open.stage === "needs_confirmation" || open.stage === "needs_result";
}

/** The id that the client's answer names. */
export function awaitedId(open: OpenCall): string {
  return open.stage === "held" ? open.holdId : open.call.id;
}

export function keepsTurn({ reason }: Stop): boolean {
  return reason === "requires_action" || reason === "waiting" || reason === "paused" || reason === "budget_reached";
}
