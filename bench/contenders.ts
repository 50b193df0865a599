import { execFileSync, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { DroverClient } from "../src/client/index.ts";
import { removeTree } from "../src/hand/cell.ts";
import type { Job } from "./plain-loop.ts";

export interface Contender extends AsyncDisposable {
  /** Readies sessions, and returns what sends each its message and waits for them all. Only that part is timed. */
  prepare(model: string, sessions: number): Promise<() => Promise<void>>;
  /** Resident memory in MB, by process. */
  memory(): Record<string, number>;
}

const { PATH, HOME } = process.env;

function residentMegabytes(pid: number | undefined): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** A program that takes jobs from its parent. */
async function startRival(file: string, url: string, args: string[] = []): Promise<Contender> {
  const cwd = mkdtempSync(join(tmpdir(), "drover-bench-"));
  const child = fork(join(import.meta.dirname, file), args, { cwd, env: { PATH } });
  const ended = once(child, "exit");
  const answer = () =>
    Promise.race([once(child, "message"), ended.then(() => Promise.reject(new Error(`${file} has failed.`)))]);
  await answer();
  return {
    prepare: async (model, sessions) => async () => {
      child.send({ url, model, sessions } satisfies Job);
      await answer();
    },
    memory: () => ({ loop: residentMegabytes(child.pid) }),
    async [Symbol.asyncDispose]() {
      child.kill();
      await ended;
      await removeTree(cwd);
    },
  };
}

export const startPlainLoop = (url: string) => startRival("plain-loop.ts", url);

/** `database` is a PostgreSQL address or a SQLite file. `history` is how a checkpoint holds the messages. */
export function startLangGraph(
  url: string,
  database: string,
  history: "whole" | "deltas",
  tool = "bash",
): Promise<Contender> {
  const cwd = join(import.meta.dirname, "peers");
  if (!existsSync(join(cwd, "node_modules")))
    execFileSync("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd, stdio: ["ignore", 2, 2] });
  return startRival("peers/langgraph.ts", url, [database, history, tool]);
}

/** Drives sessions through the API, with each one's events streamed. */
export function driving(client: DroverClient, agentFields: object = {}) {
  async function create(model: string, drover: object = {}, environment_id = "env_starter"): Promise<string> {
    const agent = { type: "agent_with_overrides", id: "agent_starter", model, drover, ...agentFields } as const;
    return (await client.post("/v1/sessions", { body: { agent, environment_id } })).id;
  }

  /** Opens the stream, and returns what runs a turn. That resolves to whether the turn ended well. */
  async function ready(id: string, text = "go"): Promise<() => Promise<boolean>> {
    const events = await client.follow(id, { previews: ["agent.message"] });
    return async () => {
      await client.post("/v1/sessions/:session/events", {
        params: { session: id },
        body: { events: [{ type: "user.message", content: [{ type: "text", text }] }] },
      });
      let failed = false;
      for await (const event of events) {
        failed ||= event.type === "agent.tool_result" && event.is_error;
        if (event.type === "session.status_idle") return !failed && event.stop_reason.type === "end_turn";
      }
      return false;
    };
  }

  async function prepare(model: string, sessions: number) {
    const turns = await Promise.all(
      Array.from({ length: sessions }, async () => ready(await create(`anthropic/${model}`))),
    );
    return async () => {
      if ((await Promise.all(turns.map((turn) => turn()))).includes(false)) throw new Error("A session failed.");
    };
  }

  return { client, create, ready, prepare };
}

/** `drover serve` with its defaults. Its data folder is removed with it, unless it was given one that is to be `kept`. */
export async function startDrover(modelUrl: string, config: object = {}, kept?: string) {
  const data = kept ?? mkdtempSync(join(tmpdir(), "drover-bench-"));
  writeFileSync(join(data, "drover.yaml"), JSON.stringify(config));
  const env = { PATH, HOME, DROVER_API_KEY: "bench", ANTHROPIC_BASE_URL: modelUrl };
  const args = [join(import.meta.dirname, "..", "bin", "drover.js"), "serve", "--port", "0", "--data", data];
  const server = spawn(process.execPath, args, { cwd: data, env, stdio: ["ignore", "pipe", "ignore"] });
  const [line] = (await once(server.stdout, "data", { signal: AbortSignal.timeout(30_000) })) as [Buffer];
  const url = /listening on (\S+)/.exec(line.toString())?.[1] ?? "";
  const client = new DroverClient({ url, key: "bench" });
  const handPid = join(data, "hand", "hand.pid");

  return {
    url,
    ...driving(client),
    data,
    pids: () => ({ server: Number(server.pid), hand: Number(readFileSync(handPid, "utf8")) }),
    sandboxCount() {
      const folder = join(data, "hand", "sandboxes", "default");
      return existsSync(folder) ? readdirSync(folder).length : 0;
    },
    memory: () => ({
      server: residentMegabytes(server.pid),
      hand: residentMegabytes(Number(readFileSync(handPid, "utf8"))),
    }),
    async [Symbol.asyncDispose]() {
      server.kill();
      await once(server, "exit");
      for (let waited = 0; existsSync(handPid) && waited < 100; waited++) await setTimeout(50);
      await setTimeout(200);
      if (!kept) await removeTree(data);
    },
  };
}

export type Drover = Awaited<ReturnType<typeof startDrover>>;
