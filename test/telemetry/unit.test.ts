import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { withOutput } from "../../src/cli/output.ts";
import { telemetrySecrets } from "../../src/config/telemetry.ts";
import type { Entry } from "../../src/protocol/entries.ts";
import { limits } from "../../src/protocol/limits.ts";
import { noTokens } from "../../src/protocol/session.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { traceContextIn } from "../../src/protocol/trace-context.ts";
import { voiceOf } from "../../src/server/voice.ts";
import { definitions, Metrics } from "../../src/telemetry/metrics/metrics.ts";
import { WorkCounter } from "../../src/telemetry/metrics/work.ts";
import { traceSettingsOf } from "../../src/telemetry/traces/settings.ts";
import { root } from "../support/processes.ts";

const [trace, span] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
const samplesOf = (metrics: Metrics) =>
  metrics
    .toString()
    .split("\n")
    .filter((line) => /^\w/.test(line));

test.each([
  `ff-${trace}-${span}-01`,
  `00-${"0".repeat(32)}-${span}-01`,
  `00-${trace}-${"0".repeat(16)}-01`,
  `00-${trace.toUpperCase()}-${span}-01`,
  `00-${trace}-${span}-01-more`,
  `00-${trace}-${span}-01, 00-${trace}-${span}-01`,
  `01-${trace}-${span}-01more`,
  `00-${trace}-${span}-01\n`,
  "",
  17,
])("the traceparent %j is ignored", (traceparent) => {
  expect(traceContextIn({ traceparent, tracestate: "a=1" })).toBeUndefined();
});

test("a later version of traceparent is read as far as it is known, and a tracestate is bounded", () => {
  const tracestate = Array.from({ length: 99 }, (_, index) => `k${index}=${"v".repeat(200)}`).join();
  expect(traceContextIn({ traceparent: `01-${trace}-${span}-09-more`, tracestate })).toEqual({
    traceparent: `00-${trace}-${span}-01`,
    tracestate: tracestate.split(",", 2).join(),
  });
});

test("the OTEL variables switch traces on and off, and what cannot be done is named", () => {
  const on = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:4318/base/" };
  for (const env of [{}, { ...on, OTEL_SDK_DISABLED: "TRUE" }, { ...on, OTEL_TRACES_EXPORTER: "none" }])
    expect(traceSettingsOf(env)).toBeUndefined();
  expect(traceSettingsOf(on)).toMatchObject({
    url: "http://127.0.0.1:4318/base/v1/traces",
    ratio: 1,
    heedsCaller: true,
  });
  const own = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "http://127.0.0.1/own", OTEL_TRACES_SAMPLER: "traceidratio" };
  expect(traceSettingsOf({ ...on, ...own, OTEL_TRACES_SAMPLER_ARG: "0.25" })).toMatchObject({
    url: "http://127.0.0.1/own",
    ratio: 0.25,
    heedsCaller: false,
  });
  const wrong = {
    OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "collector:4318",
    OTEL_TRACES_EXPORTER: "zipkin",
    OTEL_TRACES_SAMPLER: "xray",
    OTEL_TRACES_SAMPLER_ARG: "2",
    OTEL_BSP_MAX_QUEUE_SIZE: "many",
  };
  for (const [name, value] of Object.entries(wrong))
    expect(() => traceSettingsOf({ ...own, [name]: value })).toThrow(`${name} must be`);
});

test("a fault's stack is a field of its line, it has passed the gate, and it is not repeated", async () => {
  const written = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(() => written.mockRestore());
  const env = { OTEL_EXPORTER_OTLP_HEADERS: "region=east-north,Authorization=Basic%20canary+key=" };
  await withOutput({ logFormat: "json" }, async ({ say }) => {
    const { report } = voiceOf(say, new TextGate(telemetrySecrets(env)), "node_1");
    const faults = [new TypeError("canary+key= in east-north, 100%s"), new Error("another")];
    for (const fault of [...faults, ...faults]) report(fault, { session: "sesn_1" });
    return 0;
  });
  const message = "[redacted] in east-north, 100%s";
  expect(written.mock.calls.map(([line]) => JSON.parse(line.toString()))).toMatchObject([
    {
      level: "error",
      node: "node_1",
      session: "sesn_1",
      msg: message,
      stack: expect.stringContaining(`${message}\n    at `),
    },
    { msg: "another" },
  ]);
});

test("a histogram's buckets hold their upper bound, and add up", () => {
  const metrics = new Metrics();
  for (const seconds of [0.001, 0.002, 99]) metrics.add("drover_store_commit_seconds", seconds);
  const samples = samplesOf(metrics).map((line) => line.replace("drover_store_commit_seconds_", ""));
  expect([...samples.slice(0, 2), ...samples.slice(-4)]).toEqual([
    'bucket{le="0.001"} 1',
    'bucket{le="0.0025"} 2',
    'bucket{le="10"} 2',
    'bucket{le="+Inf"} 3',
    "sum 99.003",
    "count 3",
  ]);
});

test("whatever models tenants name, labels are escaped and few", () => {
  const metrics = new Metrics();
  const work = new WorkCounter(metrics);
  function request(model: string, outcome: object = { type: "model.replied" }) {
    const facts = [
      { type: "model.requested", endpoint: `anthropic/${model}` },
      { request_id: "id", tokens: noTokens, cost: 1, ...outcome },
    ];
    work.take(
      { tenant: "default", id: "sesn_1" },
      facts.map((fact) => ({ id: "id", at: 0, fact }) as Entry),
    );
  }
  request("misspelt", { type: "model.failed", error: { kind: "rejected" } });
  request('a"b\\c');
  for (let index = 0; index < 999; index++) request(`${index}`.padEnd(999, "x"));
  const costs = samplesOf(metrics).filter((line) => line.includes("cost"));
  expect(costs.slice(0, 2)).toEqual([
    `drover_model_cost_dollars_total{provider="anthropic",model="other"} ${1001 - limits.metricModelsMax}`,
    String.raw`drover_model_cost_dollars_total{provider="anthropic",model="a\"b\\c"} 1`,
  ]);
  expect([costs.length, costs.every(({ length }) => length < 250)]).toEqual([limits.metricModelsMax + 1, true]);

  const refusals = new Metrics();
  for (let index = 0; index < limits.metricSeriesMax + 9; index++)
    refusals.add("drover_refusals_total", 1, "429", `\n${index}`);
  expect(samplesOf(refusals).slice(-2)).toEqual([
    `drover_refusals_total{status="429",cause="\\n${limits.metricSeriesMax - 1}"} 1`,
    'drover_refusals_total{status="other",cause="other"} 9',
  ]);
});

test("docs/telemetry.md has every metric as the code defines it, and its alerts name no other", () => {
  const page = readFileSync(join(root, "docs/telemetry.md"), "utf8");
  const rows = [...page.matchAll(/^\| `(\w+)` *\| (counter|gauge|histogram) *\|(.*?)\| (.*?) *\|$/gm)];
  expect(rows.map(([, name, type, labels, help]) => [name, type, labels?.match(/\w+/g) ?? [], help])).toEqual(
    Object.entries(definitions).map(([name, { type, labels, help }]) => [name, type, labels, help]),
  );
  for (const [name] of page.matchAll(/\bdrover_\w+/g))
    expect(Object.keys(definitions)).toContain(name.replace(/_(bucket|sum|count)$/, ""));
});
