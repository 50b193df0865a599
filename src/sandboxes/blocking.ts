import { namesSessions } from "../store/identity/blocking.ts";
import { type Blocks } from "../store/identity/blocks.ts";
import { listAllBlocks, markEnforced, sandboxesCovered } from "../store/identity/enforcement.ts";
import type { Reader } from "../store/store.ts";
import type { BlockRow } from "../store/tables/audit.ts";
import type { HandClient } from "./hand-client.ts";
import type { Sandboxes } from "./sandboxes.ts";

/** What blocks ask of the hands. */

/** Gives the hands the hosts that are blocked now, for each tenant that has a sandbox there. A later one is told by its first call. */
export function tellHosts({ hands }: Sandboxes, blocks: Blocks): Promise<void> {
  return hands.tell((hand) => tellHostsTo(hand, blocks));
}

async function tellHostsTo(hand: HandClient, blocks: Blocks): Promise<void> {
  const { sandboxes } = await hand.request({ method: "list" });
  const tenants = new Set(sandboxes.map(({ tenant }) => tenant));
  await Promise.all(
    tenants.values().map((tenant) => hand.request({ method: "block", tenant, hosts: blocks.hostsOf(tenant) })),
  );
}

/** Ends the processes that these blocks cover on a hand. */
async function halt(reader: Reader, hand: HandClient, blocks: readonly BlockRow[]): Promise<void> {
  const { sandboxes: present } = await hand.request({ method: "list" });
  for (const block of blocks) {
    const covered = await sandboxesCovered(reader, block, present);
    await Promise.all(covered.map((sandbox) => hand.request({ method: "halt", sandbox })));
  }
}

/** For a hand that may have missed any of them. */
export async function enforceAll({ store, blocks }: Sandboxes, hand: HandClient): Promise<void> {
  await blocks.refresh();
  await tellHostsTo(hand, blocks);
  await halt(store, hand, await listAllBlocks(store));
}

/** Ends what the hands are still doing against a block, and then notes that. Until then, the block is enforced again. */
export async function enforce(sandboxes: Sandboxes, blocks: Blocks, block: BlockRow): Promise<BlockRow> {
  const { store, hands } = sandboxes;
  if (block.kind === "host") await tellHosts(sandboxes, blocks);
  if (namesSessions(block.kind)) await hands.tell((hand) => halt(store, hand, [block]));
  const enforced_at = Date.now();
  await store.transaction((tx) => markEnforced(tx, block, enforced_at));
  return { ...block, enforced_at };
}
