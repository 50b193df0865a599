import { revokeKeys } from "../../store/identity/keys.ts";
import type { Transaction } from "../../store/store.ts";
import type { Call } from "../route.ts";

/** Revokes keys, and ends what they have open. */
export async function revoke(
  tx: Transaction,
  { openRequests, now, raw }: Pick<Call<string, unknown, unknown>, "openRequests" | "now" | "raw">,
  which: Parameters<typeof revokeKeys>[1],
): Promise<void> {
  const revoked = await revokeKeys(tx, which, now);
  tx.afterCommit(() => openRequests.recheck(revoked, raw.response));
}
