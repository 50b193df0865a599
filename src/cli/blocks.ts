import type { Block } from "../protocol/audit.ts";
import { OperatorError } from "../protocol/errors.ts";
import { connect } from "./connect.ts";
import { printTable } from "./identity.ts";
import type { DataOptions } from "./options.ts";
import { note } from "./terminal.ts";

/** `drover block`, `unblock` and `blocks`. */

type BlockOptions = DataOptions & { readonly note?: string; readonly allTenants?: boolean };

const path = "/drover/v1/blocks";

export async function block(kind: Block["kind"], target: string, options: BlockOptions): Promise<number> {
  await using client = connect(options);
  const made = await client.post(path, { body: { kind, target, note: options.note, all_tenants: options.allTenants } });
  note(`Blocked the ${kind} ${made.target}${made.all_tenants ? " in every tenant" : ""}.`);
  if (made.enforced_at) return 0;
  note("The hand has not answered, so sandboxes may still be at work. The server keeps trying.", "yellow");
  return 1;
}

export async function unblock(kind: Block["kind"], target: string, options: BlockOptions): Promise<number> {
  await using client = connect(options);
  const wanted = kind === "host" ? target.toLowerCase() : target;
  const blocks = (await client.get(path)).data;
  const named = blocks.filter((each) => each.kind === kind && each.target === wanted);
  const found = named.find(({ all_tenants }) => all_tenants === !!options.allTenants);
  const other = options.allTenants ? "this tenant has a block of its own" : "a block holds in every tenant";
  if (!found)
    throw new OperatorError(`There is no such block of the ${kind} ${target}${named[0] ? `, but ${other}` : ""}.`);
  await client.delete("/drover/v1/blocks/:block", { params: { block: found.id } });
  note(named.length > 1 ? `Lifted that block, but ${other}.` : `Unblocked the ${kind} ${wanted}.`);
  return 0;
}

export async function listBlocks(options: DataOptions): Promise<number> {
  await using client = connect(options);
  const blocks = (await client.get(path)).data;
  printTable(
    ["KIND", "TARGET", "TENANTS", "SINCE", "BY", "NOTE"],
    blocks.map((each) => [
      each.kind,
      each.target,
      each.all_tenants ? "all" : "this",
      each.created_at,
      each.created_by,
      each.note ?? "",
    ]),
  );
  return 0;
}
