import { existsSync } from "node:fs";
import { join } from "node:path";
import { KeptBackups } from "../backups/kept.ts";
import { layoutOf } from "../backups/layout.ts";
import { type BlobsMoved, moveBlobs, moveRows, type RowsMoved, requireEmptyTarget } from "../backups/migration.ts";
import type { Cluster } from "../config/cluster.ts";
import { sandboxPolicyOf } from "../config/runtime.ts";
import { holdDataFolder, isHeld } from "../host/data-folder.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { ReconnectingHand } from "../sandboxes/hand-client.ts";
import { Hands } from "../sandboxes/hands/hands.ts";
import { dialLocalHand } from "../sandboxes/local-hand.ts";
import { type Packed, packLocal } from "../sandboxes/packing.ts";
import { Sandboxes } from "../sandboxes/sandboxes.ts";
import { requireSameBlobs } from "../store/cluster-id.ts";
import { loadBlocks } from "../store/identity/blocks.ts";
import { awaitPostgres, openPostgres } from "../store/postgres/database.ts";
import { DatabaseFile } from "../store/sqlite/file.ts";
import { Store } from "../store/store.ts";
import { keySourceOf, masterIdOf } from "../vault/master-key.ts";
import { openSharedBlobs } from "./blobs.ts";
import type { Setting } from "./setting.ts";
import { openStore } from "./store.ts";

export interface Migrated extends RowsMoved {
  readonly blobs: BlobsMoved;
  readonly sandboxes: Packed;
  readonly masterKeyId: string | null;
}

/** Copies a data folder into a cluster's storage. The cluster has no row of it until all has been copied and checked. */
export async function migrateToCluster(setting: Setting, cluster: Cluster): Promise<Migrated> {
  const { dataFolder, env, say } = setting;
  const layout = layoutOf(dataFolder);
  if (!existsSync(layout.database))
    throw new OperatorError(`There is nothing to move: ${layout.database} was not found.`);
  if (isHeld(dataFolder)) throw new OperatorError(`A Drover server is using ${dataFolder}. Stop it first.`);
  await using opened = new AsyncDisposableStack();
  opened.use(holdDataFolder(dataFolder));
  const local = await openStore({ ...setting, cluster: undefined }, new KeptBackups(dataFolder, say));
  opened.defer(() => local.close());
  const file = opened.use(new DatabaseFile(layout.database));
  await requireSameKey(setting, file.masterKeyId);

  const blobs = await openSharedBlobs(cluster.blobUrl, env);
  await awaitPostgres(cluster.databaseUrl, say).catch((cause: unknown) => {
    throw new OperatorError(`Cannot open the database of DROVER_DATABASE_URL: ${messageOf(cause)}.`, { cause });
  });
  const database = openPostgres(cluster.databaseUrl, { say });
  const shared = opened.adopt(await Store.open(database, blobs), (store) => store.close());
  const migration = { source: { layout, file, store: local }, target: { database, blobs } };
  await requireEmptyTarget(migration);
  await requireSameBlobs(shared);

  say("Storing the sandboxes' files.");
  const sandboxes = await storeSandboxes(setting, local);
  say("Copying the blobs.");
  const moved = await moveBlobs(migration);
  say("Copying and verifying the rows.");
  return { ...(await moveRows(migration)), blobs: moved, sandboxes, masterKeyId: file.masterKeyId };
}

async function requireSameKey({ env, dataFolder, say }: Setting, needed: string | null): Promise<void> {
  const source = keySourceOf(env, dataFolder, say);
  const { current } = await source.read();
  if (!needed || (current && masterIdOf(current) === needed)) return;
  throw new OperatorError(
    `The secrets are sealed under the master key ${needed}, which ${source.name} does not hold. ${keyAdvice(dataFolder)}`,
  );
}

export const keyAdvice = (dataFolder: string) =>
  `The cluster takes over this installation's key. Unless you keep it elsewhere, run: export DROVER_MASTER_KEY=$(cat ${join(dataFolder, "master.key")})`;

async function storeSandboxes(setting: Setting, store: Store): Promise<Packed> {
  const { dataFolder, config, env, gate, report } = setting;
  // Off Linux, and after a restore, there has been no hand.
  if (!existsSync(join(dataFolder, "hand", "sandboxes"))) return { count: 0, elsewhere: 0, leftOut: [] };
  await using opened = new AsyncDisposableStack();
  const dial = () => dialLocalHand(dataFolder, env, config.sandboxes.modules);
  const local = opened.adopt(new ReconnectingHand(dial), (hand) => hand.close());
  const hands = opened.use(new Hands({ store, local, report }));
  const parts = {
    store,
    hands,
    policy: sandboxPolicyOf(config, env),
    gate,
    blocks: await loadBlocks(store),
    waitMs: 0,
  };
  return await packLocal(new Sandboxes(parts), local);
}
