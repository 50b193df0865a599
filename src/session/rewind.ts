import { errorResult } from "../protocol/content.ts";
import type { Entry, FactOf } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { takesMail } from "../protocol/threads.ts";
import { isSandboxTool, isServerTool } from "../protocol/tools.ts";
import { closeCall, interruptedReason } from "./calls.ts";
import { setFromOutside } from "./checkpoints.ts";
import { attemptEnded } from "./guarded/exchanges.ts";
import { endedOutcomes } from "./modes/outcomes.ts";
import { closedWorkPlan } from "./modes/work-plan.ts";
import { noted, type SessionState, type ThreadState } from "./state.ts";
import { noTurn } from "./turn.ts";

/** Going back: what a rewind and a fork do to the state, and which entries a rewind leaves behind. */

/** The conversation is as it was in `past`. Settings, spend and what is known of endpoints stay as they are. */
export function rewound(state: ThreadState, fact: FactOf<"session.rewound">, past: ThreadState): Partial<ThreadState> {
  const closed = past.turn.calls.reduce(
    (before, { call }) => ({ ...before, ...closeCall(before, call.id, errorResult(interruptedReason)) }),
    past,
  );
  const { history, summary, systemNotes, droppedThrough, pagedThrough, appended } = closed;
  return {
    appended,
    outcomes: endedOutcomes({ ...past, at: state.at }),
    workPlan: closedWorkPlan(past),
    exchanges: attemptEnded(past, { type: "stopped" }),
    summary,
    systemNotes,
    droppedThrough,
    pagedThrough,
    ...withRemaining({ ...state, history }, fact, past.tree),
    settings: { ...state.settings, sandboxes: fact.sandboxes },
    sandboxes: setFromOutside({ ...state, sandboxes: {} }, Object.keys(fact.layers)),
    status: "idle",
    turn: noTurn,
    lastStop: { reason: "interrupted" },
  };
}

/** A turn that was under way then winds down as after an interrupt, so that the fork's events say how it ended. */
export function forked(state: ThreadState, fact: FactOf<"session.forked">): Partial<ThreadState> {
  const { turn } = state;
  const calls = turn.calls.map(({ call }) => ({ call, stage: "denied", reason: interruptedReason }) as const);
  const isOpen = state.status === "running" || state.status === "rescheduling" || turn.owed;
  const ending = turn.owed ? null : turn.ending;
  return {
    ...withRemaining(state, fact, state.tree),
    settings: fact.settings,
    spent: fact.spent,
    // The remote tasks are the origin's.
    delegations: [],
    exposure: fact.exposure,
    sandboxes: setFromOutside({ ...state, sandboxes: {} }, Object.keys(fact.layers)),
    status: isOpen ? "running" : "idle",
    pause: null,
    suspension: null,
    turn: isOpen ? { ...turn, calls, grants: [], ending: ending ?? { reason: "interrupted" } } : noTurn,
  };
}

function withRemaining(
  state: ThreadState,
  { remaining }: { remaining: readonly string[] },
  past: SessionState,
): Pick<ThreadState, "history"> {
  const ended = Object.values(past.threads).flatMap(({ spec }) => (spec && takesMail(spec) ? spec.name : []));
  if (remaining.length + ended.length === 0) return { history: state.history };
  const effects = ["These later effects were not undone:", ...remaining.map((effect) => `- ${effect}`)].join("\n");
  const sentences = [
    "[From the runtime] The conversation and the sandbox's files were taken back to this point.",
    ended.length > 0 && `These threads have ended: ${ended.join(", ")}.`,
    remaining.length > 0 && effects,
  ];
  return noted(state, sentences.filter(Boolean).join(" "));
}

function effectOf(call: ToolCall | undefined): string[] {
  if (!call || call.runner === "threads") return [];
  const { name } = call;
  return isSandboxTool(name) || isServerTool(name) || name === "tool_search" ? [] : [`a call to ${name}`];
}

/** What other threads had under way. The primary thread sees its own such calls closed, and would never hear of these. */
export function unfinishedEffects({ threads }: SessionState): string[] {
  return Object.values(threads)
    .flatMap(({ spec, turn }) => (spec ? turn.calls : []))
    .flatMap(({ call, stage }) => (stage === "started" ? effectOf(call) : []));
}

/** What an entry did outside the sandbox, which no rewind can undo. `calls` collects those that have been met. */
export function outsideEffects({ fact }: Entry, calls: Map<string, ToolCall>): string[] {
  switch (fact.type) {
    case "model.replied":
    case "harness.replied":
      for (const part of fact.parts) if (part.type === "tool_call") calls.set(part.id, part);
      return [];
    case "user.custom_tool_result":
      return [`a call to ${calls.get(fact.custom_tool_use_id)?.name ?? "one of the user's tools"}`];
    case "user.tool_result":
      return ["calls that the worker ran"];
    case "tool.started":
      return effectOf(calls.get(fact.call_id));
    case "tool.finished":
      return [
        ...(fact.egress ?? []).flatMap(({ method, host, failure }) =>
          failure ? [] : `${method === "CONNECT" ? "HTTPS" : method} requests to ${host}`,
        ),
        ...(fact.wrote ?? []).map((path) => `changes to the memory store at ${path}`),
      ];
    default:
      return [];
  }
}

export function summariseEffects(effects: ReadonlySet<string>): string[] {
  const more = effects.size - limits.rewoundEffectsShown;
  return [...[...effects].slice(0, limits.rewoundEffectsShown), ...(more > 0 ? [`${more} more`] : [])];
}

/** Whether a position is still part of the conversation, given all of a log's rewinds in order. */
export function lineOf(rewinds: readonly { seq: number; to: number }[]): (seq: number) => boolean {
  const cuts: { seq: number; to: number }[] = [];
  // A rewind that a later one went back past has no say.
  for (const rewind of rewinds.toReversed()) if (rewind.seq <= (cuts.at(-1)?.to ?? Infinity)) cuts.push(rewind);
  return (seq) => !cuts.some((cut) => seq > cut.to && seq < cut.seq);
}
