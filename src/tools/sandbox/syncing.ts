import type { HandResults } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { TextGate } from "../../protocol/text.ts";
import type { MountClient } from "../../sandboxes/mounts.ts";
import type { Store } from "../../store/store.ts";

export interface Syncing {
  readonly store: Store;
  readonly gate: TextGate;
  readonly mounts: MountClient;
  readonly session: SessionRef;
}

/** Has `save` deal with what the guest has changed in a mount, a batch at a time. Both return notes for the model. */
export async function collectChanges(
  { mounts }: Syncing,
  mount: string,
  save: (changes: HandResults["changes"]) => Promise<string[]>,
): Promise<string[]> {
  const notes: string[] = [];
  for (let batch = 0; batch < limits.mountBatchesMax; batch++) {
    const changes = await mounts.changes(mount);
    if (changes.length > 0) notes.push(...(await save(changes)));
    // A batch that is far from full was the last.
    if (changes.reduce((chars, { data = "" }) => chars + data.length, 0) < limits.mountBatchBytes / 2) return notes;
  }
  return [...notes, `Not all of ${mount} is saved yet. The rest follows after the next call.`];
}
