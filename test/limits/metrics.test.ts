import { expect, onTestFinished, test, vi } from "vitest";
import type { Entry } from "../../src/protocol/entries.ts";
import { limits } from "../../src/protocol/limits.ts";
import { noTokens } from "../../src/protocol/session.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { voiceOf } from "../../src/server/voice.ts";
import { Metrics } from "../../src/telemetry/metrics/metrics.ts";
import { watchEventLoop } from "../../src/telemetry/metrics/process.ts";
import { WorkCounter } from "../../src/telemetry/metrics/work.ts";
import { probe } from "../../src/telemetry/probe.ts";
import { edge, named } from "./support.ts";

const valuesOf = (metrics: Metrics, pattern: RegExp) =>
  [...metrics.toString().matchAll(pattern)].map(([, value]) => value);

/** The labels that these models get once each has answered. */
function labelsOf(models: string[]) {
  const metrics = new Metrics();
  const facts = models.flatMap((model) => [
    { type: "model.requested", endpoint: `anthropic/${model}` },
    { type: "model.replied", request_id: "id", tokens: noTokens, cost: 1 },
  ]);
  const entries = facts.map((fact) => ({ id: "id", at: 0, fact }) as Entry);
  new WorkCounter(metrics).take({ tenant: "default", id: "sesn_1" }, entries);
  return valuesOf(metrics, /^drover_model_cost.*model="(.*)"/gm);
}

function fakeTime() {
  vi.useFakeTimers({ toFake: ["setTimeout", "setInterval", "performance"] });
  // Node's own timers can be disposed of, and these cannot.
  for (const name of ["setTimeout", "setInterval"] as const) {
    const set = globalThis[name];
    vi.stubGlobal(name, (...given: Parameters<typeof set>) => {
      const timer = set(...given);
      return Object.assign(timer, { [Symbol.dispose]: () => timer.unref() });
    });
  }
  onTestFinished(() => void vi.unstubAllGlobals().useRealTimers());
}

edge("metricSeriesMax", "further series are counted as other", async (count, isPast) => {
  const metrics = new Metrics();
  for (const reason of [...named(count), "n0"]) metrics.add("drover_turns_total", 1, reason);
  const [first, ...rest] = named(limits.metricSeriesMax);
  expect(valuesOf(metrics, /="(.*)/g)).toEqual([
    `${first}"} 2`,
    ...[...rest, ...(isPast ? ["other"] : [])].map((reason) => `${reason}"} 1`),
  ]);
});

edge("metricModelsMax", "further models are counted as other", async (count, isPast) => {
  expect(labelsOf(named(count))).toEqual([...named(limits.metricModelsMax), ...(isPast ? ["other"] : [])]);
});

edge("metricLabelCharsMax", "a longer name is cut", async (length, isPast) => {
  expect(labelsOf(["x".repeat(length)])).toEqual(["x".repeat(limits.metricLabelCharsMax) + (isPast ? "…" : "")]);
});

edge("reportsRemembered", "the oldest fault is printed again", async (count, isPast) => {
  const said: string[] = [];
  const { report } = voiceOf((line) => said.push(line), new TextGate([]), "node_1");
  for (const fault of [...named(count), "n0"]) report(fault);
  expect(said).toEqual([...named(count), ...(isPast ? ["n0"] : [])]);
});

test("probeMs: an answer that comes later is not waited for, and is not asked for twice", async () => {
  fakeTime();
  const ask = vi.fn((ms: number) => new Promise((resolve) => setTimeout(resolve, ms, "up")));
  const [prompt, slow] = [-1, 1].map((offset) => probe(() => ask(limits.probeMs + offset)));
  const first = Promise.all([prompt(), slow()]);
  await vi.advanceTimersByTimeAsync(limits.probeMs);
  expect(await first).toEqual(["up", undefined]);
  const second = slow();
  await vi.advanceTimersByTimeAsync(1);
  expect([await second, ask.mock.calls.length]).toEqual(["up", 2]);
});

test("probeReuseMs: an answer is used again until then", async () => {
  fakeTime();
  let asked = 0;
  const look = probe(async () => ++asked);
  const answers = [];
  for (const ms of [0, limits.probeReuseMs - 1, 1]) answers.push(await vi.advanceTimersByTimeAsync(ms).then(look));
  expect(answers).toEqual([1, 1, 2]);
});

test("loopProbeEveryMs: the delay is sampled that often, and a timer that is on time has none", () => {
  fakeTime();
  const metrics = new Metrics();
  using _ = watchEventLoop(metrics);
  const sumAndCountAfter = (ms: number) => vi.advanceTimersByTime(ms) && valuesOf(metrics, /_(?:sum|count) (.*)/g);
  expect(sumAndCountAfter(limits.loopProbeEveryMs - 1)).toEqual([]);
  expect(sumAndCountAfter(1)).toEqual(["0", "1"]);
  expect(sumAndCountAfter(9 * limits.loopProbeEveryMs)).toEqual(["0", "10"]);
});
