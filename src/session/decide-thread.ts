import type { Fact, InboxItem } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { ModelError } from "../protocol/model-request.ts";
import { noTokens } from "../protocol/session.ts";
import type { Stop } from "../protocol/stop.ts";
import { type Action, record, type Situation, take } from "./actions.ts";
import { adopt } from "./context/summary.ts";
import { cardsDue } from "./delegation/cards.ts";
import { relayMove } from "./delegation/relay.ts";
import { directMove } from "./direct.ts";
import { afterFailure } from "./failure.ts";
import { replanning } from "./guarded/decide.ts";
import { pruning, reAct } from "./harness.ts";
import { loopLength } from "./loops.ts";
import { hasAideAtWork, type Intervention } from "./modes/aides.ts";
import { awaitGrader, beginGrading } from "./modes/grading.ts";
import { awaitPlanner, beginPlanning, holdToWorkPlan } from "./modes/planning.ts";
import { veiled } from "./modes/unseen.ts";
import { openWorkPlan } from "./modes/work-plan.ts";
import { callsDue, expiries, fail, interrupt, isStart, nextStartOf } from "./schedule.ts";
import type { ThreadState } from "./state.ts";
import { asking, giveUp, holdOn, stop, suspensionDue } from "./stops.ts";
import { answerMove } from "./threads/answer.ts";
import { hasTurn } from "./threads/tree.ts";
import { toolNamed } from "./tools/offered.ts";
import { isRemote } from "./tools/tool.ts";
import { awaitsClient, keepsTurn, type OpenRequest } from "./turn.ts";
import { driveRun } from "./workflows/decide.ts";
import { runEnd, runsPlans } from "./workflows/run.ts";

/** What is due on one thread. Its inbox holds only what has to wait for its moment. */
export function decideThread(state: ThreadState, situation: Situation): Action[] {
  const actions = drive(state, situation);
  if (actions.some(isWaiting) && hasAideAtWork(state, situation.now)) return [];
  // A turn whose prompt cannot fit ends where its request would have been written, so there is no warning of that.
  const isOver = !hasTurn(state) || actions.some(endsTurn);
  return state.turn.grants.length > 0 && isOver ? [{ type: "withdraw" }] : actions;
}

function endsTurn(action: Action): boolean {
  return action.type === "record" && action.fact.type === "thread.stopped" && !keepsTurn(action.fact.stop);
}

const start = record({ type: "thread.started" });

/** What comes first under any harness: interrupts and deadlines. */
function drive(state: ThreadState, situation: Situation): Action[] {
  const { turn } = state;
  const { inbox } = situation;
  if (turn.ending && (turn.run || turn.ending.reason === "interrupted")) return windDown(state, turn.ending);
  const expired = expiries(state, situation.now);
  if (expired.length > 0) return expired;
  // All that remains ahead of an interrupt is messages. With no turn under way they open one, which it then ends.
  const ahead = beforeInterrupt(inbox);
  // A run takes one message, and leaves the rest for the runs after it.
  if (!hasTurn(state) && ahead.length > 0)
    return [start, ...ahead.slice(0, runsPlans(state) ? 1 : undefined).map(take)];
  const interruption = inbox[ahead.length];
  if (interruption) return [take(interruption)];
  if (runsPlans(state) && hasTurn(state)) return driveRun(state, situation);

  switch (state.status) {
    case "idle":
      if (turn.owed) return resume(state, situation);
      return !state.isDismissed && state.mailbox.some(({ wakes }) => wakes) ? [start] : [];
    case "rescheduling":
      return situation.now < state.resumeAt ? [] : [start];
    case "running":
      return advance(state, situation);
    case "terminated":
      return [];
  }
}

/** The next entries of a fork whose turn is still to be closed. None of its calls has started, so it needs no effect. */
export function closing(state: ThreadState): Fact[] {
  const actions = state.turn.ending ? windDown(state, state.turn.ending) : [];
  return actions.flatMap((action) => (action.type === "record" ? veiled(state, action.fact) : []));
}

/** What a brain records first when it finds that the previous one died in mid-turn. Its tools may be `redefined` since. */
export function recover(state: ThreadState, now: number, redefined = state): Fact[] {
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

/** A turn that has stopped goes on once nothing holds it, and otherwise says anew what does. */
function resume(state: ThreadState, situation: Situation): Action[] {
  const { turn, lastStop } = state;
  if (lastStop?.reason === "waiting") return advance(state, situation).some(isWaiting) ? [] : [start];
  if (turn.calls.some(awaitsClient)) return turn.announced ? [] : [stop(state, asking(state))];
  // A command that is running must hear the answer, whatever holds the calls after it.
  if (turn.calls.some((open) => open.stage === "held" || open.stage === "started")) return [start];
  const hold = holdOn(state, turn.calls.some((open) => open.stage === "ready") ? "call" : "request");
  if (!hold) return [start];
  const denied = turn.calls.flatMap((open) => (open.stage === "denied" ? [fail(open.call, open.reason)] : []));
  if (denied.length > 0) return denied;
  return hold.reason === lastStop?.reason && turn.announced ? [] : [stop(state, hold)];
}

function isWaiting(action: Action): boolean {
  return action.type === "record" && action.fact.type === "thread.stopped" && action.fact.stop.reason === "waiting";
}

function advance(state: ThreadState, situation: Situation): Action[] {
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
  const suspension = suspensionDue(state);
  if (suspension) return [suspension];
  if (turn.calls.length > 0) return runCalls(state, situation);
  const awaited = awaitGrader(state, situation.now) ?? awaitPlanner(state);
  if (awaited) return intervening(state, awaited);
  if (situation.inbox.length > 0) return situation.inbox.map(take);
  // A reply that ends the turn is a report, which further mail must not displace. That mail opens the next turn.
  const owesReport = state.spec && turn.ending && !openWorkPlan(state);
  if (state.mailbox.length > 0 && !owesReport) return [record({ type: "thread.mail_read" })];
  return [nextMove(state, situation)].flat();
}

function intervening(state: ThreadState, intervention: Intervention): Action[] {
  return Array.isArray(intervention) ? intervention.map(record) : [stop(state, intervention)];
}

/** The one point at which a harness has a say. */
function nextMove(state: ThreadState, situation: Situation): Action | Action[] {
  const { turn, history } = state;
  const { harness, remote } = state.settings.agent.drover;
  const pruned = (harness || remote || state.settings.is_direct) && pruning(state);
  if (pruned) return record(pruned);
  const move =
    directMove(state) ??
    answerMove(state) ??
    (remote ? relayMove(state) : harness ? situation.choose(state) : reAct(state));
  if (move.type === "fail") return giveUp(state, move.error);
  if (move.type === "end")
    return intervening(state, holdToWorkPlan(state) ?? beginGrading(state) ?? turn.ending ?? { reason: "end_turn" });
  if (move.type === "request") return beforeStep(state, situation) ?? towardsRequest(state);
  if (turn.moves >= limits.harnessMovesMax) {
    const message = `The harness ${harness} made ${turn.moves} moves in a row with no request and no call.`;
    return giveUp(state, { kind: "harness", message });
  }
  const before = move.type === "reply" ? beforeStep(state, situation) : undefined;
  return before ?? { type: "move", move, at: `${history.at(-1)?.end} ${turn.moves}` };
}

function towardsRequest(state: ThreadState): Action[] {
  const { recall } = state.turn;
  if (recall) return [{ type: "recall", query: recall }];
  const planning = beginPlanning(state);
  return planning ? intervening(state, planning) : [{ type: "intend_request" }];
}

/** What ends or holds the turn in place of its next step, or must come before it. */
function beforeStep(state: ThreadState, { limits: { stepsPerTurn } }: Situation): Action | undefined {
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
  if (listing) return { type: "list_tools" };
  return cardsDue(state).length > 0 ? { type: "read_cards" } : undefined;
}

function runCalls(state: ThreadState, situation: Situation): Action[] {
  const { calls } = state.turn;
  const hold = holdOn(state, "call");
  const allowed = callsDue(state, situation).filter((action) => !(hold && isStart(action)));
  if (allowed.length > 0) return allowed;
  // A hold keeps calls from starting. One that is parked has started, and is seen to its end.
  const until = nextStartOf({ calls: calls.filter(({ stage }) => !hold || stage === "started") }, situation.now);
  if (until < Infinity) return [record({ type: "thread.rescheduled", until })];
  if (calls.some(awaitsClient)) return [stop(state, asking(state))];
  const isWaitingOnThreads = calls.some(({ stage }) => stage === "started");
  return [stop(state, hold && !isWaitingOnThreads ? hold : { reason: "waiting" })];
}

function windDown(state: ThreadState, ending: Stop): Action[] {
  const { request, calls, run } = state.turn;
  if (run && !run.ending) return runEnd(run, { type: "stopped" }).map(record);
  if (request) return [record(abandon(request, { kind: "interrupted", message: "The user interrupted the request." }))];
  if (calls.length === 0) return replanning(state) ?? [stop(state, ending)];
  return calls.map(interrupt);
}

function abandon(request: OpenRequest, error: ModelError): Fact {
  return { type: "model.failed", request_id: request.id, error, tokens: noTokens, cost: 0 };
}
