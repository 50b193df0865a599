import type { Entry, FactOf } from "../protocol/entries.ts";
import type { OpenCall, SessionState, ThreadState } from "./state.ts";

/** What moving to another installation does to a session. */

const movedReason = "The session moved to another server before this call had a result. Make it again if need be.";

/**
 * Every thread goes on as it was, and what waits for a person still does. What the other installation had allowed does
 * not hold here, so grants are dropped, and calls that would run without asking are closed.
 */
export function imported(state: ThreadState, { settings }: FactOf<"session.imported">): Partial<ThreadState> {
  const { turn, status } = state;
  const stays = ({ call, stage }: OpenCall) =>
    call.runner === "threads" || stage === "needs_confirmation" || stage === "needs_result" || stage === "denied";
  const calls = turn.calls.map(
    (open): OpenCall => (stays(open) ? open : { call: open.call, stage: "denied", reason: movedReason }),
  );
  return {
    settings,
    sandboxes: {},
    // Remote tasks were reached with the other installation's credentials.
    delegations: [],
    cards: {},
    status: status === "terminated" ? "idle" : status,
    turn: { ...turn, calls, grants: [], announced: turn.announced && turn.calls.every(stays) },
  };
}

/** The digests of the session's own blobs that its state names. */
export function blobsOf({ settings, artifacts }: Pick<SessionState, "settings" | "artifacts">): string[] {
  return [...settings.files.filter(({ removed }) => !removed), ...settings.skills, ...artifacts].map(
    ({ digest }) => digest,
  );
}

/** Those that an entry names. A rewind can bring back any of them. */
export function artifactsIn({ fact }: Entry): string[] {
  return fact.type === "tool.finished" ? (fact.artifacts ?? []).map(({ digest }) => digest) : [];
}
