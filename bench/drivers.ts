import { chmodSync, mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { installDriver } from "../src/cli/setup.ts";
import { cellAt, prepareCell, removeTree } from "../src/hand/cell.ts";
import type { Driver, Guest } from "../src/hand/drivers/driver.ts";
import { ownDrivers } from "../src/hand/drivers/index.ts";
import { treeOf } from "../src/hand/quotas/process-tree.ts";
import { runChecked } from "../src/hand/tools/script.ts";
import { bash } from "../src/hand/tools/shell.ts";
import { cacheDir, findProgram } from "../src/host/programs.ts";
import { isolations } from "../src/protocol/sandbox.ts";
import { heading, median, row, timed } from "./report.ts";

const guests = 3;
const calls = 11;
/** A model thinks between calls, so a guest has finished with one before the next. */
const restMs = 200;

/** Each driver alone, with no hand, log or checkpoint. */
export async function benchDrivers(): Promise<void> {
  const { env } = process;
  await using cleanUp = new AsyncDisposableStack();
  const folder = cleanUp.adopt(mkdtempSync(join(tmpdir(), "drover-bench-")), removeTree);
  chmodSync(folder, 0o755);
  for (const name of isolations) await installDriver(name, env, console.log);
  const bubblewrap = findProgram("bwrap", env) ?? "bwrap";
  const drivers = ownDrivers({ bubblewrap, cache: cacheDir(env), scratch: join(folder, "scratch"), secretFolders: [] });

  heading("A driver alone, ms", "start", "first bash", "later bash", "bare command", "idle, MB");
  for (const [name, driver] of drivers) {
    const runs: number[][] = [];
    for (let index = 0; index < guests; index++) runs.push(await measure(driver, join(folder, `${name}-${index}`)));
    row(name, ...(runs[0] ?? []).map((_, column) => median(runs.map((run) => run[column] ?? Number.NaN))));
  }
}

async function measure(driver: Driver, folder: string): Promise<number[]> {
  const cell = cellAt(folder, { mounts: [], quotas: {} });
  prepareCell(cell);
  const begun = performance.now();
  const guest = await driver.start(cell);
  const startMs = performance.now() - begun;
  await using cleanUp = new AsyncDisposableStack();
  cleanUp.defer(() => guest.stop());

  const { signal } = new AbortController();
  const context = {
    sandbox: { tenant: "bench", id: "bench" },
    shell: undefined,
    guest: async () => guest,
    restart: () => guest.stop(),
    proxyVariables: {},
    overQuota: signal,
    signal,
  };
  const repeat = async (work: () => Promise<unknown>) => {
    const times = [];
    for (let call = 0; call < calls; call++) times.push(await setTimeout(restMs).then(() => timed(work)));
    return times;
  };
  const idleMb = pssMb(guest);
  const [first = Number.NaN, ...later] = await repeat(async () => {
    if ((await bash(context, { command: "echo hi" })).is_error) throw new Error("A command failed.");
  });
  return [startMs, first, median(later), median(await repeat(() => runChecked(context, "echo hi"))), idleMb];
}

function pssMb({ pid }: Guest): number {
  const kilobytesOf = (id: number) => {
    try {
      return Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${id}/smaps_rollup`, "utf8"))?.[1] ?? 0);
    } catch {
      // It has ended since it was listed.
      return 0;
    }
  };
  return [...treeOf(pid)].reduce((sum, process) => sum + kilobytesOf(process.pid), 0) / 1024;
}
