import type { Fact, Hold, InboxItem, ModelError, Stop, TurnError } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import { noTokens } from "../protocol/session.ts";
import { type Action, record, type Situation, take } from "./actions.ts";
import { limitReached, usageOf } from "./budget.ts";
import { checkpointsDue } from "./checkpoints.ts";
import { adopt } from "./context/summary.ts";
import { afterFailure } from "./failure.ts";
import { pruning, reAct } from "./harness.ts";
import { loopLength } from "./loops.ts";
import { dueFor, expiries, fail, interrupt } from "./schedule.ts";
import { awaitedId, awaitsClient, keepsTurn, type OpenRequest, type SessionState } from "./state.ts";
import { toolNamed } from "./tools/offered.ts";
import { isRemote } from "./tools/tool.ts";

/** What is due now. An empty answer means that the session is waiting. */
export function decide(state: SessionState, situation: Situation): Action[] {
  if (state.status === "terminated") return [];
  const actions = drive(state, situation);
  // A turn whose prompt cannot fit ends where its request would have been written, so there is no warning of that.
  const isOver = state.status === "idle" && !state.turn.owed;
  if (state.turn.grants.length > 0 && (isOver || actions.some(endsTurn))) return [{ type: "withdraw" }];
  const waits = actions.some(needsFilesStored);
  const storing = checkpointsDue(state, { atOnce: waits || state.status !== "running" });
  return waits && storing.length > 0 ? storing : [...actions, ...storing];
}

function endsTurn(action: Action): boolean {
  if (action.type === "take") return action.item.change.type === "session.archived";
  return action.type === "record" && action.fact.type === "thread.stopped" && !keepsTurn(action.fact.stop);
}

/** A session that says it is idle, or ends, has stored its files. Only an interrupt does not wait for that. */
function needsFilesStored(action: Action): boolean {
  if (action.type === "take") return action.item.change.type === "session.archived";
  return action.type === "record" && action.fact.type === "thread.stopped" && action.fact.stop.reason !== "interrupted";
}

/** What comes first under any harness: interrupts, answers and deadlines. */
function drive(state: SessionState, situation: Situation): Action[] {
  const { turn } = state;
  const { inbox } = situation;
  const ahead = beforeInterrupt(inbox);
  const immediate = ahead.filter((item, index) => isImmediate(state, item, index));
  if (immediate.length > 0) return immediate.map(take);

  if (turn.ending?.reason === "interrupted") return windDown(state, turn.ending);
  const expired = expiries(state, situation.now);
  if (expired.length > 0) return expired;
  // All that remains ahead of an interrupt is messages. With no turn under way they open one, which it then ends.
  const noTurnYet = state.status === "idle" && !turn.owed;
  if (noTurnYet && ahead.length > 0) return [record({ type: "thread.started" }), ...ahead.map(take)];
  const interruption = inbox[ahead.length];
  if (interruption) return [take(interruption)];

  switch (state.status) {
    case "idle":
      return noTurnYet ? [] : resume(state);
    case "rescheduling":
      return situation.now < state.resumeAt ? [] : [record({ type: "thread.started" })];
    case "running":
      return advance(state, situation);
    case "terminated":
      return [];
  }
}

/** The next entries of a fork whose turn is still to be closed. None of its calls has started, so it needs no effect. */
export function closing(state: SessionState): Fact[] {
  const actions = state.turn.ending ? windDown(state, state.turn.ending) : [];
  return actions.flatMap((action) => (action.type === "record" ? action.fact : []));
}

/** What a brain records first when it finds that the previous one died in mid-turn. Its tools may be `redefined` since. */
export function recover(state: SessionState, now: number, redefined = state): Fact[] {
  const { status, turn } = state;
  if (status !== "running") return [];
  const lost: ModelError = { kind: "lost", message: "The server stopped during this request." };
  const isIdempotent = (name: string) => [state, redefined].every((each) => toolNamed(each, name)?.rules.idempotent);
  // A repeat is a new attempt, so it goes back before the check and the limits.
  const repeats = turn.calls
    .filter(({ stage, call }) => stage === "started" && isRemote(call.runner) && isIdempotent(call.name))
    .map(({ call }): Fact => ({ type: "tool.deferred", call_id: call.id, until: now, cause: "retry" }));
  return [
    { type: "thread.rescheduled", until: now },
    ...(turn.request ? [abandon(turn.request, lost)] : []),
    ...repeats,
  ];
}

function beforeInterrupt(inbox: readonly InboxItem[]): readonly InboxItem[] {
  const index = inbox.findIndex((item) => item.change.type === "user.interrupt");
  return index < 0 ? inbox : inbox.slice(0, index);
}

/** Only messages wait for their moment. A system message keeps its place behind the message that it follows. */
function isImmediate({ status, turn }: SessionState, { change }: InboxItem, index: number): boolean {
  // A session that is terminated in mid-turn is interrupted first.
  if (change.type === "session.archived") return status === "idle" && !turn.ending;
  return change.type === "system.message" ? index === 0 : change.type !== "user.message";
}

/** What keeps the next request or call from starting. */
function holdOn(state: SessionState, next: "request" | "call"): Hold | undefined {
  const isPaused = state.pause !== null && state.pause !== (next === "call" ? "calls" : "request");
  return (
    limitReached(state.spent, state.settings, next) ??
    (isPaused ? { reason: "paused", suspension: state.suspension ?? undefined } : undefined)
  );
}

/** A turn that has stopped goes on once nothing holds it, and otherwise says anew what does. */
function resume(state: SessionState): Action[] {
  const { turn, lastStop } = state;
  if (turn.calls.some(awaitsClient)) return turn.announced ? [] : [askClient(state)];
  // A command that is running must hear the answer, whatever holds the calls after it.
  if (turn.calls.some((open) => open.stage === "held" || open.stage === "started"))
    return [record({ type: "thread.started" })];
  const hold = holdOn(state, turn.calls.some((open) => open.stage === "ready") ? "call" : "request");
  if (!hold) return [record({ type: "thread.started" })];
  const denied = turn.calls.flatMap((open) => (open.stage === "denied" ? [fail(open.call, open.reason)] : []));
  if (denied.length > 0) return denied;
  return hold.reason === lastStop?.reason && turn.announced ? [] : [stop(state, hold)];
}

function advance(state: SessionState, situation: Situation): Action[] {
  const { turn } = state;
  const { drafted, failed, failures } = turn.step;
  if (turn.request) return [{ type: "request", request: turn.request }];
  if (drafted) return [record(adopt(state, drafted, drafted.text))];
  const failure = failed && failures.at(-1);
  if (failure) {
    const next = afterFailure(state, failure, situation);
    if (next.type !== "ask_again") return [next.type === "give_up" ? giveUp(state, next.error) : record(next)];
  }
  for (const [endpoint, { doubt }] of Object.entries(state.endpoints)) {
    if (doubt?.reported === false)
      return [record({ type: "context.truncation_suspected", endpoint, sent: doubt.sent, counted: doubt.counted })];
  }
  if (state.checkFailures >= limits.checkFailuresMax) {
    const reason = `${state.checkFailures} calls in a row have failed their check`;
    return [record({ type: "session.suspended", rule: "check", reason })];
  }
  if (turn.calls.length > 0) return runCalls(state, situation.now);
  if (situation.inbox.length > 0) return situation.inbox.map(take);
  return [nextMove(state, situation)];
}

/** The one point at which a harness has a say. */
function nextMove(state: SessionState, situation: Situation): Action {
  const { turn, history } = state;
  const { harness } = state.settings.agent.drover;
  const pruned = harness && pruning(state);
  if (pruned) return record(pruned);
  const move = harness ? situation.choose(state) : reAct(state);
  if (move.type === "fail") return giveUp(state, move.error);
  if (move.type === "end") return stop(state, turn.ending ?? { reason: "end_turn" });
  if (move.type === "request")
    return (
      beforeStep(state, situation) ??
      (turn.recall ? { type: "recall", query: turn.recall } : { type: "intend_request" })
    );
  if (turn.moves >= limits.harnessMovesMax) {
    const message = `The harness ${harness} made ${turn.moves} moves in a row with no request and no call.`;
    return giveUp(state, { kind: "harness", message });
  }
  const before = move.type === "reply" ? beforeStep(state, situation) : undefined;
  return before ?? { type: "move", move, at: `${history.at(-1)?.end} ${turn.moves}` };
}

/** What ends or holds the turn in place of its next step, or must come before it. */
function beforeStep(state: SessionState, { limits: { stepsPerTurn } }: Situation): Action | undefined {
  const { steps, recent, noticed, listing } = state.turn;
  if (steps >= stepsPerTurn) {
    return giveUp(state, {
      kind: "step_limit",
      message: `The turn reached its limit of ${stepsPerTurn} steps. Send a message to go on.`,
    });
  }
  const repeats = loopLength(recent);
  if (repeats >= limits.loopStopRounds) {
    return giveUp(state, {
      kind: "loop",
      message: `The agent repeated the same calls, with the same results, for ${repeats} steps.`,
    });
  }
  if (repeats === limits.loopNoticeRounds && noticed !== recent.at(-1)?.seq) return record({ type: "loop.noticed" });
  const hold = holdOn(state, "request");
  if (hold) return stop(state, hold);
  return listing ? { type: "list_tools" } : undefined;
}

function runCalls(state: SessionState, now: number): Action[] {
  const { calls } = state.turn;
  const due = calls.flatMap((open) => dueFor(state, open, now));
  const hold = holdOn(state, "call");
  // One start at a time, as each counts against the limit on calls.
  const isStart = ({ type }: Action) => type === "intend_call" || type === "admit";
  const next = hold ? undefined : due.find(isStart);
  const allowed = due.filter((action) => !isStart(action) || action === next);
  if (allowed.length > 0) return allowed;
  const waits = calls.flatMap((open) =>
    open.stage === "ready" && now < (open.notBefore ?? 0) ? (open.notBefore ?? []) : [],
  );
  if (waits.length > 0 && !hold) return [record({ type: "thread.rescheduled", until: Math.min(...waits) })];
  return [hold && !calls.some(awaitsClient) ? stop(state, hold) : askClient(state)];
}

function windDown(state: SessionState, ending: Stop): Action[] {
  const { request, calls } = state.turn;
  if (request) return [record(abandon(request, { kind: "interrupted", message: "The user interrupted the request." }))];
  if (calls.length === 0) return [stop(state, ending)];
  return calls.map(interrupt);
}

function abandon(request: OpenRequest, error: ModelError): Fact {
  return { type: "model.failed", request_id: request.id, error, tokens: noTokens, cost: 0 };
}

function askClient(state: SessionState): Action {
  const call_ids = state.turn.calls.filter(awaitsClient).map(awaitedId);
  return stop(state, { reason: "requires_action", call_ids });
}

function giveUp(state: SessionState, error: TurnError): Action {
  return record(givingUp(state, error));
}

export function givingUp(state: SessionState, error: TurnError): Fact {
  return stopping(state, { reason: "failed", error });
}

function stop(state: SessionState, reason: Stop): Action {
  return record(stopping(state, reason));
}

function stopping({ spent, settings }: SessionState, reason: Stop): Fact {
  return { type: "thread.stopped", stop: reason, usage: usageOf(spent), budget: settings.budget };
}
