import { ApiError } from "../protocol/errors.ts";
import type { Transaction } from "./store.ts";

export interface Attempt {
  readonly tenant: string;
  readonly key: string;
  /** A digest of the request, so that one key cannot stand for two. */
  readonly fingerprint: string;
  readonly now: number;
}

/** The session that a reply tells of, if any. Deleting the session deletes the reply. */
type Performed = { reply: object; sessionId: string | null };

/** Performs a request once for each key. The reply is kept in the request's own transaction, so neither is without the other. */
export async function once({ db }: Transaction, attempt: Attempt, perform: () => Promise<Performed>): Promise<object> {
  const { tenant, key: id, fingerprint, now } = attempt;
  // A twin that is still at work makes this insert wait for its commit.
  const { numInsertedOrUpdatedRows } = await db
    .insertInto("idempotency_keys")
    .values({ tenant, id, fingerprint, created_at: now })
    .onConflict((conflict) => conflict.doNothing())
    .executeTakeFirst();
  if (numInsertedOrUpdatedRows) {
    const { reply, sessionId } = await perform();
    await db
      .updateTable("idempotency_keys")
      .set({ reply: JSON.stringify(reply), session_id: sessionId })
      .where("tenant", "=", tenant)
      .where("id", "=", id)
      .execute();
    return reply;
  }
  const first = await db
    .selectFrom("idempotency_keys")
    .select(["fingerprint", "reply"])
    .where("tenant", "=", tenant)
    .where("id", "=", id)
    .executeTakeFirstOrThrow();
  if (first.fingerprint !== fingerprint) {
    throw new ApiError(409, "Idempotency-Key: this key was already used for a different request.");
  }
  return JSON.parse(first.reply ?? "{}") as object;
}

export async function forgetKeysBefore({ db }: Transaction, time: number): Promise<void> {
  await db.deleteFrom("idempotency_keys").where("created_at", "<", time).execute();
}
