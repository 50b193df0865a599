import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import { inTenant } from "./identity-commands.ts";
import { finish } from "./options.ts";

function time(text: string): string {
  const at = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : Number.NaN;
  if (Number.isNaN(at)) throw new InvalidArgumentError("It must be a date or a time, as in 2026-01-31T09:00Z.");
  return new Date(at).toISOString();
}

/** An empty parameter counts as none, so a shell variable that is not set would ask for everything, or check nothing. */
function filled(text: string): string {
  if (!text) throw new InvalidArgumentError("It must not be empty.");
  return text;
}

const kind = () => new Argument("<kind>").choices(["session", "agent", "tool", "key", "host"]);

export function addAuditCommands(program: Command): void {
  const trail = () => import("./audit.ts");
  const blocks = () => import("./blocks.ts");

  inTenant(program.command("audit").description("show the latest records of the audit trail, or export them all"))
    .option("--session <id>", "only this session's", filled)
    .option("--agent <id>", "only this agent's", filled)
    .option("--key <id>", "only of sessions that this key started", filled)
    .option("--actor <id>", "only what this key did", filled)
    .option("--end-user <name>", "only this end user's", filled)
    .option("--tool <name>", "only about this tool", filled)
    .option("--host <name>", "only about this host", filled)
    .option("--rule <name>", "only what this rule decided", filled)
    .option("--outcome <name>", "only with this outcome, such as deny", filled)
    .option("--type <type...>", "only of these types, such as call.decided")
    .option("--since <time>", "only from this time on", time)
    .option("--until <time>", "only before this time", time)
    .addOption(new Option("--limit <n>", "how many to show (default: 100)").conflicts("export"))
    .addOption(new Option("--export <format>", "write every record that fits").choices(["jsonl", "csv"]))
    .action(async (options) => finish((await trail()).audit(options)));

  inTenant(program.command("verify").description("check the audit trail and every session's log, and print the head"))
    .option("--head <head>", "one that was printed earlier, which the trail must still pass through", filled)
    .action(async (options) => finish((await trail()).verify(options)));

  inTenant(program.command("block").description("stop a session, agent, tool, key or host, until it is unblocked"))
    .addArgument(kind())
    .argument("<target>", "its id or name")
    .option("--note <text>", "why, for whoever lists the blocks")
    .option("--all-tenants", "for the operator: in every tenant")
    .action(async (which, target, options) => finish((await blocks()).block(which, target, options)));

  inTenant(program.command("unblock").description("lift a block"))
    .addArgument(kind())
    .argument("<target>", "its id or name")
    .option("--all-tenants", "for the operator: the block that holds in every tenant")
    .action(async (which, target, options) => finish((await blocks()).unblock(which, target, options)));

  inTenant(program.command("blocks").description("list the blocks, newest first")).action(async (options) =>
    finish((await blocks()).listBlocks(options)),
  );

  inTenant(program.command("erase").description("erase all that is an end user's, for good, and print the receipt"))
    .argument("<end-user>", "as in drover.end_user")
    .action(async (endUser, options) => finish((await import("./erase.ts")).erase(endUser, options)));
}
