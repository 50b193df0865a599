import { invalid } from "../../protocol/errors.ts";
import type { MountedStore, ResourceParams } from "../../protocol/session.ts";
import type { Transaction } from "../../store/store.ts";
import { requireMemoryStore } from "../lookup.ts";

/** Gives each store its place in the sandbox. Stores whose names come to the same are numbered. */
export async function mountStores(
  tx: Transaction,
  tenant: string,
  resources: readonly ResourceParams[],
): Promise<MountedStore[]> {
  const mounted: MountedStore[] = [];
  for (const [index, { memory_store_id, access, instructions }] of resources.entries()) {
    const { id, name, description, archived_at } = await requireMemoryStore(tx, tenant, memory_store_id);
    if (archived_at) throw invalid(`resources[${index}]: memory store ${id} is archived`);
    if (mounted.some((other) => other.memory_store_id === id))
      throw invalid(`resources[${index}]: names ${id} a second time`);
    const slug =
      name
        .toLowerCase()
        .replace(/[^a-z0-9]+/g, "-")
        .slice(0, 200)
        .replace(/^-|-$/g, "") || "store";
    let mount_path = `/mnt/memory/${slug}`;
    for (let n = 2; mounted.some((other) => other.mount_path === mount_path); n++)
      mount_path = `/mnt/memory/${slug}-${n}`;
    mounted.push({
      type: "memory_store",
      memory_store_id: id,
      access: access ?? "read_write",
      name,
      description,
      instructions: instructions ?? null,
      mount_path,
    });
  }
  return mounted;
}
