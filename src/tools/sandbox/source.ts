import assert from "node:assert";
import { rootsOf } from "../../policy/constraints.ts";
import { errorResult } from "../../protocol/content.ts";
import type { Warning } from "../../protocol/entries.ts";
import { messageOf } from "../../protocol/errors.ts";
import {
  type CallHeld,
  type CallOutcome,
  type CallResult,
  type HandRequest,
  type HandRequestOf,
  type HandResults,
  NotOpen,
} from "../../protocol/hand.ts";
import type { SandboxRef } from "../../protocol/sandbox.ts";
import { primaryName } from "../../protocol/threads.ts";
import { isReadingTool } from "../../protocol/tools.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import type { EgressPolicy } from "../../sandboxes/egress.ts";
import type { Hands } from "../../sandboxes/hands/hands.ts";
import type { ThreadState } from "../../session/state.ts";
import { hasSeveral } from "../../session/threads/tree.ts";
import { sandboxOf } from "../../session/tools/offered.ts";
import { StaleClaim } from "../../store/claim.ts";
import { unknownOutcome } from "../remote.ts";
import type { CallEnd, Held, StartedCall, ToolSource } from "../source.ts";
import { Forgetting } from "./forgetting.ts";
import { type Lenders, lendingOf } from "./lending.ts";

export interface HandSource extends Required<Pick<ToolSource, "cancel" | "forget">> {
  execute(started: StartedCall, sandbox: SandboxRef): Promise<CallEnd | Held>;
  /** What came of a call that has begun. It starts nothing, and needs no sandbox. */
  attach(started: StartedCall): Promise<CallEnd | Held | null>;
}

/** The tools that a hand runs, at most once each: on the hand whose journal the intent names, in a sandbox that is open there. */
export function sandboxTools(hands: Pick<Hands, "ofJournal">, policy: EgressPolicy, lenders: Lenders): HandSource {
  const forgetting = new Forgetting();

  async function ask<Method extends "execute" | "attach" | "cancel">(
    started: StartedCall,
    request: Omit<HandRequestOf<Method>, "session" | "epoch" | "journal" | "call_id"> & { method: Method },
  ): Promise<HandResults[Method] | CallOutcome> {
    const { session, epoch, call, journal, signal } = started;
    assert(journal, "the intent of a sandbox call names a journal");
    const hand = await hands.ofJournal(journal);
    if (!hand) return { status: "unknown" };
    forgetting.note(session, call.id, hand);
    const addressed = { ...request, session, epoch, journal, call_id: call.id };
    return hand.request<Method>(addressed as unknown as HandRequest & { method: Method }, signal);
  }
  const lost = (started: StartedCall) => (error: unknown) => {
    // Without the store nothing is known of the hand either, so the brain tries again.
    if (error instanceof NotOpen || error instanceof Unavailable) throw error;
    return unknown(messageOf(error), started);
  };
  const ending =
    (started: StartedCall, warnings: readonly Warning[]) =>
    (outcome: CallOutcome | CallHeld): CallEnd | Held => {
      if (outcome.status === "held") return { held: outcome.write, marks: outcome.marks };
      const asides = warnings.map((warning) => ({ type: "session.warned", warning }) as const);
      return { ...resultOf(outcome, started), ...(asides.length > 0 && { asides }) };
    };

  return {
    async execute(started, sandbox) {
      const { state, call } = started;
      const attached = sandboxOf(state.settings, call);
      assert(attached, "a call is executed in one of its session's sandboxes");
      const { lending, unreachable } = await lendingOf(lenders, policy, started, attached);
      const who = { shell: attached.shell, thread: threadAtHand(state) };
      const what = { sandbox, ...who, name: call.name, input: call.input, roots: rootsOf(state, call) };
      return ask(started, { method: "execute", ...what, ...lending }).then(ending(started, unreachable), lost(started));
    },
    async attach(started) {
      const attached = sandboxOf(started.state.settings, started.call);
      // The call may be waiting for an answer that only the loan brings.
      const { lending, unreachable = [] } = attached ? await lendingOf(lenders, policy, started, attached) : {};
      return ask(started, { method: "attach", ...lending }).then(
        (outcome) => outcome && ending(started, unreachable)(outcome),
        lost(started),
      );
    },
    cancel: (started) =>
      ask(started, { method: "cancel" }).then((outcome) => resultOf(outcome, started), lost(started)),
    forget: (session, callIds) => forgetting.forget(session, callIds),
  };
}

/** The primary thread goes by its name, so that it keeps the shell that it had while it was alone. */
export function threadAtHand({ tree, thread }: ThreadState): string | undefined {
  if (!hasSeveral(tree)) return undefined;
  return thread === tree.primary ? primaryName : thread;
}

export function notStarted(cause: string): CallResult {
  return errorResult(`No sandbox could be started, so nothing was run: ${cause}${cause.includes("\n") ? "" : "."}`);
}

export const neverBegan = () => errorResult("The user interrupted this call before it began.");

function resultOf(outcome: CallOutcome, started: StartedCall): CallResult {
  switch (outcome.status) {
    case "finished":
      return outcome.result;
    case "cancelled":
      return neverBegan();
    case "unknown":
      return unknown("the sandbox was lost while it ran", started);
    case "stale":
      throw new StaleClaim();
  }
}

function unknown(cause: string, { call }: StartedCall): CallResult {
  return { ...unknownOutcome(cause), touched: !isReadingTool(call.name) };
}
