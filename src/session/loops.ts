import type { Round } from "./history.ts";

export const loopNotice =
  "[Notice from the runtime] You are repeating the same calls and getting the same results. " +
  "Try another approach, or stop and say what is in the way. If this goes on, the turn will be ended.";

const signatures = new WeakMap<Round, string>();

function signatureOf(round: Round): string {
  const known = signatures.get(round);
  if (known !== undefined) return known;
  const calls = round.parts.filter((part) => part.type === "tool_call");
  const signature = JSON.stringify(calls.map(({ id, name, input }) => [name, input, round.results[id]?.content]));
  signatures.set(round, signature);
  return signature;
}

/**
 * How many of the last rounds repeat one round, or alternate between two. Results count as much as calls, so polling
 * something that changes is no loop.
 */
export function loopLength(recent: readonly Round[]): number {
  const newestFirst = recent.map(signatureOf).reverse();
  // One round repeated is also two alternating.
  const broken = newestFirst.findIndex((signature, age) => signature !== newestFirst[age % 2]);
  return broken < 0 ? newestFirst.length : broken;
}
