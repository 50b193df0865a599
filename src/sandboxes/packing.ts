import { messageOf, OperatorError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { countPlaced, localHand } from "../store/sandboxes/placements.ts";
import { findSandbox, type SandboxRecord, updateSandbox } from "../store/sandboxes/sandboxes.ts";
import type { HandClient } from "./hand-client.ts";
import type { Sandboxes } from "./sandboxes.ts";

export interface Packed {
  /** How many sandboxes the local hand had. */
  readonly count: number;
  /** How many are on hands that have joined, and so are stored only up to their last checkpoint. */
  readonly elsewhere: number;
  readonly leftOut: readonly { tenant: string; sandbox_id: string; session_id: string; what: string }[];
}

/**
 * Ends the processes of the local hand's sandboxes and stores their files, whatever checkpoints would keep, so that another
 * hand can go on from there. The local hand keeps its copies. No server may be using it.
 */
export async function packLocal(sandboxes: Sandboxes, local: HandClient): Promise<Packed> {
  const { sandboxes: present } = await local.request({ method: "list" });
  const busy = present.find(({ unused_ms }) => unused_ms === null);
  if (busy)
    throw new OperatorError(`A command is still running in the sandbox ${busy.id}. Try again once it has ended.`);

  const leftOut: Packed["leftOut"][number][] = [];
  let count = 0;
  for (const status of present) {
    const record = await findSandbox(sandboxes.store, status);
    if (!record || record.placement !== status.placement) continue;
    const losses = await pack(sandboxes, record).catch((error: unknown) => [
      `all since its last checkpoint (${messageOf(error)})`,
    ]);
    for (const what of losses)
      leftOut.push({ tenant: record.tenant, sandbox_id: record.id, session_id: record.owner, what });
    count++;
  }
  const placed = await countPlaced(sandboxes.store);
  placed.delete(localHand);
  return { count, elsewhere: placed.values().reduce((sum, each) => sum + each, 0), leftOut };
}

/** Returns what could not be stored, in words. */
async function pack(sandboxes: Sandboxes, record: SandboxRecord): Promise<string[]> {
  const { enabled = true, exclude = [] } = record.spec.options.checkpoints ?? {};
  const storing = store(sandboxes, record, { whole: true });
  if (!enabled || exclude.length === 0) return storing;
  // Where there is no room for all, what the environment excludes must not crowd out the rest.
  if ((await storing.catch(() => undefined))?.length === 0) return [];
  const losses = await store(sandboxes, record, { whole: false });
  return [...losses, `files that its environment excludes (${exclude.join(", ")})`];
}

async function store(sandboxes: Sandboxes, record: SandboxRecord, { whole }: { whole: boolean }): Promise<string[]> {
  const ref = { tenant: record.tenant, id: record.id };
  const id = newId("xfer");
  const { hand, sandbox } = await sandboxes.open(ref);
  const stopped = await hand.request({ method: "stop", sandbox, unused_ms: 0, id, whole });
  if (!stopped) throw new Error("it is in use");
  const last = (await sandboxes.checkpoint(ref, [id])).captured[id];
  if (!last || "problem" in last) throw new Error(last?.problem ?? "it was not captured");
  // So the model is not told that its sandbox was lost. Opening it again, here or elsewhere, undoes this.
  const released = stopped.busy ? "busy" : "quiet";
  await sandboxes.store.transaction((tx) => updateSandbox(tx, ref).set({ released }).execute());

  return [
    ...(last.left_out ? [`files too large for a checkpoint (${last.left_out.join(", ")})`] : []),
    ...(stopped.fits ? [] : ["writes that a volume has not taken, or files that no longer fit its disk quota"]),
  ];
}
