import type { ToolResult } from "../protocol/content.ts";
import type { FactOf, ToolCall } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { OpenCall, SessionState, Turn } from "./state.ts";

/** The part of `evolve` that takes a call from the model's reply to its result. */

export const interruptedReason = "The user interrupted this call before it finished.";

export function opened(call: ToolCall): OpenCall {
  if (call.permission === "deny") return { call, stage: "denied", reason: call.refusal ?? "The call was denied." };
  return call.permission === "ask" ? { call, stage: "needs_confirmation" } : allowed(call);
}

function allowed(call: ToolCall): OpenCall {
  return { call, stage: call.runner === "client" ? "needs_result" : "ready" };
}

export function confirmed(call: ToolCall, { result, deny_message }: FactOf<"user.tool_confirmation">): OpenCall {
  if (result === "allow") return allowed(call);
  return { call, stage: "denied", reason: `The user denied this call${deny_message ? `: ${deny_message}` : "."}` };
}

export function withCall(turn: Turn, callId: string, next: (call: ToolCall) => OpenCall): Turn {
  const calls = turn.calls.map((open) => (open.call.id === callId ? next(open.call) : open));
  return { ...turn, calls, announced: false };
}

export function closeCall(
  { seq, turn, history }: SessionState,
  callId: string,
  result: ToolResult,
): Partial<SessionState> {
  // A fork's note may stand after the round whose calls it closes.
  const index = history.findLastIndex((item) => item.type !== "note");
  const last = history[index];
  const calls = turn.calls.filter((open) => open.call.id !== callId);
  if (last?.type !== "round" || calls.length === turn.calls.length) return {};
  const round = { ...last, end: seq, results: { ...last.results, [callId]: { ...result, seq } } };
  const recent = calls.length > 0 ? turn.recent : [...turn.recent, round].slice(-limits.loopStopRounds);
  return { history: history.with(index, round), turn: { ...turn, calls, recent, announced: false } };
}
