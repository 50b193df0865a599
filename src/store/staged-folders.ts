import type { BlobFolder } from "../blobs/blobs.ts";
import { ApiError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Store, Transaction } from "./store.ts";

/** A folder of blobs that is written before the rows that name it. Unless it is kept it goes, even if the server dies. */
export interface StagedFolder {
  /** For the transaction that writes those rows. */
  keep(tx: Transaction): Promise<void>;
  /** One who is in a transaction passes it. */
  discard(tx?: Transaction): Promise<void>;
}

/** Comes before the first blob. The folder must be named by a new id, so that nothing else has a use for it. */
export function stageFolder(store: Store, blobFolder: BlobFolder): Promise<StagedFolder> {
  return store.transaction((tx) => stageFolderIn(tx, blobFolder));
}

/** The same for a folder whose name was given. The caller holds a lock under which it has seen that no row names it. */
export async function stageFolderIn({ db, store }: Transaction, [tenant, ...path]: BlobFolder): Promise<StagedFolder> {
  const now = Date.now();
  const row = { tenant, folder: path.join("/"), due_at: now + limits.stagedFolderMs };
  const { numInsertedOrUpdatedRows } = await db
    .insertInto("staged_folders")
    .values(row)
    .onConflict((conflict) =>
      conflict
        .columns(["tenant", "folder"])
        .doUpdateSet({ due_at: row.due_at })
        .where("staged_folders.due_at", ">", now + limits.clockSkewMs),
    )
    .executeTakeFirst();
  if (!numInsertedOrUpdatedRows) throw new ApiError(503, "What an earlier attempt left is being removed. Try again.");
  return {
    async keep(tx) {
      if (Date.now() > row.due_at - limits.clockSkewMs)
        throw new ApiError(503, "Storing the files took too long. Try again.");
      await forget(tx, row);
    },
    discard: (tx) => remove(store, row, tx),
  };
}

/** Removes a batch of those that crashes have left. Returns whether there may be more. */
export async function collectStagedFolders(store: Store, now: number): Promise<boolean> {
  const due = store.db.selectFrom("staged_folders").selectAll().where("due_at", "<=", now);
  const rows = await due.limit(limits.logBatchEntries).execute();
  await Promise.all(rows.map((row) => remove(store, row)));
  return rows.length === limits.logBatchEntries;
}

interface FolderKey {
  readonly tenant: string;
  readonly folder: string;
}

async function remove(store: Store, key: FolderKey, tx?: Transaction): Promise<void> {
  await store.blobs.removeFolder([key.tenant, ...key.folder.split("/")] as unknown as BlobFolder);
  await (tx ? forget(tx, key) : store.transaction((own) => forget(own, key)));
}

async function forget({ db }: Transaction, { tenant, folder }: FolderKey): Promise<void> {
  await db.deleteFrom("staged_folders").where("tenant", "=", tenant).where("folder", "=", folder).execute();
}
