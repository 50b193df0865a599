import { DatabaseSync } from "node:sqlite";
import { messageOf } from "../protocol/errors.ts";

/**
 * Takes the lock that a file stands for, or returns nothing if another has it. Node has no file locks, but SQLite does,
 * and the kernel drops them with the process. A pid file alone would go stale.
 */
export function tryLock(file: string): Disposable | undefined {
  const lock = new DatabaseSync(file);
  try {
    lock.exec("pragma journal_mode = memory; begin exclusive");
    return lock;
  } catch (error) {
    lock.close();
    if (/database is locked/.test(messageOf(error))) return undefined;
    throw error;
  }
}
