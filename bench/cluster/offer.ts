import { setTimeout } from "node:timers/promises";
import { type DroverClient, DroverError } from "../../src/client/index.ts";

export interface Offered {
  /** From sending to the end of the turn, for each task that was admitted, in the order sent. */
  readonly latencies: number[];
  /** From sending to the 429, for each of the rest. */
  readonly refusals: number[];
}

/** Sends tasks at a fixed rate, whether or not earlier ones have ended. Each is a new session with its first message. */
export async function offer(
  clients: readonly DroverClient[],
  model: string,
  perSecond: number,
  seconds: number,
): Promise<Offered> {
  const body = {
    agent: { type: "agent_with_overrides" as const, id: "agent_starter", model: `anthropic/${model}` },
    environment_id: "env_starter",
    initial_events: [{ type: "user.message" as const, content: [{ type: "text" as const, text: "go" }] }],
  };

  async function task(client: DroverClient, sent: number): Promise<{ isAdmitted: boolean; ms: number }> {
    const session = await client.post("/v1/sessions", { body }).catch((error: unknown) => {
      if (error instanceof DroverError && error.status === 429) return undefined;
      throw error;
    });
    for await (const event of session ? await client.follow(session.id, { after: 0 }) : []) {
      if (event.type !== "session.status_idle") continue;
      if (event.stop_reason.type !== "end_turn") throw new Error("A task failed.");
      break;
    }
    return { isAdmitted: !!session, ms: performance.now() - sent };
  }

  const start = performance.now();
  const ends = await Promise.all(
    Array.from({ length: perSecond * seconds }, async (_, index) => {
      // Time counts from when it was due, so a sender that falls behind hides nothing.
      const due = start + (index * 1000) / perSecond;
      await setTimeout(Math.max(due - performance.now(), 0));
      return task(clients[index % clients.length] as DroverClient, Math.min(due, performance.now()));
    }),
  );
  const of = (admitted: boolean) => ends.flatMap(({ isAdmitted, ms }) => (isAdmitted === admitted ? ms : []));
  return { latencies: of(true), refusals: of(false) };
}
