import assert from "node:assert";
import type { ToolResult } from "../protocol/content.ts";
import type { Entry, FactOf, Stop, ToolCall } from "../protocol/entries.ts";
import { noTokens, type Tokens } from "../protocol/session.ts";
import { noTurn, type OpenCall, type Round, type SessionState, type Turn } from "./state.ts";

export function initialState({ fact, seq, at, thread }: Entry): SessionState {
  assert(fact.type === "session.created", "a log begins with session.created");
  return {
    seq,
    at,
    thread,
    settings: fact.settings,
    status: "idle",
    resumeAt: 0,
    turn: noTurn,
    history: [],
    systemNotes: [],
    droppedThrough: { media: 0, reasoning: 0 },
    tokens: noTokens,
    activeMs: 0,
  };
}

export function fold([first, ...rest]: readonly Entry[]): SessionState {
  assert(first, "a log is never empty");
  return rest.reduce(evolve, initialState(first));
}

/** The state after one more entry. Replay and live running are this same code. */
export function evolve(state: SessionState, entry: Entry): SessionState {
  assert(entry.seq === state.seq + 1, "the log has a gap");
  // The time before a recovery is time that the server was down.
  const wasDown = entry.fact.type === "thread.rescheduled" && !entry.fact.error;
  const activeMs = state.activeMs + (state.status === "running" && !wasDown ? entry.at - state.at : 0);
  return { ...state, seq: entry.seq, at: entry.at, activeMs, ...effectOf(state, entry) };
}

function effectOf(state: SessionState, { fact, id, seq }: Entry): Partial<SessionState> {
  const { turn } = state;
  switch (fact.type) {
    case "session.created":
      return assert.fail("a session is created once");
    case "session.updated":
      return { settings: { ...state.settings, ...fact.settings } };
    case "session.archived":
      return { status: "terminated", turn: noTurn };

    case "thread.started":
      return { status: "running" };
    case "thread.rescheduled":
      return { status: "rescheduling", resumeAt: fact.until, turn: { ...turn, failure: null } };
    case "thread.stopped":
      return { status: "idle", turn: fact.stop.reason === "requires_action" ? { ...turn, announced: true } : noTurn };

    case "user.message":
      return {
        history: [...state.history, { type: "message", seq, content: fact.content }],
        turn: { ...turn, owed: true, steps: 0, ending: null },
      };
    case "system.message":
      return { systemNotes: [...state.systemNotes, ...fact.content.map((block) => block.text)] };
    case "user.interrupt":
      if (state.status === "idle" && !turn.owed) return {};
      return { turn: { ...turn, ending: { reason: "interrupted" } } };
    case "user.tool_confirmation":
      return { turn: withCall(turn, fact.tool_use_id, (call) => confirmed(call, fact)) };
    case "user.custom_tool_result":
      return closeCall(state, fact.custom_tool_use_id, { content: fact.content ?? [], is_error: !!fact.is_error });

    case "model.requested":
      return { turn: { ...turn, request: { id, endpoint: fact.endpoint } } };
    case "model.replied":
      return replied(state, fact, seq);
    case "model.failed": {
      // A request that died with its server says nothing about the provider, so it uses up no attempt.
      const counts = fact.error.kind !== "lost";
      return {
        tokens: add(state.tokens, fact.tokens),
        turn: { ...turn, request: null, failure: counts ? fact.error : null, attempts: turn.attempts + Number(counts) },
      };
    }
    case "context.repaired":
      return { droppedThrough: { ...state.droppedThrough, [fact.dropped]: seq }, turn: { ...turn, failure: null } };

    case "tool.started":
      return { turn: withCall(turn, fact.call_id, (call) => ({ call, stage: "started", journal: fact.journal })) };
    case "tool.finished":
      return closeCall(state, fact.call_id, fact.result);
  }
}

const stopFor: Record<FactOf<"model.replied">["ending"], Stop> = {
  complete: { reason: "end_turn" },
  cut: { reason: "output_limit" },
  refused: { reason: "refusal" },
};

function replied(state: SessionState, fact: FactOf<"model.replied">, seq: number): Partial<SessionState> {
  const { request, steps } = state.turn;
  assert(request?.id === fact.request_id, "a reply answers the open request");
  const calls = fact.parts.filter((part) => part.type === "tool_call").map(opened);
  const round: Round = { type: "round", seq, endpoint: request.endpoint, parts: fact.parts, results: {} };
  const owed = calls.length > 0;
  return {
    history: [...state.history, round],
    tokens: add(state.tokens, fact.tokens),
    turn: { ...noTurn, steps: steps + 1, calls, owed, ending: owed ? null : stopFor[fact.ending] },
  };
}

function opened(call: ToolCall): OpenCall {
  if (call.permission === "deny") return { call, stage: "denied", reason: call.refusal ?? "The call was denied." };
  return call.permission === "ask" ? { call, stage: "needs_confirmation" } : allowed(call);
}

function allowed(call: ToolCall): OpenCall {
  return { call, stage: call.runner === "client" ? "needs_result" : "ready" };
}

function confirmed(call: ToolCall, { result, deny_message }: FactOf<"user.tool_confirmation">): OpenCall {
  if (result === "allow") return allowed(call);
  return { call, stage: "denied", reason: `The user denied this call${deny_message ? `: ${deny_message}` : "."}` };
}

function withCall(turn: Turn, callId: string, next: (call: ToolCall) => OpenCall): Turn {
  const calls = turn.calls.map((open) => (open.call.id === callId ? next(open.call) : open));
  return { ...turn, calls, announced: false };
}

function closeCall({ turn, history }: SessionState, callId: string, result: ToolResult): Partial<SessionState> {
  const round = history.at(-1);
  const calls = turn.calls.filter((open) => open.call.id !== callId);
  if (round?.type !== "round" || calls.length === turn.calls.length) return {};
  return {
    history: history.with(-1, { ...round, results: { ...round.results, [callId]: result } }),
    turn: { ...turn, calls, announced: false },
  };
}

function add(a: Tokens, b: Tokens): Tokens {
  return {
    input_tokens: a.input_tokens + b.input_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    cache_read_input_tokens: a.cache_read_input_tokens + b.cache_read_input_tokens,
    cache_creation_input_tokens: a.cache_creation_input_tokens + b.cache_creation_input_tokens,
  };
}
