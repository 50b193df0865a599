import type { BodyOf } from "../client/contracts.ts";
import { OperatorError } from "../protocol/errors.ts";
import { type Key, presetNames, presets, withImplied } from "../protocol/identity.ts";
import { limits } from "../protocol/limits.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { note, printable } from "./terminal.ts";

type InTenant = DataOptions & { readonly tenant?: string };

interface KeyOptions extends InTenant {
  readonly preset?: (typeof presetNames)[number];
  readonly scope?: BodyOf<"POST", typeof keysPath>["scopes"];
  readonly agent?: string[];
  readonly environment?: string;
  readonly expiresIn?: number;
}

const keysPath = "/drover/v1/keys";
const tenantsPath = "/drover/v1/tenants";

export async function createKey(name: string, options: KeyOptions): Promise<number> {
  const { preset, scope: scopes, agent: agent_ids, environment, expiresIn: expires_in_seconds } = options;
  if (environment && (preset ?? scopes ?? agent_ids))
    throw new OperatorError("--environment cannot be given with --preset, --scope or --agent.");
  if (!environment && !preset && !scopes)
    throw new OperatorError("Say what the key may do, with --preset, --scope or --environment.");
  await using client = connect(options);
  const body = { name, expires_in_seconds };
  const key = environment
    ? await client.post("/drover/v1/environments/:environment/keys", { params: { environment }, body })
    : await client.post(keysPath, { body: { ...body, preset, scopes, agent_ids } });
  note(`Issued ${key.id} in the tenant ${key.tenant}. Its secret is shown only once:`);
  console.log(key.secret);
  return 0;
}

export async function listKeys(options: InTenant & { all?: boolean }): Promise<number> {
  await using client = connect(options);
  const keys = await Array.fromAsync(
    client.list(keysPath, { query: { include_revoked: options.all, limit: limits.pageSizeMax } }),
  );
  printTable(
    ["ID", "NAME", "STATE", "LIMITED TO", "SCOPES"],
    keys.map((key) => [
      key.id,
      key.name,
      stateOf(key),
      key.environment_id ?? key.agent_ids?.join() ?? "-",
      scopesOf(key),
    ]),
  );
  return 0;
}

export async function revokeKey(id: string, options: InTenant): Promise<number> {
  await using client = connect(options);
  await client.post("/drover/v1/keys/:key_id/revoke", { params: { key_id: id } });
  note(`Revoked ${id}.`);
  return 0;
}

export async function createTenant(id: string, options: DataOptions & { name?: string }): Promise<number> {
  await using client = connect(options);
  await client.post(tenantsPath, { body: { id, name: options.name } });
  note(`Created ${id}. Give it a key with: drover keys create NAME --preset admin --tenant ${id}`);
  return 0;
}

export async function listTenants(options: DataOptions & { all?: boolean }): Promise<number> {
  await using client = connect(options);
  const tenants = await Array.fromAsync(
    client.list(tenantsPath, { query: { include_archived: options.all, limit: limits.pageSizeMax } }),
  );
  printTable(
    ["ID", "NAME", "CREATED", "ARCHIVED"],
    tenants.map(({ id, name, created_at, archived_at }) => [id, name, created_at, archived_at ?? "-"]),
  );
  return 0;
}

export async function archiveTenant(id: string, options: DataOptions): Promise<number> {
  await using client = connect(options);
  await client.post("/drover/v1/tenants/:tenant/archive", { params: { tenant: id } });
  note(`Archived ${id}, and revoked its keys.`);
  return 0;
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

/** A name cannot begin a row of its own, or move the cursor. */
export function printTable(heading: string[], body: string[][]): void {
  const rows = [heading, ...body].map((row) => row.map((cell) => printable(cell).replace(/\s/g, " ")));
  const widths = heading.map((_, column) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  for (const row of rows)
    console.log(
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
}
