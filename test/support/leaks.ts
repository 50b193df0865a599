import timers from "node:timers";
import { afterAll, expect, vi } from "vitest";
import { limits } from "../../src/protocol/limits.ts";

// Files share a worker, so a clock or a limit that one leaves changed would fail whichever comes next.
const stateOf = () => ({
  fakes: [
    ...(["setTimeout", "clearTimeout", "setInterval", "clearInterval"] as const).filter(
      (name) => globalThis[name] !== timers[name],
    ),
    ...(vi.isFakeTimers() || vi.getMockedSystemTime() || vi.isMockFunction(Date.now) ? ["Date"] : []),
  ],
  limits: { ...limits },
});
const before = stateOf();
afterAll(() => {
  // Vitest does this between files. It puts back a fake timer that a spy once stood in for.
  vi.restoreAllMocks();
  expect(stateOf(), "what this file leaves behind").toEqual({ ...before, fakes: [] });
});
