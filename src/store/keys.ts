import { digestOf } from "../blobs/blobs.ts";
import { newId, randomText } from "../protocol/ids.ts";
import type { Reader, Transaction } from "./store.ts";

/** Who is making a request. */
export interface Caller {
  readonly tenant: string;
  /** The key's id. */
  readonly actor: string;
  /** Whoever runs the server, as against a tenant's admin. The operator may act in any tenant. */
  readonly operator: boolean;
}

export function newSecret(): string {
  return `drv_${randomText(40)}`;
}

/** Returns the secret, which is not kept. It is random enough that a plain digest protects it. */
export async function issueKey({ db }: Transaction, tenant: string, now: number): Promise<string> {
  const secret = newSecret();
  await db
    .insertInto("api_keys")
    .values({ tenant, id: newId("key"), digest: digestOf(secret), created_at: now })
    .execute();
  return secret;
}

export async function hasKeys({ db }: Reader): Promise<boolean> {
  return (await db.selectFrom("api_keys").select("id").limit(1).executeTakeFirst()) !== undefined;
}

export async function findCaller({ db }: Reader, secret: string): Promise<Caller | undefined> {
  const found = await db
    .selectFrom("api_keys")
    .select(["tenant", "id as actor"])
    .where("digest", "=", digestOf(secret))
    .executeTakeFirst();
  return found && { ...found, operator: true };
}
