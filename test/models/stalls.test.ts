import { expect, onTestFinished, test, vi } from "vitest";
import { Stalls } from "../../src/models/stalls.ts";
import { Traffic } from "../../src/models/traffic.ts";
import { limits } from "../../src/protocol/limits.ts";

test("modelStallMs, stalledSlotsShare: endpoints that are silent to all keep half of the slots, and one that answers some is left alone", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const stalls = new Stalls(4);
  const [hung, slow] = [new Traffic({ breaker: { failures: 1, cooldown_ms: 1000 } }), new Traffic({})];
  const givenUp: string[] = [];
  const ask = (endpoint: Traffic, name: string) =>
    stalls.watch(endpoint, (failure) => {
      givenUp.push(name);
      endpoint.failed(failure, Date.now());
    });

  const [first] = ["a", "b", "c", "d"].map((name) => ask(hung, name));
  ask(slow, "thinking");
  vi.advanceTimersByTime(limits.modelStallMs - 1);
  ask(slow, "quick").heard();
  expect([givenUp, stalls.refusalOf(hung)]).toEqual([[], undefined]);
  vi.advanceTimersByTime(1);
  expect([givenUp, stalls.refusalOf(hung)?.kind, stalls.refusalOf(slow)]).toEqual([
    ["c", "d"],
    "unavailable",
    undefined,
  ]);

  vi.advanceTimersByTime(1000);
  expect(stalls.refusalOf(hung), "the breaker's probe").toBeUndefined();
  first[Symbol.dispose]();
  ask(hung, "e");
  ask(slow, "quick").heard();
  vi.advanceTimersByTime(limits.modelStallMs - 1);
  ask(slow, "quick").heard();
  vi.advanceTimersByTime(1);
  expect(givenUp, "e has the place that a has left").toEqual(["c", "d"]);
});
