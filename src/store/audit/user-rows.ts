import { sql } from "kysely";
import { ownActor } from "../../protocol/audit.ts";
import { limits } from "../../protocol/limits.ts";
import { eraseUsageOf } from "../admission/usage.ts";
import { deleteResource, listResources } from "../catalog.ts";
import { eraseDeploymentsOf } from "../deployments/deployments.ts";
import { deleteFile, findFile } from "../files.ts";
import { authorOf, listWritten, unwrite } from "../memory/erasure.ts";
import { inStore } from "../memory/rows.ts";
import { deleteMemoryStore, lockMemoryStore } from "../memory/stores.ts";
import { findSandboxes } from "../sandboxes/sandboxes.ts";
import { endSession } from "../sessions/ending.ts";
import { findSession } from "../sessions/sessions.ts";
import type { Reader, Store, Transaction } from "../store.ts";
import type { ErasureRow } from "../tables/audit.ts";
import { eraseVaultsOf } from "../vaults/vaults.ts";
import { tally, updateErasure } from "./erasures.ts";

/**
 * Removing an end user's rows. Each step finds its work in what is left, so after a crash they are simply all run again.
 * What leads to other things goes after them, and the user's name last of all.
 */

interface Erasing extends ErasureRow {
  readonly endUser: string;
}

/** Returns false while a session of theirs is still winding down. */
export async function removeUserRows(store: Store, erasure: ErasureRow): Promise<boolean> {
  const { tenant, pseudonym } = erasure;
  const { end_user: endUser } = await store.db
    .selectFrom("pseudonyms")
    .select("end_user")
    .where((row) => row.and({ tenant, id: pseudonym }))
    .executeTakeFirstOrThrow();
  const erasing = { ...erasure, endUser };

  // First, as a schedule would go on making sessions for them.
  await store.transaction((tx) => removeDeployments(tx, erasing));
  for (const id of await liveSessions(store, erasing)) await store.transaction((tx) => end(tx, erasing, id));
  if ((await liveSessions(store, erasing)).length > 0) return false;

  for (const id of await owned(store, "dreams", erasing)) await store.transaction((tx) => removeDream(tx, erasing, id));
  for (const id of await owned(store, "memory_stores", erasing))
    await store.transaction((tx) => removeStore(tx, erasing, id));
  const sessionIds = await pastSessions(store, erasing);
  await removeWrites(store, erasing, sessionIds);
  for (const id of await usedFiles(store, erasing)) await store.transaction((tx) => removeUpload(tx, erasing, id));

  return store.transaction(async (tx) => {
    await removeDeployments(tx, erasing);
    await tally(tx, erasing, await eraseVaultsOf(tx, tenant, endUser));
    await removeReplies(tx, tenant, `"end_user":${JSON.stringify(endUser)}`);
    await removeRepliesOf(tx, tenant, new Set(sessionIds));
    // There may be more than a batch, and something may have been made for them meanwhile.
    const left = [
      ...(await liveSessions(tx, erasing)),
      ...(await owned(tx, "dreams", erasing)),
      ...(await owned(tx, "memory_stores", erasing)),
    ];
    if (left.length > 0 || (await pastSessions(tx, erasing)).length > sessionIds.length) return false;
    await eraseUsageOf(tx, tenant, endUser);
    await tx.db
      .deleteFrom("pseudonyms")
      .where((row) => row.and({ tenant, id: pseudonym }))
      .execute();
    await updateErasure(tx, erasing).set({ removed_at: Date.now() }).execute();
    return true;
  });
}

const idsOf = (rows: readonly { id: string | null }[]) => rows.flatMap(({ id }) => id ?? []);

async function liveSessions({ db }: Reader, { tenant, endUser }: Erasing): Promise<string[]> {
  const query = db.selectFrom("sessions").select("id");
  return idsOf(await query.where((row) => row.and({ tenant, end_user: endUser })).execute());
}

/** The trail knows them all, also those that were deleted long ago. */
async function pastSessions({ db }: Reader, { tenant, pseudonym }: Erasing): Promise<string[]> {
  const query = db.selectFrom("audit_records").select("session_id as id");
  return idsOf(await query.where((row) => row.and({ tenant, pseudonym, type: "session.deleted" })).execute());
}

/** A batch of them. */
async function owned(reader: Reader, kind: "dreams" | "memory_stores", { tenant, endUser }: Erasing) {
  const listing = { limit: limits.logBatchEntries, order: "asc", created: {}, includeArchived: true } as const;
  return idsOf(await listResources(reader, kind, tenant, listing, { endUser }));
}

async function end(tx: Transaction, erasing: Erasing, id: string): Promise<void> {
  const { tenant } = erasing;
  const session = await findSession(tx, { tenant, id });
  if (!session) return;
  const query = tx.db.selectFrom("files").select("id");
  const files = await query.where((row) => row.and({ tenant, session_id: id })).execute();
  if (!(await endSession(tx, session, { cause: "erasure", actor: ownActor, now: Date.now() }))) return;
  const had = session.settings.sandboxes.map((sandbox) => sandbox.id);
  const sandboxes = had.length - (await findSandboxes(tx, tenant, had)).length;
  await tally(tx, erasing, { sessions: 1, files: files.length, sandboxes });
}

async function removeWrites(store: Store, erasing: Erasing, sessionIds: readonly string[]): Promise<void> {
  const { tenant, body } = erasing;
  const by = { type: "api_actor", api_key_id: (JSON.parse(body) as { created_by: string }).created_by } as const;
  const authors = new Set(sessionIds.map(authorOf));
  for (const author of authors) {
    for (const { storeId, memoryId } of await listWritten(store, tenant, author)) {
      await store.transaction(async (tx) => {
        const { versions, lingers } = await unwrite(tx, { tenant, storeId, by, now: Date.now() }, memoryId, authors);
        const memories = lingers ? [`${storeId}/${memoryId}`] : [];
        await tally(tx, erasing, { memory_versions: versions, kept: { memories } });
      });
    }
  }
}

async function removeDeployments(tx: Transaction, erasing: Erasing): Promise<void> {
  await tally(tx, erasing, { deployments: await eraseDeploymentsOf(tx, erasing.tenant, erasing.endUser) });
}

async function removeDream(tx: Transaction, erasing: Erasing, id: string): Promise<void> {
  await deleteResource(tx, "dreams", erasing.tenant, id);
  await tally(tx, erasing, { dreams: 1 });
}

async function removeStore(tx: Transaction, erasing: Erasing, storeId: string): Promise<void> {
  const ref = { tenant: erasing.tenant, storeId };
  await lockMemoryStore(tx, ref);
  const versions = tx.db.selectFrom("memory_versions").select(tx.db.fn.countAll<number>().as("count"));
  const { count } = await versions.where(inStore(ref)).executeTakeFirstOrThrow();
  await deleteMemoryStore(tx, ref);
  await tally(tx, erasing, { memory_stores: 1, memory_versions: count });
}

async function usedFiles({ db }: Reader, { tenant, pseudonym }: Erasing): Promise<string[]> {
  const query = db.selectFrom("audit_records").select("subject as id").distinct();
  return idsOf(await query.where((row) => row.and({ tenant, pseudonym, type: "file.used" })).execute());
}

/** An upload names no user. It counts as theirs if no session but theirs has ever used it. */
async function removeUpload(tx: Transaction, erasing: Erasing, id: string): Promise<void> {
  const { tenant, pseudonym } = erasing;
  const file = await findFile(tx, tenant, id);
  if (file?.metadata.scope) return;
  const otherUse = await tx.db
    .selectFrom("audit_records")
    .select("seq")
    .where((row) => row.and({ tenant, subject: id, type: "file.used" }))
    .where("pseudonym", "is distinct from", pseudonym)
    .limit(1)
    .executeTakeFirst();
  // The reply that gave its name outlives a file that was deleted.
  if (!otherUse) await removeReplies(tx, tenant, id);
  if (!file) return;
  if (otherUse) return tally(tx, erasing, { kept: { uploads: [id] } });
  await deleteFile(tx, file);
  await tally(tx, erasing, { uploads: 1 });
}

async function removeReplies({ db }: Transaction, tenant: string, quoting: string): Promise<void> {
  // Unlike `like`, this has no wildcards, and minds case in both databases.
  const quotes = sql<boolean>`replace(reply, ${quoting}, '') <> reply`;
  await db.deleteFrom("idempotency_keys").where("tenant", "=", tenant).where(quotes).execute();
}

/** Those that tell of a session without being filed under it, as a work item's do. */
async function removeRepliesOf({ db }: Transaction, tenant: string, sessionIds: ReadonlySet<string>): Promise<void> {
  const unfiled = db.selectFrom("idempotency_keys").select(["id", "reply"]).where("session_id", "is", null);
  for (const { id, reply } of await unfiled.where("tenant", "=", tenant).where("reply", "like", "%sesn_%").execute()) {
    if (reply?.match(/\bsesn_\w+/g)?.some((named) => sessionIds.has(named)))
      await db.deleteFrom("idempotency_keys").where("tenant", "=", tenant).where("id", "=", id).execute();
  }
}
