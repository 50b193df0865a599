import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type Options } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";

export default inTenant(
  command("console", {
    summary: "print a new link that signs in to the console",
    details: "It needs a running server. The link works once, and gives what this command's key may do.",
    examples: ["console"],
  }),
)
  .option("--json", "print the link and when it expires")
  .action(action(signInLink));

async function signInLink(options: Options): Promise<void> {
  await using client = connect({ ...options, needsRunningServer: true });
  const link = await client.post("/drover/v1/sign_in_links");
  if (options.json) return printJson(link);
  note(`This link works once, until ${link.expires_at}:`);
  print(link.url);
}
