import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, id, inTenant, type Options } from "../options.ts";
import { print, printJson } from "../terminal.ts";

export default inTenant(
  command("fork", {
    summary: "copy a session and its files as they were at an event, and print the copy's id",
    examples: ["fork SESSION", 'chat --session "$(drover fork SESSION EVENT)"'],
  }),
)
  .argument("<session>", "a session's id", id)
  .argument("[event]", "an event's id (default: the latest)", filled)
  .option("--json", "print the new session")
  .action(action(fork));

async function fork(session: string, event: string | undefined, options: Options): Promise<void> {
  await using client = connect({ ...options, waitsOnSessions: true });
  const params = { session };
  const latest = async () =>
    (await client.get("/drover/v1/sessions/:session/log", { params, query: { limit: 1, order: "desc" } })).data[0]?.id;
  const body = { event_id: event ?? (await latest()) ?? "" };
  const copy = await client.post("/drover/v1/sessions/:session/fork", { params, body });
  if (options.json) printJson(copy);
  else print(copy.id);
}
