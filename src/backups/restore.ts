import { createReadStream, existsSync } from "node:fs";
import { link, readdir, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { refusal } from "../blobs/archives/check.ts";
import type { BundleFile } from "../blobs/bundle/format.ts";
import { openBundle } from "../blobs/bundle/read.ts";
import { addFile, syncFolder } from "../blobs/durable.ts";
import { holdDataFolder, isHeld } from "../host/data-folder.ts";
import { describeProblem, OperatorError, unless } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";
import { migrations } from "../store/migrate.ts";
import { DatabaseFile } from "../store/sqlite/file.ts";
import { keySourceOf, masterIdOf } from "../vault/master-key.ts";
import { type BackupManifest, backupManifest, layoutOf, names } from "./layout.ts";
import { removeAll } from "./take.ts";

export interface Restoring {
  readonly dataFolder: string;
  readonly env: NodeJS.ProcessEnv;
  readonly say: (line: string) => void;
  readonly signal?: AbortSignal;
}

/** Reads a backup to its end, and writes nothing. */
export function checkBackup(file: string, signal?: AbortSignal): Promise<BackupManifest> {
  return readBackup(file, async () => {}, signal);
}

/** Fills a data folder that has no data. The hand's folder is not in a backup, so the server meets a new journal. */
export async function restoreBackup(file: string, restoring: Restoring): Promise<BackupManifest> {
  const { dataFolder, signal } = restoring;
  if (existsSync(join(dataFolder, "drover.lock")) && isHeld(dataFolder))
    throw new OperatorError(`A Drover server is using ${dataFolder}. Restore to another --data.`);
  await requireNoData(dataFolder);
  await requireKey(await checkBackup(file, signal), restoring);

  await using held = new AsyncDisposableStack();
  held.use(holdDataFolder(dataFolder));
  await requireNoData(dataFolder);
  const target = layoutOf(dataFolder);
  await removeAll(target.restoring);
  const draft = layoutOf(held.adopt(target.restoring, removeAll));
  const manifest = await readBackup(file, (each) => unpack(each, target.restoring), signal);
  requireSound(draft.database, manifest);
  // The database goes last: until it is there, nothing has been restored.
  await rename(draft.blobs, target.blobs).catch(unless("ENOENT"));
  await syncFolder(dataFolder);
  await rename(draft.database, target.database);
  for (const folder of [dataFolder, dirname(dataFolder)]) await syncFolder(folder);
  return manifest;
}

const blobPath = new RegExp(`^${names.blobs}(/[\\w-]+){3,4}/[0-9a-f]{64}$`);

async function readBackup(
  file: string,
  take: (file: BundleFile) => Promise<void>,
  signal?: AbortSignal,
): Promise<BackupManifest> {
  await using bundle = await openBundle(createReadStream(file, { signal, highWaterMark: limits.bundleChunkBytes }));
  const { data: manifest, error } = backupManifest.safeParse(bundle.manifest);
  if (!manifest) throw new OperatorError(`The bundle is not a backup (${describeProblem(error, "its manifest")}).`);
  if (manifest.schema > migrations.length) {
    throw new OperatorError(
      `The backup was taken by a newer Drover (schema ${manifest.schema}, and this version knows ${migrations.length}): upgrade Drover to restore it.`,
    );
  }
  let hasDatabase = false;
  for await (const each of bundle.files) {
    const paths = "sameAs" in each ? [each.path, each.sameAs] : [each.path];
    if (each.path === names.database) hasDatabase = true;
    else if (!paths.every((path) => blobPath.test(path))) throw refusal(each.path, "has no place in a backup");
    await take(each);
  }
  if (!hasDatabase) throw new OperatorError(`The backup has no ${names.database}.`);
  return manifest;
}

function unpack(file: BundleFile, folder: string): Promise<void> {
  return addFile(join(folder, file.path), (draft) =>
    "sameAs" in file
      ? link(join(folder, file.sameAs), draft)
      : writeFile(draft, file.content, { mode: 0o600, flush: true }),
  );
}

function requireSound(file: string, { schema }: BackupManifest): void {
  using database = new DatabaseFile(file);
  const damage = database.damage() ?? (database.schema !== schema && `its schema is ${database.schema}, not ${schema}`);
  if (damage) throw new OperatorError(`The backup's database is damaged: ${damage}.`);
}

/** What an operator, a file system or a restore that was killed may have put there. */
const harmless = [
  "drover.yaml",
  "master.key",
  "master.key.next",
  "lost+found",
  "drover.lock",
  "drover.pid",
  names.restoring,
];

async function requireNoData(folder: string): Promise<void> {
  const found = (await readdir(folder).catch(unless("ENOENT")))?.filter((name) => !harmless.includes(name)) ?? [];
  if (found.length > 0)
    throw new OperatorError(
      `${folder} has data (${clip(found.join(", "), 200)}). Move it aside, or choose another --data.`,
    );
}

/** The key is looked for where a server on that folder, with these variables, would look. */
async function requireKey(
  { master_key_id: needed }: BackupManifest,
  { dataFolder, env, say }: Restoring,
): Promise<void> {
  if (!needed || env.DROVER_LOST_MASTER_KEY === needed) return;
  const source = keySourceOf(env, dataFolder, say);
  const { current, next } = await source.read();
  if ([current, next].some((key) => key && masterIdOf(key) === needed)) return;
  const found = current ? `holds another key (${masterIdOf(current)})` : "does not exist";
  throw new OperatorError(
    `The backup's secrets are sealed under the master key ${needed}, and ${source.name} ${found}. ` +
      `Copy that key to ${join(dataFolder, "master.key")}, or supply it in DROVER_MASTER_KEY or DROVER_MASTER_KEY_FILE. ` +
      `If it is lost, set DROVER_LOST_MASTER_KEY=${needed} for the restore and the first start, which gives up every credential.`,
  );
}
