import { lstatSync, readlinkSync } from "node:fs";
import { join, relative } from "node:path";
import * as tar from "tar";
import { follow } from "../blobs/archives/links.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { note } from "./terminal.ts";

/**
 * A folder as the body of a request to a workspace. Links that lead out, such as those of a Python venv, are left out.
 * The signal ends the request if a file cannot be read, which would otherwise pass for a broken connection.
 */
export function pack(folder: string, dataFolder: string): { body: ReadableStream<Uint8Array>; signal: AbortSignal } {
  // The data folder holds keys, so it stays out even when it lies inside. So do pipes and sockets.
  const skipped = relative(folder, dataFolder);
  if (skipped === "") throw new OperatorError("--dir cannot be the data folder.");
  const linkAt = (path: string) => {
    try {
      return readlinkSync(join(folder, path));
    } catch {
      return undefined;
    }
  };
  const filter = (path: string) => {
    const stats = lstatSync(join(folder, path));
    if (path === `./${skipped}`) return false;
    if (!stats.isSymbolicLink()) return stats.isFile() || stats.isDirectory();
    const leadsOut = follow(path, linkAt) === "outside";
    if (leadsOut) note(`Left out, as it leads out of the folder: ${path} -> ${linkAt(path)}`, "yellow");
    return !leadsOut;
  };
  const unreadable = new AbortController();
  async function* chunks() {
    try {
      yield* tar.create({ cwd: folder, filter, strict: true }, ["."]);
    } catch (error) {
      unreadable.abort(new OperatorError(`--dir: ${folder} could not be read: ${messageOf(error)}.`));
    }
  }
  return { body: ReadableStream.from(chunks()), signal: unreadable.signal };
}
