import { sql } from "kysely";
import type { Transaction } from "./store.ts";

/** Parts of a transaction that can be undone, with what they would have announced, while the rest goes on. */

type Work<T> = (tx: Transaction) => Promise<T>;

async function part<T>(tx: Transaction, work: Work<T>, keeps: boolean): Promise<T> {
  const announcements: (() => void)[] = [];
  const afterCommit = (announce: () => void) => void announcements.push(announce);
  const undo = () => sql`rollback to savepoint part`.execute(tx.db);
  await sql`savepoint part`.execute(tx.db);
  const result = await work({ ...tx, ...(!keeps && { isRehearsal: true }), afterCommit }).catch(
    async (error: unknown) => {
      // On a full disk SQLite has already undone the whole transaction, and the first error is the one that says so.
      await undo().catch(() => Promise.reject(error));
      throw error;
    },
  );
  if (keeps) for (const announce of announcements) tx.afterCommit(announce);
  else await undo();
  await sql`release savepoint part`.execute(tx.db);
  return result;
}

/** If `work` throws, nothing is left of it. */
export function attempt<T>(tx: Transaction, work: Work<T>): Promise<T> {
  return part(tx, work, true);
}

/** Nothing is left of `work` in any case. It shows whether the work could be done. */
export function rehearse<T>(tx: Transaction, work: Work<T>): Promise<T> {
  return part(tx, work, false);
}
