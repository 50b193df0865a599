import type { Build } from "../../protocol/environment.ts";
import { limits } from "../../protocol/limits.ts";
import type { Reader, Transaction } from "../store.ts";
import { letGo } from "./trees.ts";

/** Newest first. With `recipe`, only those that were to install the same things. */
export async function listBuilds(
  { db }: Reader,
  tenant: string,
  environment_id: string,
  recipe?: string,
): Promise<Build[]> {
  const rows = await db
    .selectFrom("builds")
    .select("body")
    .where((row) => row.and({ tenant, environment_id, recipe }))
    .orderBy("version", "desc")
    .execute();
  return rows.map(({ body }) => JSON.parse(body) as Build);
}

export async function insertBuild({ db }: Transaction, tenant: string, recipe: string, build: Build): Promise<void> {
  const { id, environment_id, version } = build;
  await db
    .insertInto("builds")
    .values({ tenant, id, environment_id, version, recipe, body: JSON.stringify(build) })
    .execute();
}

/** Returns false if it has been deleted meanwhile. */
export async function updateBuild({ db }: Transaction, tenant: string, build: Build): Promise<boolean> {
  const { numUpdatedRows } = await db
    .updateTable("builds")
    .set({ body: JSON.stringify(build) })
    .where((row) => row.and({ tenant, id: build.id }))
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

/** Says that a node is running the build, for a while from now. */
export async function leaseBuild({ db }: Transaction, tenant: string, build_id: string, now: number): Promise<void> {
  const ends_at = now + limits.buildLeaseMs;
  await db
    .insertInto("build_leases")
    .values({ tenant, build_id, ends_at })
    .onConflict((conflict) => conflict.columns(["tenant", "build_id"]).doUpdateSet({ ends_at }))
    .execute();
}

/** Those that dead nodes left go with it. */
export async function endLease({ db }: Transaction, tenant: string, build_id: string, now: number): Promise<void> {
  await db
    .deleteFrom("build_leases")
    .where((row) => row.or([row.and({ tenant, build_id }), row("ends_at", "<", now)]))
    .execute();
}

export async function leasedBuilds({ db }: Reader, tenant: string, now: number): Promise<string[]> {
  const leases = db.selectFrom("build_leases").select("build_id").where("tenant", "=", tenant);
  return (await leases.where("ends_at", ">", now).execute()).map(({ build_id }) => build_id);
}

/** Sandboxes hold their own references, so none is harmed. */
export async function deleteBuilds(tx: Transaction, tenant: string, builds: readonly Build[]): Promise<void> {
  for (const { id } of builds) {
    await tx.db
      .deleteFrom("builds")
      .where((row) => row.and({ tenant, id }))
      .execute();
    await letGo(tx, tenant, id);
  }
}

/** Of a list that is newest first. However many have failed since, the last that succeeded stays. */
export function outdatedBuilds(builds: readonly Build[]): Build[] {
  const lastGood = builds.find(({ status }) => status === "succeeded");
  return builds.slice(limits.buildsKept).filter((build) => build !== lastGood);
}
