import { inertJson } from "../../host/escape.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, type Options } from "../options.ts";
import { outputLost, print, printDownload } from "../terminal.ts";
import { jsonLines, transcript } from "../transcript.ts";
import { watch } from "../watch.ts";

export default inTenant(
  command("logs", {
    summary: "show what was said and done in a session",
    details: "Long calls and results are cut short. --json has every event whole.",
    examples: ["logs -f SESSION", "logs --json SESSION > transcript.jsonl"],
  }),
)
  .argument("<session>", "a session's id", id)
  .option("-f, --follow", "go on showing it, until Ctrl-C or the session is terminated")
  .option("--json", "print its transcript: each event as a line of JSON")
  .action(action(logs));

async function logs(session: string, options: Options & { follow?: boolean }): Promise<number> {
  await using client = connect({ ...options, waitsOnSessions: options.follow });
  const params = { session };
  const show = options.json ? jsonLines : transcript(print);
  if (options.follow) return await watch(client, session, { after: 0, previews: ["agent.message"] }, show);

  if (options.json) {
    const reply = await client.fetch("GET", "/drover/v1/sessions/:session/transcript", { params });
    await printDownload(reply, "The transcript", inertJson);
    return exitCodes.done;
  }
  for await (const event of client.list("/v1/sessions/:session/events", { params })) {
    if (outputLost.aborted) break;
    show(event);
  }
  return exitCodes.done;
}
