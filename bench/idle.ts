import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { removeTree } from "../src/hand/cell.ts";
import { limits } from "../src/protocol/limits.ts";
import type { BenchModel } from "./model.ts";
import { heading, median, row } from "./report.ts";

const rounds = 5;
const restMs = limits.memoryLookEveryMs + 500;
const drover = join(import.meta.dirname, "..", "bin", "drover.js");
const bareServer = `require("node:http").createServer().listen(0, "127.0.0.1", () => console.log("listening"))`;

/** In MB. What is resident and not the process's own is mostly Node's code, which all of its processes share. */
function memoryOf(pid: number | undefined) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const field = (name: string) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(status)?.[1]) / 1024;
  return { resident: field("VmRSS"), own: field("RssAnon") };
}

type Memory = ReturnType<typeof memoryOf>;
type Sample = { readyMs: number; server: Memory; hand?: Memory };

/** Times a server from its spawn to its first line, which says that it listens. */
async function start(args: string[], cwd: string, env: NodeJS.ProcessEnv) {
  const began = performance.now();
  const server = spawn(process.execPath, args, { cwd, env, stdio: ["ignore", "pipe", "ignore"] });
  const ended = once(server, "exit");
  await once(server.stdout, "data", { signal: AbortSignal.timeout(30_000) });
  return {
    readyMs: performance.now() - began,
    memory: () => memoryOf(server.pid),
    async [Symbol.asyncDispose]() {
      server.kill();
      await ended;
    },
  };
}

/** What `drover serve` costs with its defaults and nothing to do, beside Node's own HTTP server. */
export async function benchIdle(model: BenchModel): Promise<void> {
  await using held = new AsyncDisposableStack();
  const scratch = held.adopt(mkdtempSync(join(tmpdir(), "drover-bench-")), removeTree);
  const { PATH, HOME } = process.env;

  async function bare(): Promise<Sample> {
    await using server = await start(["--eval", bareServer], scratch, { PATH });
    return { readyMs: server.readyMs, server: server.memory() };
  }

  async function serve(data: string, compiled: string): Promise<Sample> {
    const env = { PATH, HOME, DROVER_API_KEY: "bench", ANTHROPIC_BASE_URL: model.url, NODE_COMPILE_CACHE: compiled };
    await using server = await start([drover, "serve", "--port", "0", "--data", data], scratch, env);
    await setTimeout(restMs);
    const hand = memoryOf(Number(readFileSync(join(scratch, data, "hand", "hand.pid"), "utf8")));
    return { readyMs: server.readyMs, server: server.memory(), hand };
  }

  // Each finds what the one before it has left.
  const cases: Record<string, (round: number) => Promise<Sample>> = {
    "A bare Node server": bare,
    "The first start after installing": (round) => serve(`first-${round}`, `compiled-${round}`),
    "A new data folder": (round) => serve(`data-${round}`, `compiled-${round}`),
    "An existing data folder": (round) => serve(`data-${round}`, `compiled-${round}`),
  };
  const results = Object.entries(cases).map(([label, run]) => ({ label, run, samples: [] as Sample[] }));
  for (let round = 0; round < rounds; round++) for (const { run, samples } of results) samples.push(await run(round));

  const figure = (samples: Sample[], of: (sample: Sample) => number | undefined) =>
    median(samples.flatMap((sample) => of(sample) ?? []));
  const floor = results[0]?.samples ?? [];
  heading("Idle: time until ready", "ms", "ratio");
  for (const { label, samples } of results) {
    const [ms = 0, bareMs = 0] = [samples, floor].map((each) => figure(each, ({ readyMs }) => readyMs));
    row(label, ms, ms / bareMs);
  }
  for (const part of ["server", "hand"] as const) {
    heading(`Idle: memory of the ${part}`, "resident, MB", "ratio", "its own, MB");
    for (const { label, samples } of results.filter(({ samples }) => samples[0]?.[part])) {
      const resident = figure(samples, (sample) => sample[part]?.resident);
      const own = figure(samples, (sample) => sample[part]?.own);
      row(label, resident, resident / figure(floor, ({ server }) => server.resident), own);
    }
  }
}
