import { isUtf8 } from "node:buffer";
import { ApiError } from "../../protocol/errors.ts";
import type { HandResults } from "../../protocol/hand.ts";
import type { MountedStore } from "../../protocol/session.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import type { Delivery } from "../../sandboxes/mounts.ts";
import { batchesOf } from "../../store/batches.ts";
import { changesSince, putMemory } from "../../store/memory/memories.ts";
import type { Transaction } from "../../store/store.ts";
import { collectChanges, type Syncing } from "./syncing.ts";

/** Copies in what has changed in a store. `settled` are the guest's own changes, now dealt with. */
export async function pullStore(
  { store, mounts, session }: Syncing,
  mounted: MountedStore,
  settled: Delivery["settled"] = [],
): Promise<void> {
  const { mount_path: mount, memory_store_id: storeId } = mounted;
  const have = mounts.versionOf(mount);
  const { revision = have, files = [] } = (await changesSince(store, session.tenant, storeId, have)) ?? {};
  if (revision === have && settled.length === 0) return;
  const guestFiles = files.map(({ path, content }) => ({
    path: path.slice(1),
    content: content === null ? null : Buffer.from(content),
  }));
  const marks = files.reduce<readonly Mark[]>((all, file) => withMarks(all, file.marks), []);
  await mounts.deliver({ mount, source: mount, version: revision, files: guestFiles, settled, marks });
}

/** Makes versions of what the guest has changed. Returns what the model should know of files that were not saved. */
export function pushStore(syncing: Syncing, mounted: MountedStore): Promise<string[]> {
  return collectChanges(syncing, mounted.mount_path, (changes) => saveAll(syncing, mounted, changes));
}

async function saveAll(syncing: Syncing, mounted: MountedStore, changes: HandResults["changes"]): Promise<string[]> {
  const refusals: string[] = [];
  // Every session waits while a transaction is open.
  for (const batch of batchesOf(changes)) {
    const refused = await syncing.store.transaction(async (tx) => {
      const notes: string[] = [];
      for (const change of batch) {
        const problem = await save(tx, syncing, mounted, change);
        if (problem) notes.push(`${mounted.mount_path}/${change.path} was not saved to the memory store: ${problem}`);
      }
      return notes;
    });
    refusals.push(...refused);
  }
  // Should the server die before this, the same changes are found again, and saving them again changes nothing.
  await pullStore(
    syncing,
    mounted,
    changes.map(({ path, digest }) => ({ path, digest })),
  );
  return refusals;
}

async function save(
  tx: Transaction,
  { session, gate }: Syncing,
  mounted: MountedStore,
  change: HandResults["changes"][number],
) {
  if (change.problem) return change.problem;
  const content = change.data === undefined ? null : Buffer.from(change.data, "base64");
  if (content && !isUtf8(content)) return "it is not UTF-8 text";
  const by = { type: "session_actor", session_id: session.id } as const;
  try {
    await putMemory(
      tx,
      { tenant: session.tenant, storeId: mounted.memory_store_id, by, now: Date.now(), marks: change.marks },
      `/${change.path}`,
      content && gate.clean(content.toString()),
    );
    return undefined;
  } catch (error) {
    if (error instanceof ApiError) return error.message;
    throw error;
  }
}
