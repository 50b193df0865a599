import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { isDiskFull, messageOf, OperatorError } from "../protocol/errors.ts";
import { tryLock } from "./lock.ts";

/** How the CLI on this machine reaches the server that holds a data folder. */
export interface ServerAddress {
  readonly url: string;
  readonly key: string;
  /** It was started for one run, and ends with it. */
  readonly temporary?: boolean;
}

export function dataFolderOf(named: string | undefined, env: NodeJS.ProcessEnv): string {
  return resolve(named ?? join(env.XDG_DATA_HOME || join(env.HOME || homedir(), ".local", "share"), "drover"));
}

export interface HeldFolder extends Disposable {
  announce(address: ServerAddress): void;
}

/** Makes the folder if need be, and keeps every other server out of it until this process lets go or dies. */
export function holdDataFolder(folder: string): HeldFolder {
  const lock = takeLock(folder);
  const files = { pid: join(folder, "drover.pid"), address: join(folder, "server.json") };
  rmSync(files.address, { force: true });
  writeFileSync(files.pid, `${process.pid}\n`);
  return {
    announce: (address) => writeFileSync(files.address, JSON.stringify(address), { mode: 0o600 }),
    [Symbol.dispose]() {
      for (const file of Object.values(files)) rmSync(file, { force: true });
      lock[Symbol.dispose]();
    },
  };
}

/** The address of the server that holds the folder now. A file that a killed server left does not count. */
export function findServer(folder: string): ServerAddress | undefined {
  try {
    const address = JSON.parse(readFileSync(join(folder, "server.json"), "utf8")) as ServerAddress;
    return isHeld(folder) ? address : undefined;
  } catch {
    return undefined;
  }
}

export class FolderInUse extends OperatorError {}

export function isHeld(folder: string): boolean {
  try {
    takeLock(folder)[Symbol.dispose]();
    return false;
  } catch (error) {
    return error instanceof FolderInUse;
  }
}

function takeLock(folder: string): Disposable {
  let lock: Disposable | undefined;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    lock = tryLock(join(folder, "drover.lock"));
  } catch (error) {
    if (isDiskFull(error)) throw error;
    throw new OperatorError(`Cannot use the data folder ${folder}: ${messageOf(error)}.`);
  }
  if (lock) return lock;
  throw new FolderInUse(
    `Another Drover server is already using ${folder}: stop it (its id is in drover.pid there), or choose another --data.`,
  );
}
