import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, type Options } from "../options.ts";
import { note, printJson } from "../terminal.ts";

export default inTenant(
  command("rewind", {
    summary: "take a session and its files back to an event",
    details: "`drover logs --json` and `drover trace --json` give the ids of events.",
    examples: ["rewind SESSION EVENT"],
  }),
)
  .argument("<session>", "a session's id", id)
  .argument("<event>", "an event's id")
  .option("--json", "print the session")
  .action(action(rewind));

async function rewind(session: string, event_id: string, options: Options): Promise<void> {
  await using client = connect({ ...options, waitsOnSessions: true });
  const after = await client.post("/drover/v1/sessions/:session/rewind", { params: { session }, body: { event_id } });
  if (options.json) printJson(after);
  else note(`Session ${after.id} and its files are back at ${event_id}.`);
}
