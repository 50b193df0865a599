/** What a session is doing, in one word. It tells apart the many reasons for which the status is `idle`. */
export const activities = [
  "running",
  "rescheduling",
  /** For a person: it has something in the inbox of approvals. */
  "waiting",
  /** For a client or a worker to run a call. */
  "needs_result",
  "paused",
  "budget_reached",
  /** Its last turn ended with an error. */
  "failed",
  "idle",
  "terminated",
] as const;

export type Activity = (typeof activities)[number];
