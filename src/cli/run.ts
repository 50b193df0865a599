import { mkdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import * as tar from "tar";
import { dataFolderOf, FolderInUse, findServer, type ServerAddress } from "../host/data-folder.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import type { Stopped } from "../protocol/events.ts";
import { limits } from "../protocol/limits.ts";
import type { Session } from "../protocol/session.ts";
import { starterIds } from "../protocol/starter.ts";
import { clip, isBlank } from "../protocol/text.ts";
import { Client } from "./client.ts";
import type { DataOptions } from "./options.ts";
import { pack } from "./pack.ts";
import { note, stopRequested } from "./terminal.ts";
import { transcript } from "./transcript.ts";

interface RunOptions extends DataOptions {
  readonly model?: string;
  readonly dir?: string;
}

export async function run(task: string, options: RunOptions): Promise<number> {
  if (isBlank(task)) throw new OperatorError("The task is empty: say what the agent should do.");
  if (options.dir && !statSync(options.dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new OperatorError(`--dir: ${options.dir} is not a folder.`);
  }
  const dataFolder = dataFolderOf(options.data, process.env);
  await using started = new AsyncDisposableStack();
  const client = connect(dataFolder, options, started);

  const { id } = await client.post<Session>("/v1/sessions", {
    agent: { type: "agent_with_overrides", id: starterIds.agent, model: options.model },
    environment_id: starterIds.environment,
    title: clip(task, 80),
  });
  const workspace = `/drover/v1/sessions/${id}/workspace`;
  if (options.dir) await client.request("PUT", workspace, { body: pack(resolve(options.dir), dataFolder) });

  const { stop, usedTools } = await watch(client, id, task);
  if (options.dir || usedTools) {
    const results = join(dataFolder, "results", id);
    await unpack(await client.get(workspace), results);
    note(`The resulting files are in ${results}`, "bold");
  }
  if (stop.drover?.cause === "interrupted") return 130;
  if (stop.stop_reason.type === "end_turn") return 0;
  note(`Session ${id} stopped before it had finished (${stop.drover?.cause ?? stop.stop_reason.type}).`);
  return 1;
}

/** Uses the server that `DROVER_URL` names or that holds the data folder. Failing both, it starts one for this run. */
function connect(dataFolder: string, options: RunOptions, started: AsyncDisposableStack): Client {
  const { env } = process;
  const named = env.DROVER_URL ? { url: env.DROVER_URL, key: env.DROVER_API_KEY ?? "" } : undefined;
  let known: ServerAddress | undefined = named ?? findServer(dataFolder);
  if (known && options.config)
    throw new OperatorError(`--config cannot apply, as a server is already running at ${known.url}.`);
  if (named) return new Client(() => named);

  let own: ServerAddress | undefined;
  // A server that is restarting is waited for. When another run's ends, this run starts its own, and its session goes on.
  return new Client(async () => {
    for (const deadline = Date.now() + limits.reconnectMs; !own; await setTimeout(100)) {
      known = findServer(dataFolder) ?? (known?.temporary ? undefined : known);
      if (known) return known;
      own = await startOwnServer(dataFolder, options, started).catch((error: unknown) => {
        if (error instanceof FolderInUse && Date.now() < deadline) return undefined;
        throw error;
      });
    }
    return own;
  });
}

async function startOwnServer(
  dataFolder: string,
  options: RunOptions,
  started: AsyncDisposableStack,
): Promise<ServerAddress> {
  const { env } = process;
  const { catalogueOf, loadConfig } = await import("../config/load.ts");
  const { resolveModel } = await import("../models/endpoints.ts");
  const { config } = await loadConfig(options.config, dataFolder, env);
  await (await import("./setup.ts")).installSandbox(env);
  const { startServer } = await import("../server.ts");
  const server = started.use(
    await startServer({ host: "127.0.0.1", port: 0, temporary: true, dataFolder, config, env, say: note }),
  );
  if (!options.model && resolveModel("default", catalogueOf(config, env)).type === "local") {
    note("No model provider is configured, so a small open model runs on this machine.");
  }
  return server.address;
}

async function watch(client: Client, sessionId: string, task: string): Promise<{ stop: Stopped; usedTools: boolean }> {
  const send = (event: object) => client.post(`/v1/sessions/${sessionId}/events`, { events: [event] });
  const events = await client.follow(sessionId);
  void stopRequested()
    .then(() => send({ type: "user.interrupt" }))
    .catch(() => process.exit(130));
  await send({ type: "user.message", content: [{ type: "text", text: task }] });

  const show = transcript();
  let usedTools = false;
  for await (const event of events) {
    show(event);
    usedTools ||= event.type === "agent.tool_use";
    if (event.type === "session.status_idle") return { stop: event, usedTools };
  }
  throw new OperatorError(`The stream of session ${sessionId} ended early.`);
}

async function unpack(response: Response, folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // The archive was made inside the sandbox. `tar` keeps every path and link in it from leading out of the folder.
  const onwarn = (_code: string, message: string) => note(`Left out of the results: ${message}`, "yellow");
  await tar
    .extract({ input: response.body ?? [], cwd: folder, preserveOwner: false, onwarn })
    .catch((error: unknown) => {
      throw new OperatorError(`The resulting files could not be saved in ${folder}: ${messageOf(error)}.`);
    });
}
