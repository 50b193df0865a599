import { limits } from "../../protocol/limits.ts";
import type { Reader, Transaction } from "../store.ts";
import type { SignInRow } from "../tables/identity.ts";

/** Also drops those that have expired, and the key's oldest if it has too many. */
export async function addSignIn({ db }: Transaction, row: SignInRow): Promise<void> {
  const { tenant, key_id, kind } = row;
  await db.deleteFrom("sign_ins").where("expires_at", "<=", row.created_at).execute();
  const ofKey = db
    .selectFrom("sign_ins")
    .select("digest")
    .where((each) => each.and({ tenant, key_id, kind }));
  const oldest = (await ofKey.orderBy("created_at", "desc").execute()).slice(limits.signInsPerKeyMax - 1);
  for (const { digest } of oldest) await db.deleteFrom("sign_ins").where("digest", "=", digest).execute();
  await db.insertInto("sign_ins").values(row).execute();
}

export function findSignIn({ db }: Reader, digest: string, now: number): Promise<SignInRow | undefined> {
  return db
    .selectFrom("sign_ins")
    .selectAll()
    .where("digest", "=", digest)
    .where("expires_at", ">", now)
    .executeTakeFirst();
}

/** Of two who remove the same one, only one gets it back. That is what makes a link work once. */
export function removeSignIn({ db }: Transaction, digest: string): Promise<SignInRow | undefined> {
  return db.deleteFrom("sign_ins").where("digest", "=", digest).returningAll().executeTakeFirst();
}
