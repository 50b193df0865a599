import { onTestFinished, vi } from "vitest";

/** Until the test ends, `setTimeout` and these go by `vi`'s clock. Processes, sockets and `until` go on as usual. */
export function fakeTimers(...more: ("Date" | "performance" | "setInterval" | "clearInterval")[]): void {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", ...more] });
  onTestFinished(() => void vi.useRealTimers());
}
