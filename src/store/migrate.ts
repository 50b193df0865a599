import { sql } from "kysely";
import { OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Database } from "./database.ts";
import { initial } from "./migrations/001-initial.ts";
import { memory } from "./migrations/002-memory.ts";
import { files } from "./migrations/003-files.ts";
import { sandboxes } from "./migrations/004-sandboxes.ts";
import { fileExpiry } from "./migrations/005-file-expiry.ts";
import { gateway } from "./migrations/006-gateway.ts";
import { identity } from "./migrations/007-identity.ts";
import { vaults } from "./migrations/008-vaults.ts";
import { audit } from "./migrations/009-audit.ts";
import { policies } from "./migrations/010-policies.ts";
import { signIns } from "./migrations/011-sign-ins.ts";
import { lists } from "./migrations/012-listings.ts";
import { rollups } from "./migrations/013-rollups.ts";
import { webhooks } from "./migrations/014-webhooks.ts";
import { deployments } from "./migrations/015-deployments.ts";
import { invocations } from "./migrations/016-invocations.ts";
import { delegations } from "./migrations/017-delegations.ts";
import { pushes } from "./migrations/018-pushes.ts";
import { instances } from "./migrations/019-instances.ts";
import { handoffs } from "./migrations/020-handoffs.ts";
import { disposalTimes } from "./migrations/021-disposal-times.ts";
import { queue } from "./migrations/022-queue.ts";
import { hands } from "./migrations/023-hands.ts";
import { admission } from "./migrations/024-admission.ts";
import { nodes } from "./migrations/025-nodes.ts";
import { clusterId } from "./migrations/026-cluster-id.ts";
import { unarchived } from "./migrations/027-unarchived.ts";
import { stagedFolders } from "./migrations/028-staged-folders.ts";

/** One that both databases accept, or what each needs in its place. */
type Statement = string | Readonly<Record<Database["dialect"], readonly string[]>>;

/** Each migration is a list of statements. Its number is its place here, from 1. */
export const migrations: readonly (readonly Statement[])[] = [
  initial,
  memory,
  files,
  sandboxes,
  fileExpiry,
  gateway,
  identity,
  vaults,
  audit,
  policies,
  signIns,
  lists,
  rollups,
  webhooks,
  deployments,
  invocations,
  delegations,
  pushes,
  instances,
  handoffs,
  disposalTimes,
  queue,
  hands,
  admission,
  nodes,
  clusterId,
  unarchived,
  stagedFolders,
];

const advisoryLock = 7474;

/**
 * Brings the schema up to date, all or nothing. In a rolling upgrade the last version goes on running against the new
 * schema, so a migration may add tables, indexes and columns that are optional, and may drop only what it did not use.
 */
export function migrate(database: Database, known = migrations): Promise<void> {
  return database.upgrade(async (db) => {
    if (database.locksRows) {
      // Nodes that start together take turns, however long that takes. SQLite has one writer anyway.
      await sql`select pg_advisory_xact_lock(${advisoryLock})`.execute(db);
      // Running nodes queue behind a statement that waits for a table, so it gives way, and all is tried again.
      await sql`select set_config('lock_timeout', ${String(limits.postgresLockWaitMs)}, true)`.execute(db);
    }
    await sql`create table if not exists migrations (number integer primary key)`.execute(db);
    const { rows } = await sql<{ last: number | null }>`select max(number) as last from migrations`.execute(db);
    const applied = rows[0]?.last ?? 0;
    if (applied > known.length) {
      throw new OperatorError(
        `This data was written by a newer Drover (schema ${applied}, and this version knows ${known.length}): upgrade Drover to open it.`,
      );
    }
    for (const [index, statements] of known.entries()) {
      if (index < applied) continue;
      const own = statements.flatMap((each) => (typeof each === "string" ? each : each[database.dialect]));
      for (const statement of own) await sql.raw(statement).execute(db);
      await sql`insert into migrations (number) values (${index + 1})`.execute(db);
    }
  });
}
