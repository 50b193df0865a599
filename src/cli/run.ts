import { mkdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import * as tar from "tar";
import type { BodyOf } from "../client/contracts.ts";
import { dataFolderOf } from "../host/data-folder.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import type { Stopped } from "../protocol/events.ts";
import { starterIds } from "../protocol/starter.ts";
import { clip, isBlank } from "../protocol/text.ts";
import type { Client } from "./client.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { pack } from "./pack.ts";
import { note, stopRequested } from "./terminal.ts";
import { transcript } from "./transcript.ts";

type Sent = BodyOf<"POST", "/v1/sessions/:session/events">["events"][number];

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
  await using client = connect({ ...options, usesDefaultModel: !options.model });

  const { id } = await client.post("/v1/sessions", {
    body: {
      agent: { type: "agent_with_overrides", id: starterIds.agent, model: options.model },
      environment_id: starterIds.environment,
      title: clip(task, 80),
    },
  });
  const workspace = "/drover/v1/sessions/:session/workspace";
  const params = { session: id };
  if (options.dir) await client.put(workspace, { params, body: pack(resolve(options.dir), dataFolder) });

  const { stop, usedTools } = await watch(client, id, task);
  if (options.dir || usedTools) {
    const results = join(dataFolder, "results", id);
    await unpack(await client.patiently(() => client.fetch("GET", workspace, { params })), results);
    note(`The resulting files are in ${results}`, "bold");
  }
  if (stop.drover?.cause === "interrupted") return 130;
  if (stop.stop_reason.type === "end_turn") return 0;
  note(`Session ${id} stopped before it had finished (${stop.drover?.cause ?? stop.stop_reason.type}).`);
  return 1;
}

async function watch(client: Client, sessionId: string, task: string): Promise<{ stop: Stopped; usedTools: boolean }> {
  const send = (event: Sent) =>
    client.post("/v1/sessions/:session/events", { params: { session: sessionId }, body: { events: [event] } });
  const events = await client.follow(sessionId, { previews: ["agent.message"] });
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
