import { statSync } from "node:fs";
import { refuseCluster } from "../backups/layout.ts";
import { checkBackup, restoreBackup } from "../backups/restore.ts";
import { dataFolderOf } from "../host/data-folder.ts";
import { isDiskFull, messageOf, OperatorError } from "../protocol/errors.ts";
import { note, printJson, stopSignal } from "./terminal.ts";

export async function restore(
  file: string,
  options: { data?: string; check?: boolean; json?: boolean },
): Promise<number> {
  const { env } = process;
  if (!options.check) refuseCluster("restore", env);
  const dataFolder = dataFolderOf(options.data, env);
  const signal = stopSignal();
  try {
    // It is read twice: to check it, and to unpack it.
    if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new OperatorError("There is no such file.");
    const manifest = await (options.check
      ? checkBackup(file, signal)
      : restoreBackup(file, { dataFolder, env, say: note, signal }));
    const { created_at, schema, master_key_id } = manifest;
    const what = `The backup of ${created_at} (schema ${schema}, master key ${master_key_id ?? "none"})`;
    note(
      options.check
        ? `${what} is whole.`
        : `${what} is restored to ${dataFolder}. Stop the server that it came from before you start one there.`,
    );
    if (options.json) printJson(manifest);
    return 0;
  } catch (error) {
    const cause = signal.aborted ? "It was interrupted." : isDiskFull(error) ? "The disk is full." : messageOf(error);
    throw new OperatorError(`Cannot restore ${file}. ${cause}`, { cause: error });
  }
}
