import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Journal } from "../../src/hand/journal.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/processes.ts";
import { generated } from "./generated.ts";
import { expectSound } from "./invariants.ts";
import type { Scenario } from "./scenario.ts";
import { Simulation } from "./simulation.ts";

const firstSeed = Number(process.env.SIMULATION_SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.SIMULATION_SEEDS ?? 3) }, (_, index) => firstSeed + index);
/** A scenario is long, so one run of it has many crashes, this many points apart. Past its length, each has one. */
const stride = Number(process.env.SIMULATION_STRIDE ?? 19);
const scenarios = Object.entries(import.meta.glob("./scenarios/*.ts", { eager: true, import: "default" })).map(
  ([path, scenario]) => [basename(path, ".ts"), scenario],
);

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
  await crashEverywhere(await generated(seed), Infinity);
});

test.each(seeds.slice(0, Math.ceil(seeds.length / 3)))("they hold for each thread of tree %i", async (seed) => {
  await crashEverywhere(await generated(seed, "tree"), stride);
});

test.each(scenarios)("the scenario %s ends the same, wherever the crashes fall", async (_name, scenario) => {
  await crashEverywhere(() => scenario, stride);
});

test("the generated sessions reach every kind of work", async () => {
  const play = async (_, index) => check((await generated(index + 1))(), 0, Infinity);
  const runs = await Promise.all(Array.from({ length: 30 }, play));
  const kinds = new Set(runs.flatMap(({ log }) => log.map(({ fact }) => fact.type)));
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

/** The runs go side by side, so that they share their commits. */
async function crashEverywhere(scenario: () => Scenario, apart: number) {
  const { points } = await check(scenario(), 0, Infinity);
  expect(points).toBeGreaterThan(10);
  const runs = Array.from({ length: Math.min(points, apart) }, (_, index) => check(scenario(), index + 1, apart));
  await Promise.allSettled(runs);
  await Promise.all(runs);
}

async function check(scenario: Scenario, first: number, apart: number) {
  const run = new Simulation(parts, scenario, (point) => point % apart === first % apart);
  try {
    await run.play();
    expectSound(run);
    scenario.verify(run);
    return run;
  } catch (error) {
    const story = run.log.map(({ seq, thread, fact }) =>
      [seq, thread.slice(-2), fact.type, fact.stop?.reason].join(" "),
    );
    error.message += `\nThe first crash was at point ${first}. The log:\n${story.join("\n")}`;
    throw error;
  }
}
