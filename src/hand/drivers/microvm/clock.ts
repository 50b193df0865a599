import { limits } from "../../../protocol/limits.ts";
import type { Line } from "../jailed/line.ts";

/** How far to move a clock that showed `guestMs` at some moment between `askedMs` and `answeredMs`. */
export function correctionMs(guestMs: number, askedMs: number, answeredMs: number): number {
  const isRight = guestMs >= askedMs - limits.clockErrorMsMax && guestMs <= answeredMs + limits.clockErrorMsMax;
  return isRight || !Number.isFinite(guestMs) ? 0 : (askedMs + answeredMs) / 2 - guestMs;
}

/**
 * Returns a function that sets the guest's clock right. The guest's counter runs on through a pause, but its kernel starts
 * from whole seconds, and drifts. So the check is rare, and a step rarer still.
 */
export function clockKeeper(init: Pick<Line, "ask">): () => Promise<void> {
  let checkedMs = 0;
  return async () => {
    const askedMs = Date.now();
    if (Math.abs(askedMs - checkedMs) < limits.clockCheckMs) return;
    checkedMs = askedMs;
    const stepMs = correctionMs(Number(await init.ask("time")) * 1000, askedMs, Date.now());
    if (stepMs !== 0) await init.ask(`step ${(stepMs / 1000).toFixed(3)}`);
  };
}
