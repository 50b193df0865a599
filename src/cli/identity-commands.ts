import { type Command, InvalidArgumentError } from "commander";
import { finish, withData } from "./options.ts";

const unitSeconds: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

function duration(text: string): number {
  const [, count, unit = ""] = /^([1-9]\d*)([smhd])$/.exec(text) ?? [];
  const seconds = unitSeconds[unit];
  if (!seconds) throw new InvalidArgumentError("It must be a whole number with s, m, h or d, as in 30d.");
  return Number(count) * seconds;
}

const repeated = (text: string, earlier: string[] = []) => [...earlier, ...text.split(",")];

export function inTenant(command: Command): Command {
  return withData(command).option("--tenant <id>", "for the operator: the tenant to act in (default: DROVER_TENANT)");
}

export function addIdentityCommands(program: Command): void {
  const load = () => import("./identity.ts");
  const keys = program.command("keys").description("issue, list and revoke API keys");

  inTenant(keys.command("create").description("issue a key, and print its secret, which is shown only once"))
    .argument("<name>", "who or what it is for")
    .option("--preset <name>", "viewer, approver or admin")
    .option("--scope <scope>", "a scope to give, such as sessions:write; may be repeated", repeated)
    .option("--agent <id>", "limit it to this agent and its sessions; may be repeated", repeated)
    .option("--environment <id>", "make it the key of this self-hosted environment's workers")
    .option("--expires-in <time>", "such as 90m or 30d (default: never)", duration)
    .action(async (name, options) => finish((await load()).createKey(name, options)));

  inTenant(keys.command("list").description("list the keys, newest first"))
    .option("--all", "include those that are revoked")
    .action(async (options) => finish((await load()).listKeys(options)));

  inTenant(keys.command("revoke").description("revoke a key, and end its open streams"))
    .argument("<key>", "its id")
    .action(async (id, options) => finish((await load()).revokeKey(id, options)));

  const tenants = program.command("tenants").description("for the operator: create, list and archive tenants");

  withData(tenants.command("create").description("create a tenant, with the starter agent and environment"))
    .argument("<id>", "lower-case letters, digits, _ and -")
    .option("--name <name>", "what to show for it (default: its id)")
    .action(async (id, options) => finish((await load()).createTenant(id, options)));

  withData(tenants.command("list").description("list the tenants, newest first"))
    .option("--all", "include those that are archived")
    .action(async (options) => finish((await load()).listTenants(options)));

  withData(tenants.command("archive").description("revoke all of a tenant's keys for good; its data stays"))
    .argument("<id>")
    .action(async (id, options) => finish((await load()).archiveTenant(id, options)));
}
