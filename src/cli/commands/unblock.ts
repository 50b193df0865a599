import { OperatorError } from "../../protocol/errors.ts";
import { blockKind } from "../block-kind.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type TenantOptions } from "../options.ts";
import { note } from "../terminal.ts";

export default inTenant(command("unblock", { summary: "lift a block", examples: ["unblock host paste.example"] }))
  .addArgument(blockKind())
  .argument("<target>", "its id or name")
  .option("--all-tenants", "for the operator: the block that holds in every tenant")
  .action(action(unblock));

async function unblock(kind: string, target: string, options: TenantOptions & { allTenants?: boolean }): Promise<void> {
  await using client = connect(options);
  const wanted = kind === "host" ? target.toLowerCase() : target;
  const { data } = await client.get("/drover/v1/blocks");
  const named = data.filter((each) => each.kind === kind && each.target === wanted);
  const found = named.find(({ all_tenants }) => all_tenants === !!options.allTenants);
  const other = options.allTenants ? "this tenant has a block of its own" : "a block holds in every tenant";
  if (!found)
    throw new OperatorError(`There is no such block of the ${kind} ${target}${named[0] ? `, but ${other}` : ""}.`);
  await client.delete("/drover/v1/blocks/:block", { params: { block: found.id } });
  note(named.length > 1 ? `Lifted that block, but ${other}.` : `Unblocked the ${kind} ${wanted}.`);
}
