import { setTimeout } from "node:timers/promises";
import { limits } from "../protocol/limits.ts";
import type { Say } from "../protocol/output.ts";
import { Unavailable } from "../protocol/unavailable.ts";

/** For the steps of a start. One that loses the database is taken again, for as long as a start waits for it at first. */
export async function outlastingOutage<T>(step: () => Promise<T>, say: Say): Promise<T> {
  let deadline: number | undefined;
  while (true) {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      const { isLost } = await import("../store/postgres/failures.ts");
      if (!isLost(error.cause) || performance.now() > (deadline ?? Infinity)) throw error;
      if (deadline === undefined) say(error.message, { level: "warn" });
      deadline ??= performance.now() + limits.postgresStartWaitMs;
    }
    await setTimeout(limits.unavailableRetryMs);
  }
}
