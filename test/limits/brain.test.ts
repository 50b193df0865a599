/** @module-tag slow */
import { DatabaseSync } from "node:sqlite";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { defineHarness, defineTool } from "../../src/index.ts";
import { limits } from "../../src/protocol/limits.ts";
import { isSummary, overflow, printing, windowed } from "../context/support.ts";
import { sharedEmbedding } from "../library/support.ts";
import { inTurn } from "../modes/support.ts";
import { lowering } from "../support/lowered.ts";
import { until } from "../support/processes.ts";
import { ofType, resultsOf, textOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { allText, call, coordinator, start, threadsOf, wait } from "../threads/support.ts";
import { asleep, runsOf, said, workflow } from "../workflows/support.ts";
import { bound, edge, named, ofBytes, succeeding, times } from "./support.ts";

/** The brain's own limits, on a server in this process. */

type Decide = (entries: Json[], usual: Json, history: Json[]) => Json;
let decide: Decide;
const harness = defineHarness({
  name: "given",
  initial: [] as Json[],
  evolve: (entries, entry) => [...entries, entry],
  decide: ({ state, history }, usual) => decide(state, usual, history as Json[]),
});
const give = defineTool({
  name: "give",
  description: "give",
  input: { type: "object" },
  rules: { effects: [] },
  run: ({ bytes, text = "x" }: Json) => (bytes ? ofBytes(bytes) : text),
});
const rig = sharedEmbedding({ harnesses: [harness], tools: [give] });

const giving = (drover = {}) => ({ agent: { tools: [], drover: { function_tools: [{ name: "give" }], ...drover } } });

/** Its error is thrown. */
function ended(events: Json[]): Json[] {
  if (events.at(-1).stop_reason.type === "end_turn") return events;
  throw new Error(ofType(events, "session.error").at(-1).error.message);
}

bound("functionResultBytesMax", "of text", /over 4194304 bytes/, async (bytes) => {
  const { last } = await succeeding(rig, [call("give", { bytes })], giving());
  if (!last.includes(ofBytes(bytes))) throw new Error(last.slice(0, 500));
});

describe("a harness", () => {
  async function turnWith(given: Decide) {
    decide = given;
    const session = await rig.session(steps(), giving({ harness: "given" }));
    ended(await session.turn());
    return session;
  }
  const appending = (all: Json[]) =>
    turnWith(({ length }, usual) => (length < all.length ? { type: "append", entry: all[length] } : usual));
  const moveChars = JSON.stringify({ type: "append", entry: "" }).length;

  bound("harnessMovesMax", "in a row", /100 moves in a row/, (size) => appending(named(size)));
  bound("harnessTextCharsMax", "of a move", /over 1000000/, (size) => appending(["x".repeat(size - moveChars)]));
  bound(
    "harnessEntriesMax",
    "in a session",
    /past 30 entries/,
    async (size) => {
      using _ = lowering({ harnessEntriesMax: 30 });
      await appending(named(size));
    },
    { at: 30 },
  );
  test("harnessEntriesCharsMax: the entry that would pass it fails the turn", async () => {
    const large = "x".repeat(limits.harnessEntriesCharsMax / 32 - moveChars);
    await appending(times(32, () => large));
    await expect(appending(times(33, () => large))).rejects.toThrow(/past 16000000 characters/);
  });
  test("harnessCallMs: a decision that takes part of it, and one that takes more", async () => {
    using _ = lowering({ harnessCallMs: 6000 });
    const taking = (ms: number) =>
      turnWith((_entries, usual) => {
        if (usual.type === "request") for (const until = Date.now() + ms; Date.now() < until; );
        return usual;
      });
    await taking(300);
    await expect(taking(7000)).rejects.toThrow(/ran for over 6000 ms/);
  });
});

describe("the context", () => {
  const bytesPerToken = 3.5;
  const roomOf = async (options: Json) => {
    const session = await rig.session(steps(), options);
    await session.turn();
    return (await session.facts("model.requested"))[0].room;
  };
  const compactionsAfter = async (tokens: number, drover = {}) => {
    const session = await rig.session(() => ({ text: "done", usage: null }), { agent: { tools: [], drover } });
    // Two messages, since the present one is never compacted.
    for (const _ of named(2)) ended(await session.turn("x".repeat((bytesPerToken * tokens) / 2)));
    return ofType(await session.history(), "agent.thread_context_compacted").length;
  };

  test("unknownWindowTokens: a prompt takes four fifths of it", async () => {
    const room = 0.8 * limits.unknownWindowTokens;
    expect(await roomOf({ agent: { drover: { context_tokens: 1e6 } } })).toBe(room);
    expect([await compactionsAfter(room - 200), await compactionsAfter(room + 200)]).toEqual([0, 1]);
  });
  test("contextTargetTokens: holds in a larger window", async () => {
    using _ = lowering({ unknownWindowTokens: 1e6 });
    const room = limits.contextTargetTokens;
    expect([await compactionsAfter(room - 200), await compactionsAfter(room + 200)]).toEqual([0, 1]);
  });
  edge("summaryTokensMax", "a longer one loses its middle", async (size, isPast) => {
    const text = `first${"x".repeat(bytesPerToken * size - "firstlast".length)}last`;
    const session = await rig.session((seen) => ({ text: isSummary(seen) ? text : "done", usage: null }));
    for (const _ of named(2)) await session.turn("x".repeat(300_000));
    const [summary] = await session.facts("context.summarised");
    expect([/^first.*last$/s.test(summary.text), summary.text.includes("[…]")]).toEqual([true, isPast]);
  });

  /** A session with many rounds behind it, whose next request meets this many overflows. */
  async function overflowing(count: number) {
    let left = 0;
    const work = windowed(Infinity, (step) => (step < 60 ? call("give", { text: `${step} `.repeat(500) }) : undefined));
    const session = await rig.session((seen) => (!isSummary(seen) && left-- > 0 ? overflow : work(seen, [])), giving());
    await session.turn();
    left = count;
    return ended(await session.turn("again"));
  }
  bound("overflowsPerStepMax", "before one reply", /prompt is too long/, (size) => overflowing(size - 1));
  test("compactionsPerStepMax: with one fewer than a step needs, its turn ends", async () => {
    const { length } = ofType(await overflowing(2), "agent.thread_context_compacted");
    using _ = lowering({ compactionsPerStepMax: length });
    await overflowing(2);
    lowering({ compactionsPerStepMax: 1 });
    await expect(overflowing(3)).rejects.toThrow(/cannot be made to fit/);
  });

  test("transcriptPageChars: ten pages and more hold each result once, in order", async () => {
    using _ = lowering({ transcriptPageChars: 2000 });
    const reading = bash("cd /mnt/session/context/transcript; wc -c * | sort -n | tail -2; cat * | grep '^result of'");
    const script = windowed(Infinity, (step) => (step < 40 ? printing(step, 900) : step === 40 ? reading : undefined));
    const session = await rig.session(script, { agent: { drover: { context_tokens: 6000 } } });
    const [largest, , ...results] = (resultsOf(await session.turn()).at(-1) ?? "").trim().split("\n");
    expect(Number.parseInt(largest, 10)).toBeLessThan(3200);
    expect(results.length).toBeGreaterThan(25);
    expect(results).toEqual(times(results.length, (step) => `result of step ${step}.`));
  });
});

test("modelRetryBaseMs: each wait is about twice the last", async () => {
  const busy = { error: { status: 529, message: "busy" } };
  const session = await rig.session(inTurn(busy, busy, busy, { text: "done" }));
  ended(await session.turn());
  const log = await session.log();
  const waits = log.flatMap(({ fact }, index) => (fact.type === "thread.rescheduled" ? [[fact, log[index - 1]]] : []));
  expect(waits).toHaveLength(3);
  for (const [index, [{ until }, failure]] of waits.entries())
    expect(until - failure.at).toBeGreaterThanOrEqual(0.75 * limits.modelRetryBaseMs * 2 ** index);
});

test("wakeRetryMs: a brain that fails is tried again by itself, and not before", async () => {
  using database = new DatabaseSync(`${rig.server.data}/drover.sqlite`, { timeout: 30_000 });
  using _ = lowering({ wakeRetryMs: 15_000 });
  const session = await rig.session(steps());
  database.exec("create trigger full before insert on entries begin select raise(abort, 'a full disk'); end");
  await session.send(userMessage("go"));
  await until(() => rig.logged.some((line) => line.includes("a full disk")));
  database.exec("drop trigger full");
  await setTimeout(1000);
  expect(session.requests).toHaveLength(0);
  expect(said(await until(async () => session.requests.length > 0 && session.settled()))).toEqual(["done"]);
});

edge("threadDepthMax", "each worker starts the next", async (size) => {
  const session = await coordinator(
    rig,
    ({ messages }) => {
      const left = Number(/(\d+) to go/.exec(messages[0].text)?.[1]);
      return messages.length > 1 || !left ? { text: "done" } : { calls: [start("test", `${left - 1} to go`), wait] };
    },
    [{ type: "self" }],
  );
  ended(await session.turn(`${size} to go`));
  expect(await threadsOf(session)).toHaveLength(limits.threadDepthMax + 1);
  const rules = (await session.facts("tool.finished")).flatMap(({ rule }) => rule ?? []);
  expect(rules).toEqual(times(size - limits.threadDepthMax, () => "thread_depth"));
});

test("workflowMsMax: a run that sleeps for less, and one that sleeps for more", async () => {
  using _ = lowering({ workflowMsMax: 15_000 });
  const [brief, long] = [await workflow(rig, "sleep(100); return 1"), await workflow(rig, "sleep(1e6); return 1")];
  await long.send(userMessage("go"));
  await Promise.all([brief.turn(), asleep(long)]);
  await long.settled();
  expect([(await runsOf(brief))[0].result.type, (await runsOf(long))[0].result.error.type]).toEqual([
    "completed",
    "timeout_error",
  ]);
});

describe("a guarded agent", () => {
  const planning = (...plans: string[]) =>
    rig.session(() => ({ calls: [call("answer", { source: plans.shift() ?? 'return "done"' })] }), {
      agent: { tools: [], drover: { guarded: true } },
    });
  const shownAfter = async (requests: string[]) => {
    const session = await planning();
    for (const text of [...requests, "last"]) await session.turn(text);
    return allText(session.requests.at(-1));
  };

  bound("guardedPlansMax", "for one request", /plan|workflow/, async (size) => {
    const session = await planning(...times(size - 1, () => 'throw new Error("no")'));
    expect(ofType(ended(await session.turn()), "agent.message").map(textOf)).toEqual(["done"]);
  });
  edge("guardedRequestsKept", "the oldest is forgotten", async (size, isPast) => {
    const shown = await shownAfter(named(size - 1, "wish "));
    expect(["wish 0\n", "wish 1\n"].map((text) => shown.includes(text))).toEqual([!isPast, true]);
  });
  edge("guardedHistoryCharsMax", "a request is shown whole or not at all", async (size, isPast) => {
    const [around] = /# Request 1.*(?=\n\n# Request 2)/s.exec(await shownAfter(["x"])) ?? [""];
    expect((await shownAfter(["x".repeat(size - around.length + 1)])).includes("# Request 1")).toBe(!isPast);
  });
});
