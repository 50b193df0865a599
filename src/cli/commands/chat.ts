import { Option } from "commander";
import { label } from "../../host/escape.ts";
import { OperatorError } from "../../protocol/errors.ts";
import type { Session } from "../../protocol/session.ts";
import { starterIds } from "../../protocol/starter.ts";
import { Conversation } from "../chat/conversation.ts";
import { Keyboard } from "../chat/keyboard.ts";
import type { Client } from "../client.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { idOf } from "../lookup.ts";
import { filled, id, inTenant, type Options } from "../options.ts";
import { note } from "../terminal.ts";

interface ChatOptions extends Options {
  readonly agent?: string;
  readonly environment?: string;
  readonly model?: string;
  readonly title?: string;
  readonly session?: string;
}

export default inTenant(
  command("chat", {
    summary: "talk with an agent, and answer what it asks",
    details:
      "Ctrl-C interrupts the turn, and Ctrl-D leaves. A line that ends with \\ goes on. From a pipe, each line is a message, or the answer to what waits.",
    examples: [
      "chat",
      "chat --agent Reviewer --environment Python",
      "chat --session SESSION",
      'echo "What is in /workspace?" | drover chat',
    ],
  }),
)
  .option("--agent <agent>", "its name or id (default: the starter)", filled)
  .option("--environment <environment>", "its name or id (default: the starter)", filled)
  .option("--model <m>", "in place of the agent's: a name from the configuration, or provider/id", filled)
  .option("--title <text>", "what lists show for the session (default: Chat)", filled)
  .addOption(
    new Option("--session <id>", "go on with this session")
      .argParser(id)
      .conflicts(["agent", "environment", "model", "title"]),
  )
  .option("--json", "print each event as a line of JSON")
  .action(action(chat));

async function chat(options: ChatOptions): Promise<number> {
  const usesDefaultModel = !(options.model ?? options.agent ?? options.session);
  await using client = connect({ ...options, waitsOnSessions: true, usesDefaultModel });
  const session = options.session
    ? await client.get("/v1/sessions/:session", { params: { session: options.session } })
    : await begin(client, options);
  if (session.status === "terminated")
    throw new OperatorError(
      `Session ${session.id} has been terminated. To go on with a copy: drover fork ${session.id}`,
    );

  using keyboard = new Keyboard();
  const keys = keyboard.isTerminal ? " Ctrl-C interrupts, and Ctrl-D leaves." : "";
  note(`${label(session.agent.name)} (${session.agent.model.id}), in ${session.id}.${keys}`, "dim");
  const code = await new Conversation(client, session.id, keyboard, options).hold();
  note(`To come back: drover chat --session ${session.id}`, "dim");
  return code;
}

async function begin(client: Client, options: ChatOptions): Promise<Session> {
  const { agent = starterIds.agent, environment = starterIds.environment, model, title = "Chat" } = options;
  return client.post("/v1/sessions", {
    body: {
      agent: { type: "agent_with_overrides", id: await idOf(client, "agent", agent), model },
      environment_id: await idOf(client, "environment", environment),
      title,
    },
  });
}
