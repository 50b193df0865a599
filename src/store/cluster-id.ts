import { sql } from "kysely";
import { type BlobFolder, digestOf } from "../blobs/blobs.ts";
import { OperatorError, unless } from "../protocol/errors.ts";
import { randomText } from "../protocol/ids.ts";
import { lockName } from "./locks.ts";
import type { Reader, Store } from "./store.ts";

/** A cluster's id is a row and a blob, which ties its database to its blob store. Only PostgreSQL has the table. */

/** No tenant has this name. */
const folder: BlobFolder = [".cluster", "files", "id"];

export async function clusterIdOf({ db }: Reader): Promise<string | undefined> {
  return (await sql<{ id: string }>`select id from cluster_id`.execute(db)).rows[0]?.id;
}

/** The first node makes the id. One that has been given other blobs would lose all that it stored there. */
export async function requireSameBlobs(store: Store): Promise<void> {
  const id = await store.transaction(async (tx) => {
    await lockName(tx, "cluster id");
    const known = await clusterIdOf(tx);
    if (known) return known;
    const made = randomText(24);
    await tx.blobs.put(folder, Buffer.from(made));
    await sql`insert into cluster_id values (1, ${made})`.execute(tx.db);
    return made;
  });
  if (await store.blobs.get(folder, digestOf(id)).catch(unless("ENOENT"))) return;
  throw new OperatorError(
    "DROVER_BLOB_URL is not where this database's other servers keep their blobs. Give every server the same one. " +
      `If the blobs have been moved, move the folder ${folder[0]} too.`,
  );
}
