import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { KeptDelegation, ThreadState } from "../state.ts";
import type { OpenCall } from "../turn.ts";

/** The part of `evolve` that keeps a thread's delegations. */

export function delegationOfCall({ delegations }: ThreadState, callId: string): KeptDelegation | undefined {
  return delegations.find(({ delegation }) => delegation.call_id === callId);
}

export function isUnderWay({ turn }: ThreadState, { delegation }: KeptDelegation): boolean {
  return turn.calls.some(({ call }) => call.id === delegation.call_id);
}

/** The latest comes last. */
export function progressed(state: ThreadState, { delegation }: FactOf<"delegation.progressed">): Partial<ThreadState> {
  const { since = state.at, entries = 0 } = delegationOfCall(state, delegation.call_id) ?? {};
  const others = state.delegations.filter((kept) => kept.delegation.id !== delegation.id);
  const oldest = others.length - limits.delegationsKeptMax;
  return {
    delegations: [
      ...others.filter((kept, index) => index > oldest || isUnderWay(state, kept)),
      { delegation, since, entries: entries + 1, heardAt: state.at },
    ],
  };
}

export function parked(state: ThreadState, fact: FactOf<"delegation.parked">): Partial<ThreadState> {
  const { turn, delegations, at } = state;
  const own = delegationOfCall(state, fact.call_id);
  const silentSince = fact.problem === undefined ? undefined : (own?.silentSince ?? at);
  const calls = turn.calls.map(
    (open): OpenCall =>
      open.call.id === fact.call_id && open.stage === "started" ? { ...open, notBefore: fact.until } : open,
  );
  return {
    turn: { ...turn, calls },
    delegations: delegations.map((kept) => (kept === own ? { ...kept, silentSince } : kept)),
  };
}
