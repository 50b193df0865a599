import type { SessionAgent, ThreadAgent } from "../../protocol/agent.ts";
import { membersOf } from "../../protocol/multiagent.ts";
import { matchesAny } from "../../protocol/text.ts";
import { memoised } from "../context/size.ts";

/** What one thread has read can reach any other, by mail or by a file. So where their agents differ, the stricter decides. */

export function agentKey({ id, version }: { id: string; version: number }): string {
  return `${id}@${version}`;
}

/** The saved agents that a session's threads can run, each once, with the session's own first. */
export const agentsOf = memoised((root: SessionAgent): readonly ThreadAgent[] =>
  [root, ...membersOf(root.multiagent)].filter(
    (agent, index, all) => all.findIndex((other) => agentKey(other) === agentKey(agent)) === index,
  ),
);

/** An interceptor is on if any agent turns it on, and off only if all turn it off. */
export const commonInterceptors = memoised((root: SessionAgent): Record<string, boolean> => {
  const all = agentsOf(root).map(({ drover }) => new Map(Object.entries(drover.interceptors ?? {})));
  return Object.fromEntries(
    all
      .flatMap((choices) => [...choices])
      .filter(([name, isOn]) => isOn || all.every((choices) => choices.get(name) === false)),
  );
});

/** Patterns for sources that all of these agents trust. One that another matches as text can match nothing more than it. */
export function trustedByAll(agents: readonly ThreadAgent[]): string[] {
  const lists = agents.map(({ drover }) => drover.trusted_sources ?? []);
  return [...new Set(lists.flat())].filter((pattern) => lists.every((list) => matchesAny(list, pattern)));
}
