import assert from "node:assert";
import type { ToolResult } from "../../protocol/content.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { RunEnding } from "../../protocol/workflows.ts";
import type { ThreadState } from "../state.ts";
import { changesNothing } from "../tools/offered.ts";
import { noTurn, type OpenCall, type Turn } from "../turn.ts";
import { located } from "../workflows/plans.ts";
import { requestOf } from "../workflows/request.ts";
import type { Request } from "../workflows/state.ts";
import type { Exchange, Guarding } from "./state.ts";

/** The part of `evolve` that keeps a guarded agent's exchanges. */

export function requestTaken(state: ThreadState): Partial<ThreadState> {
  const { seq, turn, mailbox, settings, exchanges } = state;
  const request = requestOf(state);
  assert(request, "a request is there to be taken");
  const { text, attachments } = request.input;
  const exchange = { number: (exchanges.at(-1)?.number ?? 0) + 1, text, attachments: attachments.length, attempts: [] };
  const guarding = { request, planner: null, deeds: [], wasDeclined: false };
  const listing = settings.agent.mcp_servers.length > 0;
  return {
    history: [],
    mailbox: request.takes_mail ? mailbox.slice(1) : mailbox,
    report: null,
    exchanges: isUntrusted(request) ? exchanges : [...exchanges, exchange].slice(-limits.guardedRequestsKept),
    turn: { ...noTurn, grants: turn.grants, owed: true, since: turn.owed ? turn.since : seq, listing, guarding },
  };
}

/** What a user attaches is marked, but not what they type. Mail is one text, with the marks of all that its sender has read. */
export function isUntrusted({ takes_mail, exposure }: Request): boolean {
  return !!takes_mail && exposure.marks.length > 0;
}

/** A new planner takes the place of the run that has failed, if there was one. */
export function plannerMade(turn: Turn, guarding: Guarding, planner: string): Turn {
  const { run: _, ...rest } = turn;
  return { ...rest, ending: null, guarding: { ...guarding, planner, deeds: [] } };
}

export function callClosed(guarding: Guarding, { call, stage }: OpenCall, result: ToolResult): Guarding {
  if (stage === "denied" || stage === "needs_confirmation")
    return call.permission === "ask" ? { ...guarding, wasDeclined: true } : guarding;
  const deed = `${call.name} at line ${call.site?.line} (${result.is_error ? "failed" : "done"})`;
  return !isDeed(call) || guarding.deeds.includes(deed) ? guarding : { ...guarding, deeds: [...guarding.deeds, deed] };
}

function isDeed(call: ToolCall): boolean {
  return call.runner !== "threads" && !call.is_question && !changesNothing(call);
}

export function attemptEnded({ exchanges, turn }: ThreadState, ending: RunEnding): readonly Exchange[] {
  const { run, guarding } = turn;
  const open = exchanges.at(-1);
  if (!run || run.ending || !guarding || !open) return exchanges;
  const attempt = { source: run.source, failure: safeFailure(ending), deeds: guarding.deeds };
  const result = ending.type === "completed" && { result: { value: ending.value, provenance: ending.provenance } };
  return exchanges.with(-1, { ...open, attempts: [...open.attempts, attempt], ...result });
}

function safeFailure(ending: RunEnding): string | undefined {
  if (ending.type === "completed") return undefined;
  if (ending.type === "stopped") return "It was interrupted.";
  const { failure, error } = ending;
  return failure ? `It failed at ${located({ ...failure, message: failure.safe_message })}` : error.message;
}

/** A planner's task is never compacted, so what made it too long would fail every later turn. */
export function afterOverflow(exchanges: readonly Exchange[]): readonly Exchange[] {
  return exchanges.slice(Math.floor(exchanges.length / 2), -1);
}

export function isRecollection({ name, runner }: ToolCall): boolean {
  return runner === "threads" && name === "earlier_result";
}

/** What a call of `earlier_result` asks for. */
export function earlierResult({ exchanges }: ThreadState, { input }: ToolCall): Exchange["result"] {
  return exchanges.find(({ number }) => number === input.request)?.result;
}
