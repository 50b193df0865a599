import { limits } from "../../protocol/limits.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { id, type Options, withData } from "../options.ts";
import { note, printJson, printTable } from "../terminal.ts";

export default command("tenants", {
  summary: "for the operator: create, list and archive tenants",
  examples: ["tenants create acme", "tenants list"],
})
  .addCommand(
    withData(
      command("create", {
        summary: "create a tenant, with the starter agent and environment",
        examples: ['tenants create acme --name "Acme Ltd"'],
      }),
    )
      .argument("<id>", "lower-case letters, digits, _ and -")
      .option("--name <name>", "what to show for it (default: its id)")
      .option("--json", "print the tenant")
      .action(action(create)),
  )
  .addCommand(
    withData(command("list", { summary: "list the tenants, newest first", examples: ["tenants list --all"] }))
      .option("--all", "include those that are archived")
      .option("--json", "print them as a JSON array")
      .action(action(list)),
  )
  .addCommand(
    withData(
      command("archive", {
        summary: "revoke all of a tenant's keys for good; its data stays",
        examples: ["tenants archive acme"],
      }),
    )
      .argument("<id>", "its id", id)
      .option("--json", "print the tenant")
      .action(action(archive)),
  );

async function create(tenant: string, options: Options & { name?: string }): Promise<void> {
  await using client = connect(options);
  const made = await client.post("/drover/v1/tenants", { body: { id: tenant, name: options.name } });
  if (options.json) printJson(made);
  else note(`Created ${tenant}. Give it a key with: drover keys create NAME --preset admin --tenant ${tenant}`);
}

async function list(options: Options & { all?: boolean }): Promise<void> {
  await using client = connect(options);
  const query = { include_archived: options.all, limit: limits.pageSizeMax };
  const tenants = await Array.fromAsync(client.list("/drover/v1/tenants", { query }));
  if (options.json) return printJson(tenants);
  printTable(tenants, {
    ID: (tenant) => tenant.id,
    NAME: ({ name }) => name,
    CREATED: ({ created_at }) => created_at,
    ARCHIVED: ({ archived_at }) => archived_at,
  });
}

async function archive(tenant: string, options: Options): Promise<void> {
  await using client = connect(options);
  const archived = await client.post("/drover/v1/tenants/:tenant/archive", { params: { tenant } });
  if (options.json) printJson(archived);
  else note(`Archived ${tenant}, and revoked its keys.`);
}
