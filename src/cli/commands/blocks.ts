import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type Options } from "../options.ts";
import { printJson, printTable } from "../terminal.ts";

export default inTenant(command("blocks", { summary: "list the blocks, newest first", examples: ["blocks --json"] }))
  .option("--json", "print them as a JSON array")
  .action(action(blocks));

async function blocks(options: Options): Promise<void> {
  await using client = connect(options);
  const { data } = await client.get("/drover/v1/blocks");
  if (options.json) return printJson(data);
  printTable(data, {
    KIND: ({ kind }) => kind,
    TARGET: ({ target }) => target,
    TENANTS: ({ all_tenants }) => (all_tenants ? "all" : "this"),
    SINCE: ({ created_at }) => created_at,
    BY: ({ created_by }) => created_by,
    NOTE: ({ note }) => note ?? "",
  });
}
