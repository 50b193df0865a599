import assert from "node:assert";
import type { FactOf } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { Charge } from "../protocol/model-request.ts";
import type { ReplyEnding, ToolCall } from "../protocol/reply.ts";
import type { Stop } from "../protocol/stop.ts";
import { charged, promptTokens } from "./budget.ts";
import { opened } from "./calls.ts";
import type { Round } from "./history.ts";
import type { EndpointLessons, ThreadState } from "./state.ts";
import { toolNamed } from "./tools/offered.ts";
import { isRunOutside } from "./tools/tool.ts";
import { newStep, type OpenRequest } from "./turn.ts";

/** The part of `evolve` that takes a model request from its intent to its outcome. */

export function requested(
  state: ThreadState,
  id: string,
  { type: _type, ...intent }: FactOf<"model.requested">,
): Partial<ThreadState> {
  const { turn } = state;
  return {
    room: intent.summarises ? state.room : intent.room,
    pagedThrough: Math.max(state.pagedThrough, intent.paged_through),
    turn: { ...turn, request: { id, ...intent }, step: { ...turn.step, failed: false } },
  };
}

function answered({ turn: { request } }: ThreadState, { request_id }: { request_id: string }): OpenRequest {
  assert(request?.id === request_id, "an outcome answers the open request");
  return request;
}

const stopFor: Record<ReplyEnding, Stop> = {
  complete: { reason: "end_turn" },
  cut: { reason: "output_limit" },
  refused: { reason: "refusal" },
};

export function replied(state: ThreadState, fact: FactOf<"model.replied">): Partial<ThreadState> {
  const request = answered(state, fact);
  return {
    ...roundOpened({ ...state, spent: charged(state.spent, fact) }, { ...fact, endpoint: request.endpoint }),
    endpoints: learn(state, request, lessonOf(request, fact, state.endpoints[request.endpoint])),
    lastModel: request.model,
  };
}

/** A reply is a step, whether it is a model's or a harness's. */
export function roundOpened(
  state: ThreadState,
  { endpoint, parts, ending }: Pick<Round, "endpoint" | "parts"> & { ending: ReplyEnding },
): Pick<ThreadState, "history" | "spent" | "checkFailures" | "pause" | "turn"> {
  const { seq, turn, spent } = state;
  const calls = parts.filter((part) => part.type === "tool_call").map((call) => opened(state, call));
  const round: Round = { type: "round", seq, end: seq, endpoint, parts, results: {} };
  const owed = calls.length > 0;
  // The server's own calls are counted as they start. A client's are under way as soon as it sees them.
  const tool_calls = spent.tool_calls + calls.filter(({ call }) => isRunOutside(call.runner)).length;
  return {
    history: [...state.history, round],
    spent: { ...spent, steps: spent.steps + 1, tool_calls },
    checkFailures: calls.reduce((count, { call }) => afterCheck(state, count, call), state.checkFailures),
    pause: state.pause === "request" ? "calls" : state.pause,
    turn: {
      ...turn,
      request: null,
      step: newStep,
      steps: turn.steps + 1,
      moves: 0,
      hasReadCards: undefined,
      calls,
      owed,
      announced: false,
      ending: owed ? null : stopFor[ending],
    },
  };
}

/** A call that runs outside is checked with the reply, as there is no later moment at which to hold it back. */
function afterCheck(state: ThreadState, failures: number, { rule, runner, name, permission }: ToolCall): number {
  if (rule === "check") return failures + 1;
  // Of the rules that deny, only the limits come after the check.
  const hasPassed =
    isRunOutside(runner) && toolNamed(state, name)?.rules.check && (permission !== "deny" || rule === "limit");
  return hasPassed && failures < limits.checkFailuresMax ? 0 : failures;
}

export function summaryDrafted(state: ThreadState, fact: FactOf<"model.summarised">): Partial<ThreadState> {
  const { turn } = state;
  const { summarises } = answered(state, fact);
  assert(summarises, "a summary answers a request for one");
  // What a person has let through was the summary's prompt, and not the next.
  const step = { ...turn.step, retries: 0, withheld: undefined, drafted: { ...summarises, text: fact.text } };
  return { spent: charged(state.spent, fact), turn: { ...turn, request: null, step } };
}

export function failed(state: ThreadState, { error, ...fact }: FactOf<"model.failed">): Partial<ThreadState> {
  const request = answered(state, fact);
  const turn = { ...state.turn, request: null };
  const { step } = turn;
  const spent = charged(state.spent, fact);
  // A request that died with its server says nothing about the provider, so it uses up no attempt.
  if (error.kind === "lost") return { spent, turn };
  if (error.kind === "withheld") return { spent, turn: { ...turn, step: { ...step, withheld: true } } };
  const isOverflow = error.kind === "context_overflow";
  const failures = [...step.failures, { request, error }];
  return {
    spent,
    endpoints: isOverflow ? learn(state, request, { overflowAt: request.estimate }) : state.endpoints,
    turn: { ...turn, step: { ...step, failures, failed: true, overflows: step.overflows + Number(isOverflow) } },
  };
}

function learn({ endpoints }: ThreadState, { endpoint }: OpenRequest, lesson: EndpointLessons) {
  return { ...endpoints, [endpoint]: { ...endpoints[endpoint], ...lesson } };
}

// In smaller prompts the provider's fixed overhead outweighs the text. No server's window is smaller, either.
const telltaleTokensMin = 1000;

/** A count above our estimate is believed. One far below it means that the server cut the prompt and said nothing. */
function lessonOf({ estimate }: OpenRequest, { tokens, estimated }: Charge, before?: EndpointLessons): EndpointLessons {
  const counted = promptTokens(tokens);
  if (estimated || Math.min(counted, estimate) < telltaleTokensMin) return {};
  if (counted * 4 < estimate) return { doubt: before?.doubt ?? { sent: estimate, counted, reported: false } };
  return { scale: Math.min(Math.max(counted / estimate, 1), 4) };
}
