import { TreeReader } from "../../blobs/trees/reader.ts";
import { lowerNames, type TreeRef } from "../../protocol/tree.ts";
import { latestHandoffs, layersOfHandoff } from "../../store/sandboxes/handoffs.ts";
import type { Store } from "../../store/store.ts";
import { chunksIn, treesOf } from "./listings.ts";

/**
 * What need not be pulled. It is only what has passed between this key and this peer. Were it all that the tenant has, a
 * sender could name a file by its hash, and be given it back with the results.
 */
export interface Known {
  readonly reader: TreeReader;
  /** With their lengths. */
  readonly chunks: ReadonlyMap<string, number>;
  /** Images and packages, by their layer's name and the digest of their listing. */
  readonly layers: ReadonlyMap<string, TreeRef>;
}

export async function knownOf(store: Store, tenant: string, between: { peer: string; key_id: string }): Promise<Known> {
  const reader = new TreeReader(store.blobs, tenant);
  const chunks = new Map<string, number>();
  const layers = new Map<string, TreeRef>();
  for (const record of await latestHandoffs(store, tenant, between)) {
    const held = (await layersOfHandoff(store, record)) ?? {};
    for (const chunk of chunksIn(...Object.values(await treesOf(reader, held, record.extent)))) chunks.set(...chunk);
    // Those that were offered from here hold more than their listings say.
    for (const name of record.direction === "received" ? lowerNames : []) {
      const [listing, layer] = [record.claims.trees[name], held[name]];
      if (listing && layer) layers.set(`${name} ${listing.digest}`, layer);
    }
  }
  return { reader, chunks, layers };
}
