/** @module-tag slow */
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import type { Entry } from "../../src/protocol/entries.ts";
import { limits } from "../../src/protocol/limits.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { fold } from "../../src/session/evolve.ts";
import { readLog } from "../../src/store/log.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { Following } from "../../src/telemetry/traces/following.ts";
import { traceSettingsOf } from "../../src/telemetry/traces/settings.ts";
import { Traces } from "../../src/telemetry/traces/traces.ts";
import { lowering } from "../support/lowered.ts";
import { onLoopback } from "../support/network.ts";
import { until } from "../support/processes.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { startCollector } from "../telemetry/collector.ts";
import { edge, times } from "./support.ts";

const collector = await startCollector();
const rig = sharedRig({ env: { ...collector.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" } });

/** The log of a turn with one command, for what reads logs in this process. */
let log: Entry[];
let id: string;
let store: Store;

beforeAll(async () => {
  const session = await rig.session(steps(bash("true")));
  await session.turn();
  const { data } = rig.server;
  store = await Store.open(openSqlite(join(data, "drover.sqlite")), folderBlobs(join(data, "blobs")));
  id = session.id;
  log = await Array.fromAsync(readLog(store, { tenant: "default", id }));
});

afterAll(async () => {
  await store.close();
  collector[Symbol.dispose]();
});

const first = (type: string) => log.find(({ fact }) => fact.type === type) as Entry;

/** A commit of the entries from one type to another, each time by another brain. */
function commitOf(from: string, to: string) {
  const [start, end] = [from, to].map((type) => log.indexOf(first(type)));
  const [before, entries] = [fold(log.slice(0, start)), log.slice(start, end + 1)];
  return () => [{ tenant: "default", id }, before, entries] as const;
}

/** The names of the spans that these commits give, if all come at once. */
async function spansOf(commits: ReturnType<ReturnType<typeof commitOf>>[]): Promise<string[]> {
  const names: string[] = [];
  const following = new Following({
    store,
    emit: (_, { description }) => names.push(description.name),
    report: (error) => expect.unreachable(String(error)),
  });
  for (const commit of commits) following.take(...commit);
  await following.finish();
  return names;
}

/** Has so many spans end at once, and stops. Returns what the operator was told by then. */
async function exported(count: number, env: NodeJS.ProcessEnv): Promise<string[]> {
  const told: string[] = [];
  const report = (error: unknown) => told.push(String(error));
  const parts = { store, gate: new TextGate([]), node: "node_1", version: "0", report };
  const traces = new Traces({ ...parts, settings: traceSettingsOf(env) ?? expect.unreachable() });
  for (const [session, before, entries] of times(count, commitOf("model.requested", "model.replied")))
    store.signals.emit("logged", entries, { session, before });
  store.signals.removeAllListeners("logged");
  await traces[Symbol.asyncDispose]();
  return [...told];
}

edge("traceLinksMax", "later messages of a turn are not linked", async (count) => {
  const reply = Promise.withResolvers();
  const session = await rig.session(steps(() => reply.promise));
  await session.send(userMessage("go"));
  await until(() => session.requests.length);
  const callers = times(count, () => crypto.randomUUID().replaceAll("-", ""));
  for (const trace of callers) {
    const headers = { traceparent: `00-${trace}-00f067aa0ba902b7-01` };
    await rig.client.beta.sessions.events.send(session.id, { events: [userMessage("more")] }, { headers });
  }
  reply.resolve({ text: "One." });
  expect((await collector.after(session)).flatMap(({ links }) => links)).toEqual(
    callers.slice(0, limits.traceLinksMax),
  );
});

edge("spanContentCharsMax", "a longer attribute is cut", async (length, isPast) => {
  const session = await rig.session(steps(bash(`head -c ${length} /dev/zero | tr '\\0' x`)));
  await session.turn();
  const results = (await collector.after(session)).flatMap(
    ({ attributes }) => attributes["gen_ai.tool.call.result"] ?? [],
  );
  expect(results).toEqual(["x".repeat(limits.spanContentCharsMax) + (isPast ? "…" : "")]);
});

test("traceResumeEntriesMax: a call that began further back gets no span from the brain that takes it up", async () => {
  const commit = commitOf("tool.finished", "tool.finished");
  const back = first("tool.finished").seq - first("model.replied").seq;
  for (const [traceResumeEntriesMax, spans] of [
    [back, ["execute_tool bash"]],
    [back - 1, []],
  ] as const) {
    using _ = lowering({ traceResumeEntriesMax });
    expect(await spansOf([commit()])).toEqual(spans);
  }
});

edge("traceBacklogMax", "later commits give no spans", async (count) => {
  const spans = await spansOf(times(count, commitOf("model.requested", "model.replied")));
  expect(spans).toHaveLength(limits.traceBacklogMax);
});

edge("spanQueueMax", "more spans than can wait are dropped, and the operator is told", async (count, isPast) => {
  using own = await startCollector();
  using _ = lowering({ spanFlushMs: 120_000 });
  // One batch is on its way, and does not wait.
  const batch = traceSettingsOf(own.env)?.batchMax ?? Number.NaN;
  const told = await exported(batch + count, own.env);
  expect(told).toEqual(isPast ? [expect.stringContaining(`${limits.spanQueueMax} are waiting`)] : []);
  expect(own.spans).toHaveLength(batch + limits.spanQueueMax);
});

test("a stop sends all that is waiting, however many batches that makes", async () => {
  using own = await startCollector();
  using _ = lowering({ spanFlushMs: 120_000 });
  expect(await exported(100, { ...own.env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: "2" })).toEqual([]);
  expect(own.spans).toHaveLength(100);
});

test("spanFlushMs: a stop waits for a collector that answers within it, and for no other", async () => {
  for (const delayMs of [limits.spanFlushMs / 5, limits.spanFlushMs + 3000]) {
    let hasAnswered = false;
    const answer = (response) => setTimeout(delayMs).then(() => (hasAnswered = !!response.end()));
    using slow = await onLoopback(createServer((request, response) => request.resume() && void answer(response)));
    expect(await exported(1, { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${slow.port}` })).toEqual([]);
    expect(hasAnswered).toBe(delayMs < limits.spanFlushMs);
    await until(() => hasAnswered);
  }
});
