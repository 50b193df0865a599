import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { newDeployment } from "../../src/api/deployments/definition.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { startSchedules } from "../../src/jobs/schedules.ts";
import { nextFiring } from "../../src/protocol/cron.ts";
import { limits } from "../../src/protocol/limits.ts";
import { findDeployment, passTime, saveDeployment } from "../../src/store/deployments/deployments.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { cron, deploying } from "../deployments/support.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { edge, times } from "./support.ts";

const nine = Date.parse("2030-01-01T09:00Z");
let store: Store;

beforeEach(async () => {
  store = await Store.open(openSqlite(join(scratchFolder(), "test.sqlite")), folderBlobs(scratchFolder()));
  vi.useFakeTimers({ now: nine - 3_600_000, toFake: ["Date", "performance", "setTimeout", "clearTimeout"] });
});
afterEach(async () => {
  vi.useRealTimers();
  await store.close();
});

/** Lets the time pass, and the job and the store finish what that brings. */
async function pass(ms: number): Promise<void> {
  await vi.advanceTimersByTimeAsync(ms);
  for (let turn = 0; turn < 20; turn++) await setImmediate().then(() => vi.advanceTimersByTimeAsync(0));
}

async function dueAtNine(minute = 0): Promise<string> {
  const params: Json = deploying("agent_a", { schedule: cron(`${minute} 9 * * *`) });
  const made = newDeployment(params, { type: "agent", id: "agent_a", version: 1 }, { actor: "key_a", now: 0 });
  return (await store.transaction((tx) => saveDeployment(tx, "default", made, Date.now()))).id;
}

/** The scheduler, with `run` in place of starting a session. */
async function scheduler(run: () => unknown = () => {}) {
  const tries: { id: string; isLastTry: boolean }[] = [];
  const said: string[] = [];
  const job = startSchedules({
    store,
    async fire(firing, isLastTry) {
      tries.push({ id: firing.id, isLastTry });
      await run();
      await store.transaction(async (tx) => passTime(tx, (await findDeployment(tx, firing)) as Json, firing.due_at));
    },
    say: (line) => said.push(line),
    report: (error) => said.push(String(error)),
  });
  await pass(0);
  return Object.assign(job, { tries, said });
}

edge(
  "firingLateMs",
  "after a time with no server",
  async (lateMs, isPast) => {
    vi.setSystemTime(nine - 1);
    await dueAtNine();
    vi.setSystemTime(nine + lateMs);
    await using job = await scheduler();
    expect([job.tries.length, job.said]).toEqual(isPast ? [0, [expect.stringContaining("missed its")]] : [1, []]);
  },
  { at: limits.firingLateMs - 1 },
);

edge("firingLastTryMs", "before it is too late", async (leftMs, isPast) => {
  vi.setSystemTime(nine - 1);
  const id = await dueAtNine();
  vi.setSystemTime(nine + limits.firingLateMs - leftMs);
  await using job = await scheduler();
  expect(job.tries).toEqual([{ id, isLastTry: !isPast }]);
});

test("firingRetryMs: a fault is tried again after it, and not before", async () => {
  await dueAtNine();
  vi.setSystemTime(nine);
  await using job = await scheduler(() => Promise.reject(new Error("a fault")));
  for (const count of [1, 2, 3]) {
    expect(job.tries).toHaveLength(count);
    await pass(limits.firingRetryMs - 1);
    expect(job.tries).toHaveLength(count);
    await pass(1);
  }
});

test("schedulesEveryMs: a jump of the clock is seen at the next look", async () => {
  await dueAtNine();
  await using job = await scheduler();
  vi.setSystemTime(nine);
  await pass(limits.schedulesEveryMs - 1);
  expect(job.tries).toHaveLength(0);
  await pass(1);
  expect(job.tries).toHaveLength(1);
});

const { firingsAtOnce } = limits;
test.each([firingsAtOnce, firingsAtOnce + 1, 10 * firingsAtOnce])(
  "firingsAtOnce: of %i that are due, the earliest go first, and each goes once",
  async (count) => {
    const minutes = times(count, (index) => Math.floor((count - 1 - index) / firingsAtOnce));
    const ids = await Promise.all(minutes.map((minute) => dueAtNine(minute)));
    vi.setSystemTime(nine + 10 * 60_000);
    const held: (() => void)[] = [];
    await using job = await scheduler(() => new Promise<void>((resolve) => held.push(resolve)));
    const atOnce: number[] = [];
    while (held.length > 0) {
      atOnce.push(held.length);
      for (const resolve of held.splice(0)) resolve();
      await pass(0);
    }
    expect(Math.max(...atOnce)).toBe(firingsAtOnce);
    expect(job.tries.map(({ id }) => minutes[ids.indexOf(id)])).toEqual(minutes.toReversed());
    expect(job.tries.map(({ id }) => id).sort()).toEqual(ids.toSorted());
  },
);

test("cronSearchDays: it spans the longest gap between two firings, and a day less than that gap does not", () => {
  const [from, to] = ["2088-02-29T00:00Z", "2128-02-29T00:00Z"].map(Date.parse);
  const next = () => nextFiring(cron("0 0 29 2 */7"), from + 86_400_000 * 2);
  expect(next()).toBe(to);
  const days = (to - from) / 86_400_000 - 2;
  for (const cronSearchDays of [days, days - 1]) {
    using _ = lowering({ cronSearchDays });
    expect(next()).toBe(cronSearchDays === days ? to : null);
  }
});
