import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { layoutOf, refuseCluster } from "../backups/layout.ts";
import { takeBackup } from "../backups/take.ts";
import { dataFolderOf, findServer } from "../host/data-folder.ts";
import { OperatorError } from "../protocol/errors.ts";
import { note, print, printJson, stopSignal } from "./terminal.ts";

export async function backup(given: string, options: { data?: string; json?: boolean }): Promise<number> {
  refuseCluster("backup", process.env);
  const dataFolder = sourceOf(options.data, process.env);
  const path = destinationOf(given, dataFolder);
  const { manifest, bytes, lost } = await takeBackup(dataFolder, path, { signal: stopSignal() });

  note(`Backed up ${dataFolder}: ${(bytes / 2 ** 20).toFixed(1)} MiB.`);
  if (manifest.master_key_id)
    note(`A restore needs the master key ${manifest.master_key_id}, which is not in the backup. Keep it apart.`);
  if (lost.count > 0)
    note(
      `The data folder lacks ${lost.count} of the blobs that its database names, such as ${lost.first}. So does the backup.`,
      "red",
    );
  if (options.json) printJson({ path, bytes, lost_blobs: lost.count, ...manifest });
  else print(path);
  return lost.count > 0 ? 1 : 0;
}

function sourceOf(named: string | undefined, env: NodeJS.ProcessEnv): string {
  const folder = dataFolderOf(named, env);
  if (env.DROVER_URL && !named && findServer(folder)?.url !== env.DROVER_URL.replace(/\/$/, "")) {
    throw new OperatorError(
      `DROVER_URL names ${env.DROVER_URL}, but a backup is made from a data folder on this machine: name it with --data.`,
    );
  }
  const { database } = layoutOf(folder);
  if (!existsSync(database)) throw new OperatorError(`There is nothing to back up: ${database} was not found.`);
  // The server must be able to write to what a backup makes in its folder.
  const { uid } = statSync(database);
  if (process.getuid && process.getuid() !== uid)
    throw new OperatorError(`${folder} belongs to the user with the id ${uid}. Run the backup as that user.`);
  return folder;
}

function destinationOf(given: string, dataFolder: string): string {
  if (given === "-") throw new OperatorError("A backup is written to a file, and not to standard output.");
  const isFolder = given.endsWith("/") || (existsSync(given) && statSync(given).isDirectory());
  const name = `drover-${new Date().toISOString().replace(/:|\.\d+/g, "")}.tar`;
  const path = resolve(isFolder ? join(given, name) : given);
  if (existsSync(path)) throw new OperatorError(`${path} exists, and a backup replaces no file.`);
  if (!existsSync(dirname(path))) throw new OperatorError(`The folder ${dirname(path)} does not exist.`);
  if (`${realpathSync(dirname(path))}/`.startsWith(`${realpathSync(dataFolder)}/`))
    throw new OperatorError(`${path} lies in the data folder, and would be lost with it. Name a place outside.`);
  return path;
}
