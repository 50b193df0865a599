import { threadsCovered } from "../store/identity/blocking.ts";
import { type Blocks } from "../store/identity/blocks.ts";
import { coordinatorsBySandbox, listAllBlocks, markEnforced, sandboxesCovered } from "../store/identity/enforcement.ts";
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

/** Returns what ends the processes that a block covers on a hand, unless it can cover none. */
async function haltingFor(reader: Reader, block: BlockRow) {
  const covered = await sandboxesCovered(reader, block);
  const coordinators = await coordinatorsBySandbox(reader, block);
  if (covered.size + coordinators.size === 0) return undefined;
  return async (hand: HandClient) => {
    const { sandboxes: present } = await hand.request({ method: "list" });
    for (const { id, state } of present)
      for (const session of (state !== "stopped" && coordinators.get(id)) || [])
        if ((await threadsCovered(reader, session, block)).length > 0) covered.add(id);
    await Promise.all(
      present.filter(({ id }) => covered.has(id)).map((sandbox) => hand.request({ method: "halt", sandbox })),
    );
  };
}

/** For a hand that may have missed any of them. */
export async function enforceAll({ store, blocks }: Sandboxes, hand: HandClient): Promise<void> {
  await blocks.refresh();
  await tellHostsTo(hand, blocks);
  for (const block of await listAllBlocks(store)) await (await haltingFor(store, block))?.(hand);
}

/** Ends what the hands are still doing against a block, and then notes that. Until then, the block is enforced again. */
export async function enforce(sandboxes: Sandboxes, blocks: Blocks, block: BlockRow): Promise<BlockRow> {
  const { store, hands } = sandboxes;
  if (block.kind === "host") await tellHosts(sandboxes, blocks);
  const halt = await haltingFor(store, block);
  if (halt) await hands.tell(halt);
  const enforced_at = Date.now();
  await store.transaction((tx) => markEnforced(tx, block, enforced_at));
  return { ...block, enforced_at };
}
