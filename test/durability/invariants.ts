import { expect } from "vitest";
import type { Entry } from "../../src/protocol/entries.ts";
import { evolve, initialState } from "../../src/session/evolve.ts";
import { progressOf } from "../../src/session/progress.ts";
import { hasTurn } from "../../src/session/threads/tree.ts";
import { keepsTurn, type OpenCall } from "../../src/session/turn.ts";
import { firstBreak } from "../../src/store/chain.ts";
import type { Simulation } from "./simulation.ts";

/** What holds for the log of any session, whatever it did and wherever its brain died. */
export function expectSound(run: Simulation): void {
  expectDurable(run);
  expectCommandsOnce(run);
  expectTrueStatus(run.log);
  expectAtRest(run);
  for (const [thread, own] of Map.groupBy(run.log, (entry) => entry.thread)) {
    expectClosedOnce(own, run.state.threads[thread]?.turn.calls ?? []);
    expectInterruptsHeeded(run.log, thread);
    if (thread !== run.state.primary) expectReportedOnce(own);
  }
}

const factsOf = (entries: readonly Entry[], ...types: string[]) =>
  entries.map(({ fact }) => fact).filter(({ type }) => types.includes(type));

function expectDurable({ log, session, acknowledged, published, violations }: Simulation): void {
  const ids = new Set(log.map(({ id }) => id));
  expect(
    acknowledged.filter((id) => !ids.has(id)),
    "what was acknowledged is in the log",
  ).toEqual([]);
  expect(
    published.map(({ seq }) => log[seq - 1]),
    "what was streamed is in the log",
  ).toMatchObject(JSON.parse(JSON.stringify(published)));
  expect(firstBreak(session, log), "the chain is whole").toBeUndefined();
  expect(violations, "each effect had its intent, and each request was valid").toEqual([]);
}

function expectCommandsOnce({ log, ran, scenario, outputOf }: Simulation): void {
  expect(new Set(ran.map(({ id }) => id)).size, "no command ran twice").toBe(ran.length);
  const started = new Set(factsOf(log, "tool.started").map(({ call_id }) => call_id));
  for (const { call_id, runner, result } of factsOf(log, "tool.finished")) {
    if (runner !== "sandbox" || !started.has(call_id)) continue;
    const { text } = result.content[0];
    if (/interrupted/.test(text) || (scenario.handDies && /unknown/.test(text))) continue;
    const call = ran.find(({ id }) => id === call_id);
    expect(text, "a started command ran, and its result was kept").toBe(call && outputOf(call).toWellFormed());
  }
}

/** The session never says that it is idle while a thread runs, nor twice that it runs, and is active only while one does. */
function expectTrueStatus([first, ...rest]: readonly Entry[]): void {
  const lies = [];
  let before = initialState(first);
  for (const entry of rest) {
    const state = evolve(before, entry);
    const isRunning = Object.values(state.threads).some(({ status }) => status === "running");
    if (isRunning && state.status !== "running") lies.push(`${state.status} at ${entry.seq}`);
    if (entry.fact.type === "session.started" && before.status === "running")
      lies.push(`started again at ${entry.seq}`);
    const hadRunning = Object.values(before.threads).some(({ status }) => status === "running");
    if (!hadRunning && state.spent.active_ms > before.spent.active_ms) lies.push(`active up to ${entry.seq}`);
    before = state;
  }
  expect(lies, "the session's status was that of its threads").toEqual([]);
}

function expectAtRest({ row, state }: Simulation): void {
  expect(row, "the session came to rest by itself").toMatchObject({
    status: "idle",
    due_at: null,
    progress: progressOf(state),
  });
  const threads = Object.values(state.threads);
  expect(
    threads.filter((thread) => hasTurn(thread) && thread.lastStop?.reason !== "waiting").map(({ thread }) => thread),
    "no turn was left under way",
  ).toEqual([]);
  expect(
    threads.flatMap((each) => each.mailbox.filter(({ wakes, kind }) => wakes && !(kind === "report" && hasTurn(each)))),
    "all mail was read, but for reports to a thread that waits for more",
  ).toEqual([]);
}

/** Only a thread that waits for others has calls `open`. */
function expectClosedOnce(own: readonly Entry[], open: readonly OpenCall[]): void {
  expect(
    own.flatMap(({ fact }) => fact.request_id ?? []),
    "each request was closed once, on its thread",
  ).toEqual(own.filter(({ fact }) => fact.type === "model.requested").map(({ id }) => id));
  const asked = own.flatMap(({ fact }) => fact.parts ?? []).flatMap((part) => part.id ?? []);
  const answered = factsOf(own, "tool.finished", "user.custom_tool_result").map(
    (fact) => fact.call_id ?? fact.custom_tool_use_id,
  );
  answered.push(...open.map(({ call }) => call.id));
  expect(answered.toSorted(), "each call has one result, on its thread").toEqual(asked.toSorted());
}

function expectInterruptsHeeded(log: readonly Entry[], thread: string): void {
  const begun = [];
  let [hasOpenTurn, isInterrupted] = [false, false];
  for (const { seq, fact, thread: own } of log) {
    if (fact.type === "user.interrupt" && (fact.session_thread_id ?? thread) === thread) isInterrupted = hasOpenTurn;
    if (own !== thread) continue;
    if (fact.type === "thread.started") hasOpenTurn = true;
    if (fact.type === "thread.stopped" && !keepsTurn(fact.stop)) hasOpenTurn = isInterrupted = false;
    if (isInterrupted && (fact.type === "model.requested" || fact.type === "tool.started")) begun.push(seq);
  }
  expect(begun, "nothing began between an interrupt and its stop").toEqual([]);
}

/** Only a thread that is about to be archived ends a turn with no report. */
function expectReportedOnce(own: readonly Entry[]): void {
  const story = own.map(({ fact }) => {
    if (fact.type === "thread.stopped" && !keepsTurn(fact.stop)) return "ended ";
    if (fact.type === "thread.mailed" && fact.kind === "report") return "reported ";
    return fact.type === "thread.archived" ? "archived" : "";
  });
  expect(story.join(""), "each turn was reported once").toMatch(/^(ended reported )*((ended )?archived)?$/);
}
