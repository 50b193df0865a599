import { z } from "zod";
import { OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";

const seconds = (least: number, usualMs: number) =>
  z
    .int()
    .min(least)
    .max(3600)
    .default(usualMs / 1000);

export const handsKeys = {
  hands: z
    .strictObject({
      /** How long a joined hand may be silent before its calls are given up and its sandboxes go elsewhere. */
      lost_after_seconds: seconds(1, limits.handLostMs),
      /** How long a call waits for a hand that fits its sandbox and has room. */
      wait_seconds: seconds(0, limits.placementWaitMs),
      /** How long a hand that is stopping lets its commands run. */
      drain_seconds: seconds(0, limits.handDrainMs),
    })
    .prefault({}),
};

/** Nothing, if no hand may join. */
export function handTokenOf(env: NodeJS.ProcessEnv): string | undefined {
  const token = env.DROVER_HAND_TOKEN?.trim() || undefined;
  // What is signed with it may cross a network in the clear, and a short one could be found from that by trying.
  if (token && token.length < limits.handTokenCharsMin)
    throw new OperatorError(
      `DROVER_HAND_TOKEN must have at least ${limits.handTokenCharsMin} characters. \`openssl rand -base64 32\` makes one.`,
    );
  return token;
}
