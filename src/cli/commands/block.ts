import type { Block } from "../../protocol/audit.ts";
import { blockKind } from "../block-kind.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type Options } from "../options.ts";
import { note, printJson } from "../terminal.ts";

export default inTenant(
  command("block", {
    summary: "stop a session, agent, tool, key or host, until it is unblocked",
    examples: ['block host paste.example --note "seen in an injection"', "block tool web_fetch --all-tenants"],
  }),
)
  .addArgument(blockKind())
  .argument("<target>", "its id or name")
  .option("--note <text>", "why, for whoever lists the blocks")
  .option("--all-tenants", "for the operator: in every tenant")
  .option("--json", "print the block")
  .action(action(block));

async function block(
  kind: Block["kind"],
  target: string,
  options: Options & { note?: string; allTenants?: boolean },
): Promise<number> {
  await using client = connect(options);
  const body = { kind, target, note: options.note, all_tenants: options.allTenants };
  const made = await client.post("/drover/v1/blocks", { body });
  if (options.json) printJson(made);
  else note(`Blocked the ${kind} ${made.target}${made.all_tenants ? " in every tenant" : ""}.`);
  if (made.enforced_at) return exitCodes.done;
  note("The hand has not answered, so sandboxes may still be at work. The server keeps trying.", "yellow");
  return exitCodes.failed;
}
