import { checkSegment, requireUnpackable } from "../../blobs/trees/foreign.ts";
import { TreeReader } from "../../blobs/trees/reader.ts";
import { packSegment } from "../../blobs/trees/segment.ts";
import { invalid } from "../../protocol/errors.ts";
import type { Layers, TreeRef } from "../../protocol/tree.ts";
import type { Intake } from "../../store/sandboxes/intake.ts";
import { segmentsFolder } from "./contents.ts";
import type { Unpacked } from "./unpack.ts";

export interface Trees {
  /** Where a tree of the bundle's lies here. */
  refOf(ref: TreeRef): TreeRef;
  /** The same, for a tree that a hand may soon be given. An older one is checked when a fork or a rewind goes back to it. */
  checked(ref: TreeRef): Promise<TreeRef>;
  layersOf(layers: Layers): Promise<Layers>;
}

/** Each segment is packed anew. So it shares no blob with another import, and can name no tree that it did not bring. */
export async function takeTrees(bundle: Unpacked, intake: Intake): Promise<Trees> {
  const renamed = new Map<string, string>();
  const lengths = new Map<string, number>();
  function refOf({ segment, changes }: TreeRef): TreeRef {
    const here = renamed.get(segment);
    if (!here) throw invalid(`The bundle lacks ${segmentsFolder}${segment}.`);
    return { segment: here, changes };
  }
  for (const name of bundle.names(segmentsFolder)) {
    const { header, contents } = checkSegment(await bundle.read(segmentsFolder + name), name, lengths);
    const segment = packSegment({ ...header, previous: header.previous && refOf(header.previous) }, contents);
    await intake.save(segment);
    renamed.set(name, segment.digest);
  }

  async function checked(ref: TreeRef): Promise<TreeRef> {
    await requireUnpackable(new TreeReader(intake.store.blobs, intake.tenant), refOf(ref));
    return refOf(ref);
  }
  return {
    refOf,
    checked,
    async layersOf(layers) {
      const pairs: [string, TreeRef][] = [];
      for (const [name, ref] of Object.entries(layers)) pairs.push([name, await checked(ref)]);
      return Object.fromEntries(pairs);
    },
  };
}
