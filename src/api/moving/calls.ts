import { runChain } from "../../policy/chain.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { SessionState } from "../../session/state.ts";
import { threadsOf } from "../../session/threads/tree.ts";
import type { OpenCall } from "../../session/turn.ts";
import type { Services } from "../route.ts";

/** It waits for a person, a client or other threads. Any other would run here on the other installation's word. */
function waits({ call, stage }: OpenCall): boolean {
  if (stage === "needs_result") return call.runner === "client";
  return stage === "needs_confirmation" || (call.runner === "threads" && (stage === "ready" || stage === "started"));
}

/** The ids of the calls that stay open. Their verdicts are not ours, so the interceptors here must let them by as they are. */
export async function callsThatStay(
  { interceptors }: Services,
  session: SessionRef,
  state: SessionState,
  ours: Pick<Settings, "agent" | "owner">,
): Promise<string[]> {
  const ids: string[] = [];
  for (const { turn, settings, exposure } of threadsOf({ ...state, settings: { ...state.settings, ...ours } })) {
    for (const { call, stage } of turn.calls.filter(waits)) {
      const links = await interceptors.at("before_tool", { session, settings, marks: exposure.marks });
      const { objection, rewrittenBy } = await runChain(links, { name: call.name, input: call.input });
      const isMet = !objection || (objection.action === "ask" && stage === "needs_confirmation");
      if (isMet && rewrittenBy.length === 0) ids.push(call.id);
    }
  }
  return ids;
}
