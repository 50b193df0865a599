import type { AttachedSandbox, SandboxSpec } from "../../protocol/environment.ts";
import { idPattern, type SessionRef } from "../../protocol/ids.ts";
import type { SandboxRef } from "../../protocol/sandbox.ts";
import type { Layers } from "../../protocol/tree.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { batchesOf } from "../batches.ts";
import { packMarks, unpackMarks } from "../marks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { SandboxRow } from "../schema.ts";
import type { Reader, Transaction } from "../store.ts";
import type { PlacementRow } from "../tables/hands.ts";
import { hold, letGo } from "./trees.ts";

/** The record of sandboxes. One is recorded before any hand makes it, and the reaper removes what has no record. */

export interface SandboxRecord extends Readonly<Omit<SandboxRow, "spec" | "marks">> {
  readonly spec: SandboxSpec;
  /** At least those of every checkpoint that is stored. Its hand may know of more. */
  readonly marks: readonly Mark[];
  readonly hand: PlacementRow["hand"];
  readonly placement: number;
}

function selectSandboxes({ db }: Reader, tenant: string) {
  return db
    .selectFrom("sandboxes")
    .leftJoin("placements", (join) =>
      join.onRef("placements.tenant", "=", "sandboxes.tenant").onRef("placements.sandbox_id", "=", "sandboxes.id"),
    )
    .selectAll("sandboxes")
    .select(["hand", "placement"])
    .where("sandboxes.tenant", "=", tenant);
}

const toRecord = (row: SandboxRow & { hand: string | null; placement: number | null }): SandboxRecord => ({
  ...row,
  placement: row.placement ?? 0,
  spec: JSON.parse(row.spec) as SandboxSpec,
  marks: unpackMarks(row.marks),
});

/** A sandbox that begins with files of its own is one whose processes are gone, which the model is told unless it was `quiet`. */
export async function recordSandbox(
  tx: Transaction,
  owner: SessionRef,
  sandbox: AttachedSandbox,
  layers: Layers,
  now: number,
  marks: readonly Mark[] = [],
  released: "quiet" | "busy" = "busy",
): Promise<void> {
  const { id, name: _, ...spec } = sandbox;
  const { tenant } = owner;
  await tx.db
    .insertInto("sandboxes")
    .values({
      tenant,
      id,
      owner: owner.id,
      created_at: now,
      released: layers.own ? released : null,
      spec: JSON.stringify(spec),
      marks: packMarks(marks),
    })
    .execute();
  await addUser(tx, owner, id);
  await hold(tx, { tenant, holder: id }, layers);
  await hold(tx, { tenant, holder: owner.id, name: id }, { image: layers.image });
}

export async function addUser({ db }: Transaction, { tenant, id }: SessionRef, sandboxId: string): Promise<void> {
  await db.insertInto("sandbox_users").values({ tenant, sandbox_id: sandboxId, session_id: id }).execute();
}

export function updateSandbox({ db }: Transaction, { tenant, id }: SandboxRef) {
  return db.updateTable("sandboxes").where("tenant", "=", tenant).where("id", "=", id);
}

/** Returns all that the sandbox then has. */
export async function raiseMarks(
  tx: Transaction,
  sandbox: SandboxRef,
  more: readonly Mark[],
): Promise<readonly Mark[]> {
  // An update that changes nothing, for its lock on the row.
  const row = await updateSandbox(tx, sandbox)
    .set((row) => ({ marks: row.ref("marks") }))
    .returning("marks")
    .executeTakeFirst();
  const marks = withMarks(unpackMarks(row?.marks ?? null), more);
  await updateSandbox(tx, sandbox)
    .set({ marks: packMarks(marks) })
    .execute();
  return marks;
}

/** Takes a session off one sandbox, or off all. Each passes to another of its users, and with none is removed. */
export async function removeUser(
  tx: Transaction,
  { tenant, id: session_id }: SessionRef,
  sandboxId?: string,
): Promise<void> {
  const left = await tx.db
    .deleteFrom("sandbox_users")
    .where((row) => row.and({ tenant, session_id, sandbox_id: sandboxId }))
    .returning("sandbox_id")
    .execute();
  for (const { sandbox_id: id } of left) {
    const [heir] = await usersOf(tx, tenant, [id]);
    if (heir) {
      await updateSandbox(tx, { tenant, id }).set({ owner: heir.id }).where("owner", "=", session_id).execute();
      continue;
    }
    await tx.db
      .deleteFrom("sandboxes")
      .where((row) => row.and({ tenant, id }))
      .execute();
    await tx.db
      .deleteFrom("placements")
      .where((row) => row.and({ tenant, sandbox_id: id }))
      .execute();
    await letGo(tx, tenant, id);
  }
}

export async function findSandboxes(reader: Reader, tenant: string, ids: readonly string[]): Promise<SandboxRecord[]> {
  const rows = await inBatches(ids, (batch) => selectSandboxes(reader, tenant).where("id", "in", batch).execute());
  return rows.map(toRecord);
}

export async function findSandbox(reader: Reader, { tenant, id }: SandboxRef): Promise<SandboxRecord | undefined> {
  return idPattern.test(id) ? (await findSandboxes(reader, tenant, [id]))[0] : undefined;
}

export async function listSandboxes(reader: Reader, tenant: string, listing: Listing): Promise<SandboxRecord[]> {
  const query = selectSandboxes(reader, tenant);
  return (await byAge(query, { ...listing, includeArchived: true }).execute()).map(toRecord);
}

/** The sessions that use these sandboxes, oldest first. */
export function usersOf({ db }: Reader, tenant: string, sandboxIds: readonly string[]) {
  return inBatches(sandboxIds, (batch) =>
    db
      .selectFrom("sandbox_users as users")
      .innerJoin("sessions", (join) =>
        join.onRef("sessions.tenant", "=", "users.tenant").onRef("sessions.id", "=", "users.session_id"),
      )
      .select(["users.sandbox_id", "sessions.id", "sessions.status", "sessions.updated_at"])
      .where("users.tenant", "=", tenant)
      .where("users.sandbox_id", "in", batch)
      .orderBy("sessions.created_at")
      .execute(),
  );
}

async function inBatches<Row>(ids: readonly string[], query: (batch: string[]) => Promise<Row[]>): Promise<Row[]> {
  const rows: Row[] = [];
  for (const batch of batchesOf(ids)) rows.push(...(await query(batch)));
  return rows;
}
