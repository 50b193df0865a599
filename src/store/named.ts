import { sql } from "kysely";
import type { Reader } from "./store.ts";

/** The ids of the agents or environments that have this name, and are not archived. */
export async function idsNamed(
  { db }: Reader,
  kind: "agents" | "environments",
  tenant: string,
  name: string,
): Promise<string[]> {
  const rows = await db
    .selectFrom(kind)
    .select(["id", "body"])
    .where("tenant", "=", tenant)
    .where("archived_at", "is", null)
    // The test for a substring that both databases spell alike. It also finds a tool of that name.
    .where(sql<boolean>`replace(body, ${`"name":${JSON.stringify(name)}`}, '') <> body`)
    .orderBy("created_at")
    .execute();
  return rows.filter(({ body }) => (JSON.parse(body) as { name: string }).name === name).map(({ id }) => id);
}
