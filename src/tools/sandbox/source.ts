import assert from "node:assert";
import { errorResult } from "../../protocol/content.ts";
import { messageOf } from "../../protocol/errors.ts";
import { type CallOutcome, type CallResult, type HandRequestOf, NotOpen } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { isReadingTool } from "../../protocol/tools.ts";
import { type EgressPolicy, egressRulesOf } from "../../sandboxes/egress.ts";
import type { HandClient } from "../../sandboxes/hand-client.ts";
import { sandboxOf } from "../../session/tools/offered.ts";
import type { Blocks } from "../../store/blocks.ts";
import { StaleClaim } from "../../store/claim.ts";
import type { Vaults } from "../../vault/vaults.ts";
import type { StartedCall, ToolSource } from "../source.ts";

export interface HandSource extends ToolSource {
  execute(started: StartedCall, instance?: string): Promise<CallResult>;
  /** What came of a call that has begun. It starts nothing, and needs no sandbox. */
  attach(started: StartedCall): Promise<CallResult | null>;
}

/** The tools that a hand runs, at most once each. A sandbox that is not open is the caller's to open. */
export function sandboxTools(
  hand: HandClient,
  policy: EgressPolicy,
  { blocks }: { vaults: Vaults; blocks: Blocks },
): HandSource {
  const address = ({ session, epoch, call, journal }: StartedCall) => {
    assert(journal, "the intent of a sandbox call names a journal");
    return { session, epoch, journal, call_id: call.id };
  };
  const lost = (started: StartedCall) => (error: unknown) => {
    if (error instanceof NotOpen) throw error;
    return unknownOutcome(messageOf(error), started);
  };
  const ask = (request: HandRequestOf<"execute" | "cancel">, started: StartedCall) =>
    hand.request(request, started.signal).then((outcome) => resultOf(outcome, started), lost(started));

  return {
    prepare: () =>
      hand.info().then(
        ({ journal }) => ({ journal }),
        (error: unknown) => ({ result: notStarted(messageOf(error)) }),
      ),
    async execute(started, instance) {
      const { session, state, call } = started;
      const attached = sandboxOf(state.settings, call);
      if (!attached) return errorResult("The call was not run: this session has no such sandbox.");
      const rules = egressRulesOf(policy, session.tenant, attached);
      const egress = rules && { ...rules, blocked_hosts: blocks.hostsOf(session.tenant) };
      const sandbox = { tenant: session.tenant, id: attached.id, instance };
      return ask(
        {
          method: "execute",
          ...address(started),
          sandbox,
          shell: attached.shell,
          egress,
          name: call.name,
          input: call.input,
        },
        started,
      );
    },
    attach: (started) =>
      hand
        .request({ method: "attach", ...address(started) }, started.signal)
        .then((outcome) => outcome && resultOf(outcome, started), lost(started)),
    cancel: (started) => ask({ method: "cancel", ...address(started) }, started),
    forget: batchedForget(hand),
  };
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
      return unknownOutcome("the sandbox was lost while it ran", started);
    case "stale":
      throw new StaleClaim();
  }
}

function unknownOutcome(cause: string, { call }: StartedCall): CallResult {
  const text = `The outcome of this call is unknown: ${cause}. It may have run in full, in part or not at all, and was not repeated. Check before you try again.`;
  return { ...errorResult(text), touched: !isReadingTool(call.name) };
}
