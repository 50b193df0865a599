import { join } from "node:path";
import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Journal } from "../../src/hand/journal.ts";
import { fold } from "../../src/session/evolve.ts";
import { progressOf } from "../../src/session/progress.ts";
import { firstBreak } from "../../src/store/chain.ts";
import { findSession } from "../../src/store/sessions.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/processes.ts";
import { callKinds, Simulation } from "./simulation.ts";

const sometimes = (...values) => fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, fc.constantFrom(...values));
const plans = fc.record({
  turns: fc.integer({ min: 1, max: 2 }),
  handDies: fc.boolean(),
  hasFallback: fc.boolean(),
  answers: fc.array(fc.constantFrom("allow", "allow", "deny", "interrupt"), { maxLength: 6 }),
  replies: fc.array(
    fc.record({
      calls: fc.array(fc.constantFrom("bash", "bash", ...callKinds), { maxLength: 4 }),
      error: sometimes("overloaded", "empty_reply", "rejected", "context_overflow"),
      duringRequest: sometimes("message", "interrupt"),
      duringCall: sometimes("message", "interrupt"),
    }),
    { minLength: 2, maxLength: 6 },
  ),
});

const firstSeed = Number(process.env.SIMULATION_SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.SIMULATION_SEEDS ?? 16) }, (_, index) => firstSeed + index);

let parts;
beforeAll(async () => {
  const folder = scratchFolder();
  const database = openSqlite(join(folder, "test.sqlite"));
  parts = {
    database,
    store: await Store.open(database, folderBlobs(folder)),
    journal: await Journal.open(join(folder, "journal")),
  };
});
afterAll(() => Promise.all([parts.store.close(), parts.journal.close()]));

test.each(seeds)("promises 1 to 4 hold through a crash at every point of session %i", async (seed) => {
  const [plan] = await fc.sample(plans, { seed, numRuns: 1, unbiased: true });
  const { points } = await check(plan, 0);
  expect(points).toBeGreaterThan(10);
  for (let crashAt = 1; crashAt <= points; crashAt++) await check(plan, crashAt);
});

test("the generated sessions reach every kind of work", async () => {
  const kinds = new Set();
  for (let seed = 1; seed <= 30; seed++) {
    const [plan] = await fc.sample(plans, { seed, numRuns: 1, unbiased: true });
    for (const { fact } of await (await new Simulation(parts, plan, 0).play()).log()) kinds.add(fact.type);
  }
  const wanted = [
    "user.interrupt",
    "user.tool_confirmation",
    "user.custom_tool_result",
    "thread.rescheduled",
    "context.masked",
    "model.summarised",
    "tool.deferred",
  ];
  expect([...kinds]).toEqual(expect.arrayContaining(wanted));
});

async function check(plan, crashAt) {
  const run = await new Simulation(parts, plan, crashAt).play();
  const log = await run.log();
  const facts = (type) => log.map(({ fact }) => fact).filter((fact) => fact.type === type);
  const holds = (value, what) => expect(value, `${what}, with a crash at point ${crashAt}`);

  holds(
    log.map(({ id }) => id),
    "what was acknowledged is in the log",
  ).toEqual(expect.arrayContaining(run.acknowledged));
  holds(
    run.published.map(({ seq }) => log[seq - 1]),
    "what was streamed is in the log",
  ).toMatchObject(JSON.parse(JSON.stringify(run.published)));
  holds(firstBreak(run.session, log), "the chain is whole").toBeUndefined();

  holds(run.violations, "each effect had its intent, and each request was valid").toEqual([]);
  const row = await findSession(run.store, run.session);
  holds(row, "the session came to rest by itself").toMatchObject({
    status: "idle",
    due_at: null,
    progress: progressOf(fold(log)),
  });
  const requests = log.filter(({ fact }) => fact.type === "model.requested").map(({ id }) => id);
  holds(
    log.flatMap(({ fact }) => fact.request_id ?? []),
    "each request was closed once",
  ).toEqual(requests);

  const story = log.map(({ fact }) => fact.type).join(" ");
  holds(story, "nothing began between an interrupt and its stop").not.toMatch(
    /user\.interrupt(?! thread\.started user\.message)( (?!thread\.stopped)\S+)* (model\.requested|tool\.started)/,
  );

  holds(new Set(run.runs).size, "no command ran twice").toBe(run.runs.length);
  const asked = facts("model.replied").flatMap(({ parts: written }) => written.flatMap((part) => part.id ?? []));
  const answered = [...facts("tool.finished"), ...facts("user.custom_tool_result")].map(
    (fact) => fact.call_id ?? fact.custom_tool_use_id,
  );
  holds(answered.toSorted(), "each call has one result").toEqual(asked.toSorted());
  for (const { call_id } of facts("tool.started")) {
    const { text } = facts("tool.finished").find((fact) => fact.call_id === call_id).result.content[0];
    if (/interrupted/.test(text) || (plan.handDies && /unknown/.test(text))) continue;
    holds(
      [text.split(" filler")[0], run.runs.includes(call_id)],
      "a started command ran, and its result was kept",
    ).toEqual([`ran ${call_id} \ufffd`, true]);
  }

  holds(
    log.slice(-2).map(({ fact }) => fact),
    "the last message was answered",
  ).toMatchObject([{ type: "model.replied" }, { stop: { reason: "end_turn" } }]);
  return run;
}
