import type { Entry, FactOf } from "../protocol/entries.ts";
import type { Settings } from "../protocol/settings.ts";
import type { ThreadState } from "./state.ts";
import type { OpenCall } from "./turn.ts";

/** What moving to another installation does to a session. */

const movedReason = "The session moved to another server before this call had a result. Make it again if need be.";

/** Every thread goes on as it was. What the other installation had allowed does not hold here, so grants are dropped. */
export function imported(state: ThreadState, { settings, call_ids }: FactOf<"session.imported">): Partial<ThreadState> {
  const { turn, status } = state;
  const stays = ({ call, stage }: OpenCall) => stage === "denied" || call_ids.includes(call.id);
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

/** The digests of the session's own blobs that its settings name. */
export function blobsOf({ files, skills }: Settings): string[] {
  return [...files.filter(({ removed }) => !removed), ...skills].map(({ digest }) => digest);
}

/** Those that an entry names. A rewind can bring back any of them. */
export function artifactsIn({ fact }: Entry): string[] {
  return fact.type === "tool.finished" ? (fact.artifacts ?? []).map(({ digest }) => digest) : [];
}
