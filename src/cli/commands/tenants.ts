import { limits } from "../../protocol/limits.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, type Options, withData } from "../options.ts";
import {
  type Amount,
  patchOf,
  printBounds,
  type QuotaOptions,
  quotaPatchOf,
  wholeAmount,
  withQuotaOptions,
} from "../quotas.ts";
import { note, printJson, printTable } from "../terminal.ts";

export default command("tenants", {
  summary: "for the operator: create, list and archive tenants, and set their quotas",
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
  )
  .addCommand(
    withQuotaOptions(
      withData(
        command("quotas", {
          summary: "show a tenant's quotas beside their use, or set them and its keys' rate limits",
          examples: ["tenants quotas acme", "tenants quotas acme --sessions 500 --storage 20GB --spend 250"],
        }),
      ),
    )
      .argument("<id>", "its id", id)
      .option("--requests-per-minute <n>", "for each key that has no rate of its own", wholeAmount)
      .option("--open-streams <n>", "for each key, on each server", wholeAmount)
      .option("--json", "print them as JSON")
      .action(action(quotas)),
  )
  .addCommand(
    withQuotaOptions(
      inTenant(
        command("end-user-quotas", {
          summary: "for a tenant's admin too: show or set the quotas of its end users",
          examples: ["tenants end-user-quotas --spend 5", "tenants end-user-quotas ann --spend 50"],
        }),
      ),
    )
      .argument("[end-user]", "one who is an exception (default: all others)", id)
      .option("--json", "print them as JSON")
      .action(action(endUserQuotas)),
  );

async function quotas(
  tenant: string,
  options: Options & QuotaOptions & { requestsPerMinute?: Amount; openStreams?: Amount },
): Promise<void> {
  await using client = connect(options);
  const rate_limits = patchOf({ requests_per_minute: options.requestsPerMinute, open_streams: options.openStreams });
  const body = { quotas: quotaPatchOf(options), rate_limits };
  const params = { tenant };
  const shown =
    (body.quotas ?? rate_limits)
      ? await client.post("/drover/v1/tenants/:tenant/quotas", { params, body })
      : await client.get("/drover/v1/tenants/:tenant/quotas", { params });
  if (options.json) printJson(shown);
  else printBounds({ ...shown.quotas, ...shown.rate_limits });
}

async function endUserQuotas(end_user: string | undefined, options: Options & QuotaOptions): Promise<void> {
  await using client = connect(options);
  const patch = quotaPatchOf(options);
  if (end_user === undefined) {
    const { end_user_quotas } = patch
      ? await client.post("/drover/v1/quotas", { body: { end_user_quotas: patch } })
      : await client.get("/drover/v1/quotas");
    return options.json ? printJson(end_user_quotas) : printBounds(end_user_quotas);
  }
  const params = { end_user };
  const shown = patch
    ? await client.post("/drover/v1/quotas/end_users/:end_user", { params, body: { quotas: patch } })
    : await client.get("/drover/v1/quotas/end_users/:end_user", { params });
  if (options.json) printJson(shown);
  else printBounds(shown.quotas);
}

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
