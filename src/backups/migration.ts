import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { sql } from "kysely";
import { type BlobFolder, type Blobs, digestOf } from "../blobs/blobs.ts";
import type { Verification } from "../protocol/audit.ts";
import { OperatorError, unless } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { verify } from "../store/audit/verify.ts";
import type { Database } from "../store/database.ts";
import { claimTables, copyTable, filledTables, tablesToCopy } from "../store/postgres/copy-in.ts";
import type { DatabaseFile } from "../store/sqlite/file.ts";
import type { Reader } from "../store/store.ts";
import { findKeyring } from "../store/vaults/keyring.ts";
import { hasBlob, pathsBelow } from "./blobs.ts";
import type { Layout } from "./layout.ts";

/** A data folder that nothing else is using, and a cluster's storage. Both have the present schema. */
export interface Migration {
  readonly source: { readonly layout: Layout; readonly file: DatabaseFile; readonly store: Reader };
  readonly target: { readonly database: Database; readonly blobs: Blobs };
}

export interface BlobsMoved {
  count: number;
  bytes: number;
  /** Those that the data folder had lost, or whose content no longer fits their name. */
  readonly damaged: { count: number; first: string | null };
}

export interface RowsMoved {
  readonly rows: Record<string, number>;
  /** By tenant. One that is broken is broken in the source too. */
  readonly verifications: Record<string, Verification>;
}

export async function requireEmptyTarget({ source, target }: Migration): Promise<void> {
  const { reader: db } = target.database;
  const filled = await filledTables(db, await tablesToCopy(db, source.file));
  if (filled.length === 0) return;
  const [ours, theirs] = [await findKeyring(source.store), await findKeyring({ db, blobs: target.blobs })];
  if (!ours || ours.sealed !== theirs?.sealed) throw holdsData(filled);
  throw new OperatorError("This installation has already been moved to DROVER_DATABASE_URL. Nothing was copied.");
}

function holdsData(tables: readonly string[]): OperatorError {
  return new OperatorError(
    `The database of DROVER_DATABASE_URL holds data (in ${tables.slice(0, 3).join(", ")}). Name a new one, on which no server has started.`,
  );
}

/** Each is read back. One that an earlier run has stored is not sent again. */
export async function moveBlobs({ source: { layout, file }, target: { blobs } }: Migration): Promise<BlobsMoved> {
  const moved: BlobsMoved = { count: 0, bytes: 0, damaged: { count: 0, first: null } };
  const noteDamage = (path: string) => {
    moved.damaged.count++;
    moved.damaged.first ??= path;
  };

  async function move(path: string): Promise<void> {
    const [folder, digest] = [dirname(path).split("/") as unknown as BlobFolder, basename(path)];
    const content = await readFile(join(layout.blobs, path)).catch(unless("ENOENT"));
    if (!content) return;
    if (digestOf(content) !== digest) return noteDamage(path);
    const isStored = async () => (await blobs.get(folder, digest).catch(unless("ENOENT")))?.equals(content);
    if (!(await isStored())) {
      await blobs.put(folder, content);
      if (!(await isStored())) throw new OperatorError(`DROVER_BLOB_URL did not give back ${path} as it was stored.`);
    }
    moved.count++;
    moved.bytes += content.length;
  }

  const paths = (async function* () {
    for (const folder of file.blobFolders()) yield* pathsBelow(layout, join(...folder));
  })();
  // They share one generator, and the first to fail closes it for all.
  const movers = Array.from({ length: limits.migrationBlobsAtOnce }, async () => {
    for await (const path of paths) await move(path);
  });
  await Promise.all(movers);
  for (const path of file.neededBlobs(Date.now())) if (!hasBlob(layout, path)) noteDamage(path);
  return moved;
}

/** One transaction, which commits only once the copy has been verified. So the blobs go first. */
export function moveRows({ source, target }: Migration): Promise<RowsMoved> {
  return target.database.upgrade(async (db) => {
    // It stands idle while blobs are read.
    await sql`set local idle_in_transaction_session_timeout = 0`.execute(db);
    const tables = await tablesToCopy(db, source.file);
    const filled = await claimTables(db, tables);
    if (filled.length > 0) throw holdsData(filled);
    const rows: Record<string, number> = {};
    for (const table of tables) rows[table] = await copyTable(db, source.file, table);

    const verifications: Record<string, Verification> = {};
    const tenants = db.selectFrom("sessions").select("tenant").union(db.selectFrom("audit_heads").select("tenant"));
    for (const { tenant } of await tenants.execute()) {
      const copied = await verify({ db, blobs: target.blobs }, tenant);
      if (!copied.ok && (await verify(source.store, tenant)).ok)
        throw new OperatorError(
          `The copy of ${tenant} does not verify (${JSON.stringify(copied.break)}). No row was kept.`,
        );
      verifications[tenant] = copied;
    }
    return { rows, verifications };
  });
}
