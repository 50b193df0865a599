import type { ToolResult } from "../protocol/content.ts";
import type { FactOf } from "../protocol/entries.ts";
import { answeredId, type SentResult } from "../protocol/inputs.ts";
import { limits } from "../protocol/limits.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Mark } from "../protocol/trust.ts";
import { exposed, fenceOf, marksOfMessage, marksOfTool } from "./exposure.ts";
import type { ThreadState } from "./state.ts";
import { toolNamed } from "./tools/offered.ts";
import { isRunOutside } from "./tools/tool.ts";
import { awaitedId, type OpenCall, type Turn } from "./turn.ts";
import { settled } from "./workflows/evolve.ts";
import { waitOf } from "./workflows/tools.ts";

/** The part of `evolve` that takes a call from the model's reply to its result. */

export const interruptedReason = "The user interrupted this call before it finished.";
export const expiredReason = "The call was not run: nobody approved it in time.";

export function opened(state: ThreadState, call: ToolCall): OpenCall {
  if (call.permission === "deny") return { call, stage: "denied", reason: `The call was not run: ${call.reason}.` };
  return call.permission === "ask"
    ? { call, stage: "needs_confirmation", expiresAt: approvalEnd(state, call) }
    : allowed(state, call);
}

function approvalEnd(state: ThreadState, { name }: ToolCall): number | undefined {
  const seconds = toolNamed(state, name)?.rules.approval_seconds;
  return seconds && state.at + seconds * 1000;
}

function allowed(state: ThreadState, call: ToolCall): OpenCall {
  const waitMs = waitOf(call);
  const until = waitMs === undefined ? undefined : state.at + waitMs;
  if (!isRunOutside(call.runner)) return { call, stage: "ready", ...(until && { notBefore: until }) };
  const timeoutMs = toolNamed(state, call.name)?.rules.timeout_ms;
  return { call, stage: "needs_result", expiresAt: until ?? (timeoutMs && state.at + timeoutMs) };
}

export function confirmed(state: ThreadState, fact: FactOf<"user.tool_confirmation">): Turn {
  const asked = state.turn.calls.find((open) => awaitedId(open) === fact.tool_use_id);
  return withCall(state.turn, asked?.call.id, (open) => {
    // No brain may have been there to close it when its time ran out.
    const isLate = state.at > (open.expiresAt ?? Infinity);
    const { call } = open;
    if (open.stage === "held") return { ...open, expiresAt: undefined, allowed: fact.result === "allow" && !isLate };
    if (isLate) return { call, stage: "denied", reason: expiredReason };
    if (fact.result === "allow") return allowed(state, call);
    return {
      call,
      stage: "denied",
      reason: `The user denied this call${fact.deny_message ? `: ${fact.deny_message}` : "."}`,
    };
  });
}

export function started(state: ThreadState, { call_id, journal }: FactOf<"tool.started">): Partial<ThreadState> {
  const name = state.turn.calls.find(({ call }) => call.id === call_id)?.call.name ?? "";
  return {
    spent: { ...state.spent, tool_calls: state.spent.tool_calls + 1 },
    checkFailures: state.checkFailures > 0 && toolNamed(state, name)?.rules.check ? 0 : state.checkFailures,
    turn: withCall(state.turn, call_id, ({ call, attempts = 0 }) => ({
      call,
      stage: "started",
      journal,
      attempts: attempts + 1,
    })),
  };
}

/** One that only waited for a hand has not run, so it counts when it starts again. */
export function deferred({ turn, spent }: ThreadState, fact: FactOf<"tool.deferred">): Partial<ThreadState> {
  const { call_id, until, cause } = fact;
  return {
    turn: withCall(turn, call_id, ({ call, attempts }) => ({ call, attempts, stage: "ready", notBefore: until })),
    ...(cause === "placement" && { spent: { ...spent, tool_calls: spent.tool_calls - 1 } }),
  };
}

export function held(state: ThreadState, holdId: string, { call_id, write }: FactOf<"tool.held">): Turn {
  return withCall(state.turn, call_id, (open) =>
    open.stage === "started"
      ? { ...open, stage: "held", holdId, write, expiresAt: approvalEnd(state, open.call) }
      : open,
  );
}

/** A denial stands for the rest of the turn. An approval ends with its call, as the next could send another body. */
export function released({ turn }: ThreadState, { call_id, allowed }: FactOf<"tool.released">): Turn {
  const open = turn.calls.find(({ call }) => call.id === call_id);
  if (open?.stage !== "held") return turn;
  const { call, journal, attempts, write } = open;
  return {
    ...withCall(turn, call_id, () => ({ call, stage: "started", journal, attempts })),
    grants: [...turn.grants, { type: "write", write, allowed, call_id }],
  };
}

function withCall(turn: Turn, callId: string | undefined, next: (open: OpenCall) => OpenCall): Turn {
  const calls = turn.calls.map((open) => (open.call.id === callId ? next(open) : open));
  return { ...turn, calls, announced: false };
}

export function answered(state: ThreadState, entryId: string, fact: SentResult): Partial<ThreadState> {
  const id = answeredId(fact);
  const call = state.turn.calls.find((open) => open.call.id === id)?.call;
  const result = { content: fact.content ?? [], is_error: !!fact.is_error };
  const marks = call?.is_question ? marksOfMessage(state, result.content) : call && marksOfTool(state, call);
  return closeCall(state, id, result, { entryId, marks });
}

export function closeCall(
  state: ThreadState,
  callId: string,
  result: ToolResult,
  { entryId = "", marks }: { entryId?: string; marks?: readonly Mark[] } = {},
): Partial<ThreadState> {
  const { seq, turn, history } = state;
  const closed = turn.calls.find((open) => open.call.id === callId);
  if (!closed) return {};
  const { name, effects } = closed.call;
  const isPrivate = !result.is_error && effects?.includes("reads_private");
  const exposure = exposed(state.exposure, marks, isPrivate ? [name] : undefined);
  if (turn.run) return { turn: settled(state, closed, result, marks), exposure };
  // A fork's note may stand after the round whose calls it closes.
  const index = history.findLastIndex((item) => item.type !== "note");
  const last = history[index];
  if (last?.type !== "round") return {};
  const calls = turn.calls.filter((open) => open !== closed);
  const round = {
    ...last,
    end: seq,
    results: { ...last.results, [callId]: { ...result, seq, ...fenceOf(entryId, marks) } },
  };
  const recent = calls.length > 0 ? turn.recent : [...turn.recent, round].slice(-limits.loopStopRounds);
  return { history: history.with(index, round), turn: { ...turn, calls, recent, announced: false }, exposure };
}
