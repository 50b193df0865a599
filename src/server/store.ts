import { writeFileSync } from "node:fs";
import type { KeptBackups } from "../backups/kept.ts";
import { layoutOf } from "../backups/layout.ts";
import { isDiskFull, messageOf, OperatorError } from "../protocol/errors.ts";
import { requireSameBlobs } from "../store/cluster-id.ts";
import { openSqlite } from "../store/sqlite/database.ts";
import { Store } from "../store/store.ts";
import { openBlobs } from "./blobs.ts";
import type { Setting } from "./setting.ts";

/** PostgreSQL for a node of a cluster, and otherwise SQLite in the data folder. */
export async function openStore(setting: Setting, backups: KeptBackups): Promise<Store> {
  const { dataFolder, cluster, config, env, say } = setting;
  const file = layoutOf(dataFolder).database;
  const blobs = await openBlobs(setting);
  if (!cluster) await backups.takeBeforeMigration(env);
  try {
    if (cluster) {
      const { awaitPostgres, openPostgres } = await import("../store/postgres/database.ts");
      await awaitPostgres(cluster.databaseUrl, say);
      const database = openPostgres(cluster.databaseUrl, { ...config.database, say });
      const store = await Store.open(database, blobs, config.audit);
      await requireSameBlobs(store).catch((error: unknown) => store.close().then(() => Promise.reject(error)));
      return store;
    }
    // Made here so that it is private even in a folder that is not. SQLite gives its other files the same mode.
    writeFileSync(file, "", { flag: "a", mode: 0o600 });
    return await Store.open(openSqlite(file), blobs, config.audit);
  } catch (error) {
    if (error instanceof OperatorError || isDiskFull(error)) throw error;
    const what = cluster ? "the database of DROVER_DATABASE_URL" : file;
    throw new OperatorError(`Cannot open ${what}: ${messageOf(error)}.`, { cause: error });
  }
}
