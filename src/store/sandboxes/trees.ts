import type { ExpressionBuilder } from "kysely";
import { segmentFolder } from "../../blobs/trees/reader.ts";
import type { Segment } from "../../blobs/trees/segment.ts";
import { limits } from "../../protocol/limits.ts";
import { type Layers, layerNames, type TreeRef } from "../../protocol/tree.ts";
import { batchesOf } from "../batches.ts";
import type { Schema } from "../schema.ts";
import type { Reader, Store, Transaction } from "../store.ts";

/**
 * A segment stays for as long as a hold names it, or another segment builds on it. One that may have lost both is
 * marked loose, so collecting never looks at the rest.
 */

/** Who holds some layers: an image, a build, a sandbox, or a session at a position of its log. */
export interface Holder {
  readonly tenant: string;
  readonly holder: string;
  /** For a session: which of its sandboxes. */
  readonly name?: string;
  readonly position?: number;
}

/** Selects the holds that have not expired by then. */
export const lastsBeyond = (time: number) => (row: ExpressionBuilder<Schema, "holds">) =>
  row.or([row("expires_at", "is", null), row("expires_at", ">", time)]);

/** The segment that a new one builds on has been collected. */
export class BrokenRun extends Error {}

/**
 * The row comes first, so no blob is ever unknown. Its writer has `segmentGraceMs` to hold it or build on it. One that is
 * of a sandbox's own files counts towards the storage of that sandbox's end user.
 */
export async function saveSegment(
  store: Store,
  tenant: string,
  { digest, previous, bytes }: Segment,
  sandboxId = "",
): Promise<void> {
  const row = { tenant, digest, previous, bytes: bytes.length, loose_at: Date.now() + limits.segmentGraceMs };
  await store.transaction(async ({ db }) => {
    const earlier = db.selectFrom("segments").select("digest").where("tenant", "=", tenant);
    if (previous && !(await earlier.where("digest", "=", previous).executeTakeFirst()))
      throw new BrokenRun("storing took too long");
    const end_user = db
      .selectFrom("sandboxes")
      .innerJoin("sessions", (join) =>
        join.onRef("sessions.tenant", "=", "sandboxes.tenant").onRef("sessions.id", "=", "sandboxes.owner"),
      )
      .select("sessions.end_user")
      .where((each) => each.and({ "sandboxes.tenant": tenant, "sandboxes.id": sandboxId }));
    await db
      .insertInto("segments")
      .values({ ...row, end_user })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  });
  await store.blobs.put(segmentFolder(tenant, digest), bytes);
}

export async function findLayers({ db }: Reader, { tenant, holder, name = "", position = 0 }: Holder): Promise<Layers> {
  const rows = await db
    .selectFrom("holds")
    .select(["layer", "segment", "changes"])
    .where((row) => row.and({ tenant, holder, name, position }))
    .where(lastsBeyond(Date.now()))
    .execute();
  return Object.fromEntries(rows.map(({ layer, segment, changes }) => [layer, { segment, changes }]));
}

/** The digests of the segments that these trees need, each after the one that it builds on. */
export async function runsOf({ db }: Reader, tenant: string, heads: readonly TreeRef[]): Promise<Set<string>> {
  const segments = db.selectFrom("segments").select("previous").where("tenant", "=", tenant);
  const ordered = new Set<string>();
  for (const { segment } of heads) {
    const run: string[] = [];
    for (let digest: string | null | undefined = segment; digest && !ordered.has(digest); ) {
      run.push(digest);
      digest = (await segments.where("digest", "=", digest).executeTakeFirst())?.previous;
    }
    for (const digest of run.toReversed()) ordered.add(digest);
  }
  return ordered;
}

/** Adds these layers to what the holder has, in place of any of the same name. */
export function hold(tx: Transaction, holder: Holder, layers: Layers): Promise<void> {
  return holdAll(tx, [[holder, layers]]);
}

export async function holdAll({ db }: Transaction, holds: readonly (readonly [Holder, Layers])[]): Promise<void> {
  const rows = holds.flatMap(([{ tenant, holder, name = "", position = 0 }, layers]) =>
    layerNames.flatMap((layer) => (layers[layer] ? { tenant, holder, name, position, layer, ...layers[layer] } : [])),
  );
  for (const batch of batchesOf(rows)) {
    await db
      .insertInto("holds")
      .values(batch)
      .onConflict((conflict) =>
        conflict
          .columns(["tenant", "holder", "name", "position", "layer"])
          .doUpdateSet((row) => ({ segment: row.ref("excluded.segment"), changes: row.ref("excluded.changes") })),
      )
      .execute();
  }
}

/** A fork's own references to what its origin held up to a position. */
export async function copyHolds(
  { db }: Transaction,
  tenant: string,
  from: string,
  to: string,
  through: number,
): Promise<void> {
  const copied = ["tenant", "name", "position", "layer", "segment", "changes", "expires_at"] as const;
  await db
    .insertInto("holds")
    .columns([...copied, "holder"])
    .expression(
      db
        .selectFrom("holds")
        .select(copied)
        .select((row) => row.cast<string>(row.val(to), "text").as("holder"))
        .where((row) => row.and({ tenant, holder: from }))
        .where("position", "<=", through),
    )
    .execute();
}

/** Drops all of a holder's holds. */
export async function letGo(tx: Transaction, tenant: string, holder: string): Promise<void> {
  const query = tx.db.deleteFrom("holds").where((row) => row.and({ tenant, holder }));
  await loosen(tx, await query.returning(["tenant", "segment"]).execute(), 0);
  tx.afterCommit(() => tx.store.signals.emit("disposal"));
}

export async function dropExpiredHolds(tx: Transaction, now: number): Promise<void> {
  const query = tx.db.deleteFrom("holds").where("expires_at", "<=", now);
  await loosen(tx, await query.returning(["tenant", "segment"]).execute(), 0);
}

/** Has these segments looked at, from a given time. */
export async function loosen(
  { db }: Transaction,
  segments: readonly { tenant: string; segment: string }[],
  at: number,
): Promise<void> {
  for (const [tenant, rows] of Map.groupBy(segments, (row) => row.tenant)) {
    const digests = [...new Set(rows.map(({ segment }) => segment))];
    for (const batch of batchesOf(digests)) {
      await db
        .updateTable("segments")
        .set({ loose_at: at })
        .where("tenant", "=", tenant)
        .where("digest", "in", batch)
        .execute();
    }
  }
}

/** Removes a batch of loose segments that nothing needs. Returns whether there may be more. */
export async function collectSegments(store: Store, now: number): Promise<boolean> {
  const loose = await store.db
    .selectFrom("segments")
    .select(["tenant", "digest", "previous"])
    .where("loose_at", "<=", now)
    .limit(limits.logBatchEntries)
    .execute();
  const collect = async ({ tenant, ...segment }: (typeof loose)[number]) => {
    if (await store.transaction((tx) => keepIfNeeded(tx, tenant, segment.digest))) return;
    // Holds are only ever copied from holds, so nothing can come to need it now.
    await removeSegment(store, tenant, segment, 0);
  };
  await Promise.all(loose.map(collect));
  return loose.length > 0;
}

/** The row goes last, so no blob is ever unknown. The segment that it built on is looked at from `looseAt`. */
export async function removeSegment(
  store: Store,
  tenant: string,
  { digest, previous }: Pick<Segment, "digest" | "previous">,
  looseAt: number,
): Promise<void> {
  await store.blobs.removeFolder(segmentFolder(tenant, digest));
  await store.transaction(async (tx) => {
    await tx.db
      .deleteFrom("segments")
      .where((row) => row.and({ tenant, digest }))
      .execute();
    if (previous) await loosen(tx, [{ tenant, segment: previous }], looseAt);
  });
}

/** Whether a hold names the segment, or another builds on it. */
function isNeeded(row: ExpressionBuilder<Schema, "segments">) {
  const holds = row.selectFrom("holds").select("holder").whereRef("holds.tenant", "=", "segments.tenant");
  const later = row
    .selectFrom("segments as later")
    .select("later.digest")
    .whereRef("later.tenant", "=", "segments.tenant");
  return row.or([
    row.exists(holds.whereRef("holds.segment", "=", "segments.digest")),
    row.exists(later.whereRef("later.previous", "=", "segments.digest")),
  ]);
}

async function keepIfNeeded({ db, locksRows }: Transaction, tenant: string, digest: string): Promise<boolean> {
  // First, or the update would wait for one who lets go of the last hold, and then still see that hold.
  if (locksRows) {
    const segment = db
      .selectFrom("segments")
      .select("digest")
      .where((row) => row.and({ tenant, digest }));
    await segment.forUpdate().execute();
  }
  const { numUpdatedRows } = await db
    .updateTable("segments")
    .set({ loose_at: null })
    .where((row) => row.and({ tenant, digest }))
    .where(isNeeded)
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

/** Whether any segment that nothing needs, and that was stored by this time, is still waiting out its grace. */
export async function hasOrphans({ db }: Reader, tenant: string, storedBy: number): Promise<boolean> {
  const orphan = await db
    .selectFrom("segments")
    .select("digest")
    .where("tenant", "=", tenant)
    .where("loose_at", "<=", storedBy + limits.segmentGraceMs)
    .where((row) => row.not(isNeeded(row)))
    .limit(1)
    .executeTakeFirst();
  return orphan !== undefined;
}
