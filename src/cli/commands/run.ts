import { mkdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import * as tar from "tar";
import { dataFolderOf } from "../../host/data-folder.ts";
import { messageOf, OperatorError } from "../../protocol/errors.ts";
import type { Stopped } from "../../protocol/events.ts";
import { starterIds } from "../../protocol/starter.ts";
import { clip, isBlank } from "../../protocol/text.ts";
import type { Client } from "../client.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type Options } from "../options.ts";
import { pack } from "../pack.ts";
import { note, outputLost, stopSignal } from "../terminal.ts";
import { jsonLines, transcript } from "../transcript.ts";

interface RunOptions extends Options {
  readonly model?: string;
  readonly dir?: string;
}

export default inTenant(
  command("run", {
    summary: "give the starter agent a task, and watch it work",
    details: "Its words go to stdout and its calls to stderr. Ctrl-C interrupts it.",
    examples: ['run "What is in this folder?" --dir .', 'run "Count the primes below 1000" --json'],
  }),
)
  .argument("<task>", "what to do, in words")
  .option("--model <m>", "a name from the configuration, or provider/id")
  .option("--dir <folder>", "work on a copy of this folder")
  .option("--json", "print each event as a line of JSON")
  .action(action(run));

async function run(task: string, options: RunOptions): Promise<number> {
  if (isBlank(task)) throw new OperatorError("The task is empty: say what the agent should do.");
  if (options.dir && !statSync(options.dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new OperatorError(`--dir: ${options.dir} is not a folder.`);
  }
  const dataFolder = dataFolderOf(options.data, process.env);
  await using client = connect({ ...options, waitsOnSessions: true, usesDefaultModel: !options.model });

  const body = {
    agent: { type: "agent_with_overrides", id: starterIds.agent, model: options.model },
    environment_id: starterIds.environment,
    title: clip(task, 80),
  } as const;
  const { id } = await client.once((headers) => client.post("/v1/sessions", { body, headers }));
  const workspace = "/drover/v1/sessions/:session/workspace";
  const params = { session: id };
  const { dir } = options;
  if (dir) await client.once(() => client.put(workspace, { params, ...pack(resolve(dir), dataFolder) }));

  const { stop, usedTools } = await turn(client, id, task, options);
  if (dir || usedTools) {
    const results = join(dataFolder, "results", id);
    await unpack(await client.patiently(() => client.fetch("GET", workspace, { params })), results);
    note(`The resulting files are in ${results}`, "bold");
  }
  if (stop.drover?.cause === "interrupted") return exitCodes.interrupted;
  if (stop.stop_reason.type === "end_turn") return exitCodes.done;
  note(`Session ${id} stopped before it had finished (${stop.drover?.cause ?? stop.stop_reason.type}).`);
  if (stop.stop_reason.type === "requires_action") note(`To go on with it: drover chat --session ${id}`);
  return exitCodes.failed;
}

async function turn(
  client: Client,
  sessionId: string,
  task: string,
  { json }: RunOptions,
): Promise<{ stop: Stopped; usedTools: boolean }> {
  const events = await client.once(() => client.follow(sessionId, { previews: ["agent.message"] }));
  AbortSignal.any([stopSignal(), outputLost]).addEventListener("abort", () => {
    client.send(sessionId, { type: "user.interrupt" }).catch(() => process.exit(exitCodes.interrupted));
  });
  const own = await client.once((headers) =>
    client.send(sessionId, { type: "user.message", content: [{ type: "text", text: task }] }, headers),
  );

  const show = json ? jsonLines : transcript(note, (id) => id === own?.id);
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
