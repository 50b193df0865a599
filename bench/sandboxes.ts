import { execFile } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { installDriver } from "../src/cli/setup.ts";
import { installProgram } from "../src/host/install.ts";
import { type Isolation, isolations } from "../src/protocol/sandbox.ts";
import { type Drover, startDrover } from "./contenders.ts";
import { startHand } from "./hand.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, median, row, timed } from "./report.ts";

const command = "/bin/true";

export async function benchSandboxes(model: BenchModel): Promise<void> {
  await firstCalls(model);
  await besideSandboxRuntime();
  await crowd(model);
}

async function handOf({ client }: Drover) {
  const [hand] = (await client.get("/drover/v1/hands")).data;
  if (!hand) throw new Error("There is no hand.");
  return hand;
}

/** From a call's intent to its result in the log, so one commit is included. The model takes a moment to think. */
async function firstCalls(model: BenchModel): Promise<void> {
  for (const name of isolations) await installDriver(name, process.env, console.log);
  await using drover = await startDrover(model.url);
  const id = model.add((body) =>
    count(body, '"tool_result"') < 2 ? { call: { name: "bash", input: { command } }, afterMs: 150 } : {},
  );
  async function callsOf(session: string): Promise<number[]> {
    const { data } = await drover.client.get("/drover/v1/sessions/:session/log", { params: { session } });
    const timesOf = (type: string) => data.flatMap(({ fact, at }) => (fact.type === type ? at : []));
    const started = timesOf("tool.started");
    return timesOf("tool.finished").map((at, index) => at - (started[index] ?? Number.NaN));
  }
  heading("A session's calls, ms", "first", "second");

  async function measure(label: string, options: { driver: Isolation; pool_max: number }, rounds: number) {
    const environment = await drover.client.post("/v1/environments", {
      body: { name: label, config: { type: "cloud", networking: { type: "limited" } }, drover: options },
    });
    const isWarm = async () => (await handOf(drover)).pools.some((pool) => pool.environment_id === environment.id);
    const [firsts, seconds]: [number[], number[]] = [[], []];
    for (let round = 0; round <= rounds; round++) {
      const session = await drover.create(`anthropic/${id}`, {}, environment.id);
      const turn = await drover.ready(session);
      while (round > 0 && options.pool_max > 0 && !(await isWarm())) await setTimeout(50);
      if (!(await turn())) throw new Error(`A session failed on ${options.driver}.`);
      const [first = 0, second = 0] = await callsOf(session);
      if (round > 0) [firsts[round - 1], seconds[round - 1]] = [first, second];
      await drover.client.delete("/v1/sessions/:session", { params: { session } });
      await setTimeout(60);
    }
    if (label !== "warm-up") row(label, median(firsts), median(seconds));
  }

  await measure("warm-up", { driver: "bubblewrap", pool_max: 0 }, 30);
  const { drivers } = await handOf(drover);
  for (const driver of isolations) {
    const unavailable = drivers.find(({ name }) => name === driver)?.unavailable;
    if (unavailable) throw new Error(`The driver ${driver} cannot be measured: ${unavailable}`);
    const isQuick = driver === "bubblewrap";
    await measure(`${driver}, started for it`, { driver, pool_max: 0 }, isQuick ? 21 : 1);
    await measure(`${driver}, from the pool`, { driver, pool_max: 1 }, isQuick ? 21 : 5);
  }
}

/** Drover's is one request to the hand, with its journal's fsync. The library's is wrapping the command and running it. */
async function besideSandboxRuntime(): Promise<void> {
  await installProgram({ program: "rg", apt: "ripgrep" }, process.env, console.log);
  await using hand = await startHand();
  const sandbox = await hand.open();
  await SandboxManager.initialize({
    network: { allowedDomains: [], deniedDomains: [] },
    filesystem: { denyRead: [], allowWrite: [sandbox.workspace], denyWrite: [] },
  });
  const before = process.cwd();
  // The library searches the working directory before each command, so that should be the empty workspace.
  process.chdir(sandbox.workspace);
  const [ours, theirs]: [number[], number[]] = [[], []];
  for (let round = 0; round < 10; round++) {
    for (let call = 0; call < 20; call++) ours.push(await timed(() => sandbox.run(command)));
    for (let call = 0; call < 4; call++) {
      theirs.push(
        await timed(async () => promisify(execFile)("sh", ["-c", await SandboxManager.wrapWithSandbox(command)])),
      );
      SandboxManager.cleanupAfterCommand();
    }
  }
  process.chdir(before);
  await SandboxManager.reset();
  heading("A command, beside sandbox-runtime", "Drover", "the library", "times faster");
  row(`${command}, ms`, median(ours), median(theirs), median(theirs) / median(ours));
}

const read = (path: string) => readFileSync(path, "utf8");
const isZombie = (pid: string) => /\) Z /.test(read(`/proc/${pid}/stat`));

function descendantsOf(pid: string): string[] {
  const children = globSync(`/proc/${pid}/task/*/children`).flatMap((file) => read(file).split(" ").filter(Boolean));
  return children.flatMap((child) => [child, ...descendantsOf(child)]);
}

async function crowd(model: BenchModel): Promise<void> {
  const sandboxes = 500;
  await using drover = await startDrover(model.url, { sandboxes: { pool_max: 0 } });
  const id = model.add((body) =>
    count(body, '"tool_result"') === 0 ? { call: { name: "bash", input: { command: "echo > f" } } } : {},
  );
  await handOf(drover);
  const hand = read(join(drover.data, "hand", "hand.pid")).trim();
  const pssOf = (pid: string) => Number(/^Pss:\s+(\d+)/m.exec(read(`/proc/${pid}/smaps_rollup`))?.[1]) / 1024;
  const census = () => ({
    processes: descendantsOf(hand).length,
    mounts: read(`/proc/${hand}/mountinfo`).split("\n").length,
    cgroups: globSync(`/sys/fs/cgroup/**/drover-*-${hand}/*/cgroup.procs`).length,
    folders: globSync(["default/*", ".cells/*"], { cwd: join(drover.data, "hand", "sandboxes") }).length,
  });
  const [before, handBefore] = [census(), pssOf(hand)];

  const sessions: string[] = [];
  const start = async () => {
    const session = await drover.create(`anthropic/${id}`);
    if (!(await (await drover.ready(session))())) throw new Error("A session failed.");
    sessions.push(session);
  };
  while (sessions.length < sandboxes) await Promise.all(Array.from({ length: 10 }, start));
  const isPaused = async () => (await handOf(drover)).sandboxes.paused === sandboxes;
  while (!(await isPaused())) await setTimeout(200);
  const live = census();
  const own =
    descendantsOf(hand)
      .filter((pid) => !isZombie(pid))
      .reduce((total, pid) => total + pssOf(pid), 0) / sandboxes;
  heading(`${sandboxes} live sandboxes`, "MB each");
  row("PSS of their processes", own);
  row("  with their share of the hand's growth", own + (pssOf(hand) - handBefore) / sandboxes);

  await Promise.all(sessions.map((session) => drover.client.delete("/v1/sessions/:session", { params: { session } })));
  const folders = () => globSync(".cells/*", { cwd: join(drover.data, "hand", "sandboxes") }).length;
  for (let waited = 0; folders() > 0 && waited < 600; waited++) await setTimeout(100);
  await setTimeout(500);
  const after = census();
  heading("What they hold", "live", "once deleted");
  for (const kind of ["processes", "mounts", "cgroups", "folders"] as const)
    row(kind, live[kind] - before[kind], after[kind] - before[kind]);
}
