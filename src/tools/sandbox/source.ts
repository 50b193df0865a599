import assert from "node:assert";
import { rootsOf } from "../../policy/constraints.ts";
import { errorResult } from "../../protocol/content.ts";
import type { Warning } from "../../protocol/entries.ts";
import { messageOf } from "../../protocol/errors.ts";
import { type CallHeld, type CallOutcome, type CallResult, NotOpen } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { primaryName } from "../../protocol/threads.ts";
import { isReadingTool } from "../../protocol/tools.ts";
import type { EgressPolicy } from "../../sandboxes/egress.ts";
import type { HandClient } from "../../sandboxes/hand-client.ts";
import type { ThreadState } from "../../session/state.ts";
import { hasSeveral } from "../../session/threads/tree.ts";
import { sandboxOf } from "../../session/tools/offered.ts";
import { StaleClaim } from "../../store/claim.ts";
import { unknownOutcome } from "../remote.ts";
import type { CallEnd, Held, StartedCall, ToolSource } from "../source.ts";
import { type Lenders, lendingOf } from "./lending.ts";

export interface HandSource extends ToolSource {
  execute(started: StartedCall, instance?: string): Promise<CallEnd | Held>;
  /** What came of a call that has begun. It starts nothing, and needs no sandbox. */
  attach(started: StartedCall): Promise<CallEnd | Held | null>;
}

/** The tools that a hand runs, at most once each. A sandbox that is not open is the caller's to open. */
export function sandboxTools(hand: HandClient, policy: EgressPolicy, lenders: Lenders): HandSource {
  const address = ({ session, epoch, call, journal }: StartedCall) => {
    assert(journal, "the intent of a sandbox call names a journal");
    return { session, epoch, journal, call_id: call.id };
  };
  const lost = (started: StartedCall) => (error: unknown) => {
    if (error instanceof NotOpen) throw error;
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
    prepare: () =>
      hand.info().then(
        ({ journal }) => ({ journal }),
        (error: unknown) => ({ result: notStarted(messageOf(error)) }),
      ),
    async execute(started, instance) {
      const { session, state, call, signal } = started;
      const attached = sandboxOf(state.settings, call);
      if (!attached) return errorResult("The call was not run: this session has no such sandbox.");
      const { lending, unreachable } = await lendingOf(lenders, policy, started, attached);
      const sandbox = { tenant: session.tenant, id: attached.id, instance };
      const who = { shell: attached.shell, thread: threadAtHand(state) };
      const what = { sandbox, ...who, name: call.name, input: call.input, roots: rootsOf(state, call) };
      return hand
        .request({ method: "execute", ...address(started), ...what, ...lending }, signal)
        .then(ending(started, unreachable), lost(started));
    },
    async attach(started) {
      const attached = sandboxOf(started.state.settings, started.call);
      // The call may be waiting for an answer that only the loan brings.
      const { lending, unreachable = [] } = attached ? await lendingOf(lenders, policy, started, attached) : {};
      return hand
        .request({ method: "attach", ...address(started), ...lending }, started.signal)
        .then((outcome) => outcome && ending(started, unreachable)(outcome), lost(started));
    },
    cancel: (started) =>
      hand
        .request({ method: "cancel", ...address(started) }, started.signal)
        .then((outcome) => resultOf(outcome, started), lost(started)),
    forget: batchedForget(hand),
    async withdraw({ session, state, signal }) {
      // A hand that cannot be reached must not keep the turn from ending. If it lives, its loan expires.
      await hand.request({ method: "withdraw", session, thread: threadAtHand(state) }, signal).catch(() => {});
    },
  };
}

/** The primary thread goes by its name, so that it keeps the shell that it had while it was alone. */
function threadAtHand({ tree, thread }: ThreadState): string | undefined {
  if (!hasSeveral(tree)) return undefined;
  return thread === tree.primary ? primaryName : thread;
}

/** In batches, off the path of any step. One that is lost costs a little room until its session is deleted. */
function batchedForget(hand: HandClient): NonNullable<ToolSource["forget"]> {
  const pending = new Map<SessionRef, string[]>();
  const flush = () => {
    for (const [session, call_ids] of pending) hand.request({ method: "forget", session, call_ids }).catch(() => {});
    pending.clear();
  };
  return (session, callIds) => {
    if (pending.size === 0) setTimeout(flush, limits.forgetDelayMs).unref();
    pending.set(session, [...(pending.get(session) ?? []), ...callIds]);
  };
}

export function notStarted(cause: string): CallResult {
  return errorResult(`No sandbox could be started, so nothing was run: ${cause}${cause.includes("\n") ? "" : "."}`);
}

function resultOf(outcome: CallOutcome, started: StartedCall): CallResult {
  switch (outcome.status) {
    case "finished":
      return outcome.result;
    case "cancelled":
      return errorResult("The user interrupted this call before it began.");
    case "unknown":
      return unknown("the sandbox was lost while it ran", started);
    case "stale":
      throw new StaleClaim();
  }
}

function unknown(cause: string, { call }: StartedCall): CallResult {
  return { ...unknownOutcome(cause), touched: !isReadingTool(call.name) };
}
