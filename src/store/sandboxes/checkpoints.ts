import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { LayerName, Layers, TreeRef } from "../../protocol/tree.ts";
import { keptBy } from "../../session/checkpoints.ts";
import { batchesOf } from "../batches.ts";
import type { Reader, Transaction } from "../store.ts";
import { findLayers, holdAll, lastsBeyond } from "./trees.ts";

/** A session holds the files of each of its sandboxes at each position where they changed. Position 0 holds the image. */

export async function holdCheckpoints(
  tx: Transaction,
  { tenant, id }: SessionRef,
  entries: readonly Entry[],
  settings: Settings,
): Promise<void> {
  const kept = entries.flatMap(keptBy);
  for (const [name, ofSandbox] of Map.groupBy(kept, ({ sandboxId }) => sandboxId)) {
    await holdAll(
      tx,
      ofSandbox.map(({ position, layers }) => [{ tenant, holder: id, name, position }, layers]),
    );
    const { keep_last, keep_seconds } =
      settings.sandboxes.find((sandbox) => sandbox.id === name)?.options.checkpoints ?? {};
    const now = entries.at(-1)?.at ?? 0;
    const ofIt = { tenant, holder: id, name };
    // The latest never expires: it is what the sandbox has now.
    if (keep_seconds) await expireAllBut(tx, ofIt, 1, now + keep_seconds * 1000);
    if (keep_last) await expireAllBut(tx, ofIt, keep_last, now);
  }
}

async function expireAllBut(
  { db }: Transaction,
  holder: { tenant: string; holder: string; name: string },
  count: number,
  at: number,
) {
  const oldestKept = await db
    .selectFrom("holds")
    .select("position")
    .where((row) => row.and({ ...holder, layer: "own" }))
    .orderBy("position", "desc")
    .offset(count - 1)
    .limit(1)
    .executeTakeFirst();
  await db
    .updateTable("holds")
    .set({ expires_at: at })
    .where((row) => row.and(holder))
    .where("position", ">", 0)
    .where("position", "<", oldestKept?.position ?? 0)
    .where(lastsBeyond(at))
    .execute();
}

// So that the hold that is found has not expired by the time that it is read.
const expirySlackMs = 60_000;

/** A sandbox's files from a position on, or nothing if they are not kept. At 0 they are its lower layers alone. */
export async function findCheckpoint(
  reader: Reader,
  { tenant, id }: SessionRef,
  name: string,
  position: number,
): Promise<Layers | undefined> {
  const holder = { tenant, holder: id, name };
  if (position > 0) {
    const layers = await findLayers(reader, { ...holder, position });
    return layers.own && layers;
  }
  // Packages are settled at the first call, so the first checkpoint is what knows them.
  const first = await reader.db
    .selectFrom("holds")
    .select("position")
    .where((row) => row.and({ ...holder, layer: "own" }))
    .where(lastsBeyond(Date.now() + expirySlackMs))
    .orderBy("position")
    .limit(1)
    .executeTakeFirst();
  const { own: _, ...lower } = await findLayers(reader, { ...holder, position: first?.position ?? 0 });
  return lower;
}

export interface CheckpointHold extends TreeRef {
  readonly sandbox_id: string;
  readonly position: number;
  readonly layer: LayerName;
  readonly expires_at: number | null;
}

/** All that a session keeps. */
export function listCheckpoints({ db }: Reader, { tenant, id }: SessionRef): Promise<CheckpointHold[]> {
  return db
    .selectFrom("holds")
    .select(["name as sandbox_id", "position", "layer", "segment", "changes", "expires_at"])
    .where((row) => row.and({ tenant, holder: id }))
    .where("name", "like", "sbx%")
    .where(lastsBeyond(Date.now() + expirySlackMs))
    .execute();
}

export async function insertCheckpoints(
  { db }: Transaction,
  { tenant, id }: SessionRef,
  checkpoints: readonly CheckpointHold[],
): Promise<void> {
  const rows = checkpoints.map(({ sandbox_id, ...rest }) => ({ tenant, holder: id, name: sandbox_id, ...rest }));
  for (const batch of batchesOf(rows)) {
    await db
      .insertInto("holds")
      .values(batch)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}
