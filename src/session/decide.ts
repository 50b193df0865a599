import { errorResult } from "../protocol/content.ts";
import type { Fact, InboxItem, ModelError, Stop, ToolCall } from "../protocol/entries.ts";
import { noTokens } from "../protocol/session.ts";
import { type Action, record, type Situation, take } from "./actions.ts";
import { afterFailure } from "./failure.ts";
import { awaitsClient, type OpenCall, type OpenRequest, type SessionState, usageOf } from "./state.ts";
import { changesNothing } from "./toolset.ts";

/** The ReAct harness: what is due now. An empty answer means that the session is waiting. */
export function decide(state: SessionState, situation: Situation): Action[] {
  const { turn } = state;
  const { inbox } = situation;
  if (state.status === "terminated") return [];

  const ahead = beforeInterrupt(inbox);
  const immediate = ahead.filter((item, index) => isImmediate(item, index));
  if (immediate.length > 0) return immediate.map(take);

  if (turn.ending?.reason === "interrupted") return windDown(state, turn.ending);
  // All that remains ahead of an interrupt is messages. With no turn under way they open one, which it then ends.
  const noTurnYet = state.status === "idle" && !turn.owed;
  if (noTurnYet && ahead.length > 0) return [record({ type: "thread.started" }), ...ahead.map(take)];
  const interrupt = inbox[ahead.length];
  if (interrupt) return [take(interrupt)];

  switch (state.status) {
    case "idle":
      if (noTurnYet) return [];
      if (!turn.calls.some(awaitsClient)) return [record({ type: "thread.started" })];
      return turn.announced ? [] : [askClient(state)];
    case "rescheduling":
      return situation.now < state.resumeAt ? [] : [record({ type: "thread.started" })];
    case "running":
      return advance(state, situation);
  }
}

/** What a brain records first when it finds that the previous one died in mid-turn. */
export function recover({ status, turn }: SessionState, now: number): Fact[] {
  if (status !== "running") return [];
  const lost: ModelError = { kind: "lost", message: "The server stopped during this request." };
  return [{ type: "thread.rescheduled", until: now }, ...(turn.request ? [abandon(turn.request, lost)] : [])];
}

function beforeInterrupt(inbox: readonly InboxItem[]): readonly InboxItem[] {
  const index = inbox.findIndex((item) => item.change.type === "user.interrupt");
  return index < 0 ? inbox : inbox.slice(0, index);
}

/** Only messages wait for their moment. A system message keeps its place behind the message that it follows. */
function isImmediate({ change }: InboxItem, index: number): boolean {
  return change.type === "system.message" ? index === 0 : change.type !== "user.message";
}

function advance(state: SessionState, situation: Situation): Action[] {
  const { turn } = state;
  if (turn.request) return [{ type: "request", request: turn.request }];
  if (turn.failure) {
    const next = afterFailure(state, turn.failure, situation);
    return [next.type === "give_up" ? stop(state, { reason: "failed", error: next.error }) : record(next)];
  }
  if (turn.calls.length > 0) {
    const due = turn.calls.flatMap((open, index) => dueFor(open, turn.calls.slice(0, index)));
    return due.length > 0 ? due : [askClient(state)];
  }
  if (situation.inbox.length > 0) return situation.inbox.map(take);
  if (!turn.owed) return [stop(state, turn.ending ?? { reason: "end_turn" })];

  const { stepsPerTurn } = situation.limits;
  if (turn.steps < stepsPerTurn) return [{ type: "intend_request" }];
  const message = `The turn reached its limit of ${stepsPerTurn} steps. Send a message to go on.`;
  return [stop(state, { reason: "failed", error: { kind: "step_limit", message } })];
}

/** Calls take effect in the order written. Only those that change nothing may run side by side. */
function dueFor(open: OpenCall, earlier: readonly OpenCall[]): Action[] {
  const { call } = open;
  if (open.stage === "denied") return [fail(call, open.reason)];
  if (open.stage === "started") return [{ type: "call", call, journal: open.journal }];
  const blocks = (other: OpenCall) =>
    other.call.runner === "drover" && !(changesNothing(other.call) && changesNothing(call));
  return open.stage === "ready" && !earlier.some(blocks) ? [{ type: "intend_call", call }] : [];
}

function windDown(state: SessionState, ending: Stop): Action[] {
  const { request, calls } = state.turn;
  if (request) return [record(abandon(request, { kind: "interrupted", message: "The user interrupted the request." }))];
  if (calls.length === 0) return [stop(state, ending)];
  return calls.map((open) => {
    if (open.stage === "started") return { type: "cancel", call: open.call, journal: open.journal };
    return fail(
      open.call,
      open.stage === "denied" ? open.reason : "The user interrupted this call before it finished.",
    );
  });
}

function abandon(request: OpenRequest, error: ModelError): Fact {
  return { type: "model.failed", request_id: request.id, error, tokens: noTokens };
}

function fail({ id, runner }: ToolCall, reason: string): Action {
  return record({ type: "tool.finished", call_id: id, runner, result: errorResult(reason) });
}

function askClient(state: SessionState): Action {
  const call_ids = state.turn.calls.filter(awaitsClient).map((open) => open.call.id);
  return stop(state, { reason: "requires_action", call_ids });
}

function stop(state: SessionState, reason: Stop): Action {
  return record({ type: "thread.stopped", stop: reason, usage: usageOf(state) });
}
