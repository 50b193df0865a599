import { type DelegationRecord, delegationToolInputs, type RemoteAgent } from "../../protocol/delegation.ts";
import type { HandoffExtent } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { isUnderWay } from "../../session/delegation/kept.ts";
import { remoteAgentsOf } from "../../session/delegation/tools.ts";
import type { ThreadState } from "../../session/state.ts";
import { toolNamed } from "../../session/tools/offered.ts";

/** What a call asks for. */
export interface Order {
  readonly message?: string;
  /** How many delegations will lie behind it. */
  readonly hops: number;
  /** The agent that the tool stands for. */
  readonly named?: RemoteAgent;
  /** Or else the card of one that a directory must list. */
  readonly listed?: string;
  /** The delegation that it goes on with. */
  readonly earlier?: DelegationRecord;
  /** What of the main sandbox goes with a new task. */
  readonly handoff?: HandoffExtent;
  readonly isIdempotent: boolean;
  readonly timeoutMs: number;
  /** Why it may not begin. */
  readonly problem?: string;
}

export function orderOf(state: ThreadState, call: ToolCall): Order {
  const named = remoteAgentsOf(state.settings.agent).find(({ name }) => name === call.name);
  const { message, reply_to, agent, workspace } = delegationToolInputs.delegate.safeParse(call.input).data ?? {
    ...delegationToolInputs.remote_agent.parse(call.input),
    agent: undefined,
  };
  const { idempotent = false, timeout_ms = limits.delegationMsMax } = toolNamed(state, call.name)?.rules ?? {};
  const hops = (state.settings.hops ?? 0) + 1;
  // Only the thread's own: one credential may reach the tasks of many sessions.
  const kept = state.delegations.find(({ delegation }) => delegation.id === reply_to && isOf(call, named, delegation));
  const isBusy = kept && kept.delegation.call_id !== call.id && isUnderWay(state, kept);
  const { handoff } = named ?? state.settings.agent.drover.discovery ?? {};
  const problem = [
    workspace && !handoff && `the agent's owner has not let ${call.name} hand over the workspace`,
    hops > limits.hopsMax && `this work has been delegated ${limits.hopsMax} times already, which is the hop limit`,
    reply_to && !kept && `${call.name} has given no result with the id ${JSON.stringify(reply_to)}`,
    !named && agent && kept && kept.delegation.peer.url !== agent && `${reply_to} is the work of another agent`,
    isBusy && "another call is waiting for that task",
  ].find((each) => typeof each === "string");
  const target = named ? { named } : { listed: agent };
  return {
    message,
    hops,
    ...target,
    earlier: kept?.delegation,
    handoff: workspace === false ? undefined : handoff,
    isIdempotent: idempotent,
    timeoutMs: timeout_ms,
    problem,
  };
}

/** A session's agent can be changed, so that the same tool stands for another remote one. */
function isOf({ name }: ToolCall, named: RemoteAgent | undefined, { tool, peer, replaces }: DelegationRecord): boolean {
  return tool === name && (!named || [peer.url, ...replaces].includes(named.url));
}
