import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { DroverClient } from "../../src/client/index.ts";
import { findProgram } from "../../src/host/programs.ts";
import { diceOf } from "../chaos/dice.ts";
import { lastingPort, until } from "../cluster/launch.ts";
import { Node } from "../cluster/nodes.ts";
import { findLeftovers, handOf, processesIn, takeSample } from "./gauges.ts";
import { prepareJobs } from "./jobs.ts";
import { type Outside, startOutside } from "./outside.ts";
import type { Sample } from "./verdict.ts";
import { Worker } from "./worker.ts";

export interface Soak {
  readonly folder: string;
  readonly seed: number;
  readonly minutes: number;
  readonly leak: boolean;
  readonly onSample: (sample: Sample, kills: readonly string[]) => void;
}

/** A round starts each job twice over `workMs`, lets them end, clears up, rests, and takes a sample. */
const roundMs = 30_000;
const workMs = 20_000;
/** For the collector, the reaper and the pools to catch up. */
const restMs = 3000;
const jobMs = 120_000;
/** Before them, the gauges are read as they stand with nothing killed. */
const firstRoundWithKills = 3;

async function serverIn({ folder, leak }: Soak, outside: Outside, key: string): Promise<Node> {
  const probe = join(import.meta.dirname, "probe.ts");
  // A pool follows the demand, and with room for one it is the same at each sample.
  const config = { egress: { allow_private: ["127.0.0.1"] }, sandboxes: { pool_max: 1, modules: [probe] } };
  writeFileSync(join(folder, "drover.yaml"), JSON.stringify(config));
  mkdirSync(join(folder, "tmp"));
  return new Node({
    name: "server",
    data: join(folder, "data"),
    port: await lastingPort(),
    // V8 doubles its young generation when it likes, which would look like a leak of up to 100 MB.
    command: [
      process.execPath,
      "--max-semi-space-size=8",
      "--import",
      probe,
      join(import.meta.dirname, "..", "..", "bin", "drover.js"),
    ],
    args: ["serve"],
    env: {
      PATH: ["/usr/bin", "/bin", dirname(findProgram("bwrap", process.env) ?? "/bin/bwrap")].join(":"),
      HOME: folder,
      TMPDIR: join(folder, "tmp"),
      DROVER_API_KEY: key,
      ANTHROPIC_BASE_URL: outside.modelUrl,
      ANTHROPIC_API_KEY: `sk-${randomUUID()}`,
      ...(leak && { SOAK_LEAK: "1" }),
    },
    ready: /listening on/,
  });
}

/** Sandboxes are killed throughout. The server and the hand are killed only in the first two fifths. */
export async function runSoak(soak: Soak) {
  const { folder } = soak;
  const rounds = Math.round((soak.minutes * 60_000) / roundMs);
  const firstCalm = Math.round(rounds * 0.4);
  const key = randomUUID();
  await using started = new AsyncDisposableStack();
  const outside = started.use(await startOutside());
  const server = await serverIn(soak, outside, key);
  started.defer(async () => {
    await server.stop();
    await until(() => processesIn(folder).length === 0, 30_000, 500).catch(() => kill(handOf(server.data)));
  });
  await server.start();
  const client = new DroverClient({ url: server.url, key });
  const { jobs, resident } = await prepareJobs(client, outside);

  const seen = { samples: [] as Sample[], kills: [] as string[], troubles: [] as string[], sessions: 0, calls: 0 };
  const hands = new Set<number>();
  const liveHand = () => {
    const pid = handOf(server.data);
    if (pid) hands.add(pid);
    return pid;
  };
  const newWorker = () => new Worker(client, AbortSignal.timeout(jobMs));
  const remove = (session: string) =>
    newWorker().ask((terms) => client.delete("/v1/sessions/:session", { ...terms, params: { session } }));
  const archive = (session: string) =>
    newWorker().ask((terms) => client.post("/v1/sessions/:session/archive", { ...terms, params: { session } }));

  /** Half of the sessions are only archived at first, so that each sample is taken with some. */
  const archived: string[] = [];
  async function work(name: string, archives: boolean): Promise<void> {
    const [worker, killsBefore] = [newWorker(), seen.kills.length];
    try {
      await jobs[name]?.(worker).catch((error: unknown) => {
        // As docs/checkpoints.md says, a checkpoint can fail, and then there is no going back to it.
        if (!/ are not kept: /.test(String(error))) throw error;
        worker.failures.push(String(error));
      });
      for (const session of worker.sessions) await (archives ? archive : remove)(session);
      if (archives) archived.push(...worker.sessions);
    } catch (error) {
      seen.troubles.push(`${name}: ${String(error)}`);
    }
    if (seen.kills.length === killsBefore && !isMending)
      seen.troubles.push(...worker.failures.map((failure) => `${name}, with nothing killed: ${failure}`));
    seen.sessions += worker.sessions.length;
    seen.calls += worker.calls;
  }

  let isMending = false;
  async function strike(target: string, pick: (pids: number[]) => number | undefined): Promise<void> {
    const hand = liveHand();
    const guests = processesIn(folder).filter(({ parent, name }) => parent === hand && name === "bwrap");
    const pid = { server: server.running?.child.pid, hand }[target] ?? pick(guests.map((guest) => guest.pid));
    if (!pid) return;
    seen.kills.push(target);
    isMending = true;
    if (target === "server") await server.stop("SIGKILL").then(() => server.start());
    else kill(pid);
    await setTimeout(500);
    isMending = false;
  }

  for (let round = 0; round < rounds && seen.troubles.length === 0; round++) {
    const [dice, ended, killsBefore] = [diceOf(soak.seed, `round ${round}`), setTimeout(roundMs), seen.kills.length];
    for (const session of archived.splice(0)) await remove(session);
    const names = [...dice.shuffled(Object.keys(jobs)), ...dice.shuffled(Object.keys(jobs))].filter(
      (name, at, all) => name !== "resident" || all.indexOf(name) === at,
    );
    const working = names.map(async (name, at) => {
      await setTimeout((at * workMs) / names.length);
      await work(name, names.indexOf(name) < at);
    });
    const targets = round < firstCalm ? ["server", "hand", "sandbox", dice.pick(["server", "hand"])] : ["sandbox"];
    for (const target of round < firstRoundWithKills ? [] : dice.shuffled(targets)) {
      await setTimeout(dice.between(0, workMs / targets.length));
      await strike(target, dice.pick);
    }
    await Promise.all(working);
    // Whichever were killed, each sample finds the same sandboxes alive: the resident's, and one in each pool.
    for (const name of ["resident", "memory", "upload"]) await work(name, false);
    await Promise.all([ended, setTimeout(restMs)]);
    await until(liveHand);
    const sample = await takeSample(folder, server, [...hands]);
    seen.samples.push(sample);
    soak.onSample(sample, seen.kills.slice(killsBefore));
  }

  for (const session of [...archived, resident]) await remove(session);
  await until(() => findLeftovers(folder).length === 0, 75_000, 1000).catch(() => {});
  return { ...seen, firstCalm, leftovers: findLeftovers(folder), printed: server.output };
}

/** It may have ended by itself. */
function kill(pid: number | undefined): void {
  try {
    if (pid) process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}
