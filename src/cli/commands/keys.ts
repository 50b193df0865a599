import { type Command, InvalidArgumentError, Option } from "commander";
import type { BodyOf } from "../../client/contracts.ts";
import { type Key, presetNames, presets, withImplied } from "../../protocol/identity.ts";
import { limits } from "../../protocol/limits.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { secondsIn } from "../format.ts";
import { count, id, inTenant, type Options } from "../options.ts";
import { note, print, printJson, printTable } from "../terminal.ts";

interface KeyOptions extends Options {
  readonly preset?: (typeof presetNames)[number];
  readonly scope?: BodyOf<"POST", "/drover/v1/keys">["scopes"];
  readonly agent?: string[];
  readonly environment?: string;
  readonly expiresIn?: number;
  readonly requestsPerMinute?: number;
}

const commaSeparated = (text: string, earlier: string[] = []) => [...earlier, ...text.split(",")];

export default command("keys", {
  summary: "issue, list and revoke API keys",
  examples: ["keys create on-call --preset approver", "keys list"],
})
  .addCommand(
    inTenant(
      command("create", {
        summary: "issue a key, and print its secret, which is shown only once",
        examples: [
          "keys create on-call --preset approver --expires-in 30d",
          "keys create ci --scope agents:write,environments:write",
        ],
      }),
    )
      .argument("<name>", "who or what it is for")
      .addOption(new Option("--preset <name>", "a set of scopes").choices(presetNames))
      .option("--scope <scope>", "a scope to give, such as sessions:write; may be repeated", commaSeparated)
      .option("--agent <id>", "limit it to this agent and its sessions; may be repeated", commaSeparated)
      .addOption(
        new Option("--environment <id>", "make it the key of this self-hosted environment's workers")
          .argParser(id)
          .conflicts(["preset", "scope", "agent"]),
      )
      .option("--expires-in <time>", "such as 90m or 30d (default: never)", lifetime)
      .option("--requests-per-minute <n>", "its own rate, which the keys that it issues share", count)
      .option("--json", "print the key, with its secret")
      .action(action(create)),
  )
  .addCommand(
    inTenant(command("list", { summary: "list the keys, newest first", examples: ["keys list --all"] }))
      .option("--all", "include those that are revoked")
      .option("--json", "print them as a JSON array")
      .action(action(list)),
  )
  .addCommand(
    inTenant(command("revoke", { summary: "revoke a key, and end its open streams", examples: ["keys revoke KEY"] }))
      .argument("<key>", "its id", id)
      .option("--json", "print the key")
      .action(action(revoke)),
  );

async function create(name: string, options: KeyOptions, usage: Command): Promise<void> {
  const { preset, scope: scopes, agent: agent_ids, environment, expiresIn: expires_in_seconds } = options;
  if (!environment && !preset && !scopes)
    usage.error("Say what the key may do, with --preset, --scope or --environment.");
  await using client = connect(options);
  const body = { name, expires_in_seconds, requests_per_minute: options.requestsPerMinute };
  const key = environment
    ? await client.post("/drover/v1/environments/:environment/keys", { params: { environment }, body })
    : await client.post("/drover/v1/keys", { body: { ...body, preset, scopes, agent_ids } });
  if (options.json) return printJson(key);
  note(`Issued ${key.id} in the tenant ${key.tenant}. Its secret is shown only once:`);
  print(`${key.secret}`);
}

async function list(options: Options & { all?: boolean }): Promise<void> {
  await using client = connect(options);
  const query = { include_revoked: options.all, limit: limits.pageSizeMax };
  const keys = await Array.fromAsync(client.list("/drover/v1/keys", { query }));
  if (options.json) return printJson(keys);
  printTable(keys, {
    ID: (key) => key.id,
    NAME: ({ name }) => name,
    STATE: stateOf,
    "LIMITED TO": ({ environment_id, agent_ids }) => environment_id ?? agent_ids?.join(),
    SCOPES: scopesOf,
  });
}

async function revoke(key_id: string, options: Options): Promise<void> {
  await using client = connect(options);
  const key = await client.post("/drover/v1/keys/:key_id/revoke", { params: { key_id } });
  if (options.json) printJson(key);
  else note(`Revoked ${key.id}.`);
}

function lifetime(text: string): number {
  const seconds = secondsIn(text);
  if (!seconds) throw new InvalidArgumentError("It must be a whole number with s, m, h or d, as in 30d.");
  return seconds;
}

function stateOf({ revoked_at, expires_at }: Key): string {
  if (revoked_at) return "revoked";
  if (!expires_at) return "valid";
  return Date.parse(expires_at) > Date.now() ? `until ${expires_at}` : "expired";
}

function scopesOf({ operator, scopes }: Key): string {
  const preset = presetNames.find((name) => withImplied(presets[name]).join() === scopes.join());
  return operator ? "(operator)" : preset ? `(${preset})` : scopes.join();
}
