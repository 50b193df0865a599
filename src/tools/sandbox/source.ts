import assert from "node:assert";
import { errorResult, type ToolResult } from "../../protocol/content.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { CallOutcome, HandRequestOf } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { isSandboxTool } from "../../protocol/tools.ts";
import { type EgressPolicy, egressRulesOf } from "../../sandboxes/egress.ts";
import type { HandClient } from "../../sandboxes/hand-client.ts";
import { mountsOf } from "../../sandboxes/mounts.ts";
import { StaleClaim } from "../../store/claim.ts";
import type { StartedCall, ToolSource } from "../source.ts";

/** The six tools that run in a sandbox, at most once each. */
export function sandboxTools(hand: HandClient, policy: EgressPolicy): ToolSource {
  const address = ({ session, epoch, call, journal }: StartedCall) => {
    assert(journal, "the intent of a sandbox call names a journal");
    return { session, epoch, journal, call_id: call.id };
  };
  const ask = (request: HandRequestOf<"execute" | "cancel">, signal: AbortSignal) =>
    hand.request(request, signal).then(resultOf, (error: unknown) => unknownOutcome(messageOf(error)));

  return {
    prepare: () =>
      hand.journal().then(
        (journal) => ({ journal }),
        (error: unknown) => ({
          result: errorResult(`No sandbox could be started, so nothing was run: ${messageOf(error)}.`),
        }),
      ),
    execute(started) {
      const { name, input } = started.call;
      const egress = egressRulesOf(policy, started.session.tenant, started.state.settings);
      assert(isSandboxTool(name), "only sandbox tools are run by the server");
      return ask(
        { method: "execute", ...address(started), mounts: mountsOf(started.state.settings), egress, name, input },
        started.signal,
      );
    },
    cancel: (started) => ask({ method: "cancel", ...address(started) }, started.signal),
    release: batchedRelease(hand),
  };
}

/** Releases in batches, off the path of any step. One that is lost costs a little room until its sandbox is destroyed. */
function batchedRelease(hand: HandClient): ToolSource["release"] {
  const pending = new Map<SessionRef, string[]>();
  const flush = () => {
    for (const [session, call_ids] of pending) hand.request({ method: "release", session, call_ids }).catch(() => {});
    pending.clear();
  };
  return (session, callIds) => {
    if (pending.size === 0) setTimeout(flush, limits.releaseDelayMs).unref();
    pending.set(session, [...(pending.get(session) ?? []), ...callIds]);
  };
}

function resultOf(outcome: CallOutcome): ToolResult {
  switch (outcome.status) {
    case "finished":
      return outcome.result;
    case "cancelled":
      return errorResult("The user interrupted this call before it began.");
    case "unknown":
      return unknownOutcome("the sandbox was lost while it ran");
    case "stale":
      throw new StaleClaim();
  }
}

function unknownOutcome(cause: string): ToolResult {
  return errorResult(
    `The outcome of this call is unknown: ${cause}. It may have run in full, in part or not at all, and was not repeated. Check before you try again.`,
  );
}
