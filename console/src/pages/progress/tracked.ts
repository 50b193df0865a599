import type { Session } from "drover/client";

export type Tracked = "tasks";

/** The kinds of progress that a session's agent makes. */
export function trackedIn({ agent }: Session): Tracked[] {
  const applies: Record<Tracked, unknown> = { tasks: agent.drover?.team };
  return (Object.keys(applies) as Tracked[]).filter((kind) => applies[kind]);
}
