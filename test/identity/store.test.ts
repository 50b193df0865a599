import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { newEnvironment } from "../../src/api/managed/environments.ts";
import { acknowledged } from "../../src/api/work/lease.ts";
import { advance, queueWork, take } from "../../src/api/work/queue.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { listResources, saveResource } from "../../src/store/catalog.ts";
import { findKey } from "../../src/store/identity/keys.ts";
import { migrate, migrations } from "../../src/store/migrate.ts";
import { identity } from "../../src/store/migrations/007-identity.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { measureQueue, noteWorker, workOfSession } from "../../src/store/sandboxes/work.ts";
import { findSession } from "../../src/store/sessions/sessions.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { newSession, submit } from "../support/sessions.ts";

const postgres = await startPostgres();
afterAll(() => postgres.stop());

const databases = {
  SQLite: async () => openSqlite(join(scratchFolder(), "drover.sqlite")),
  PostgreSQL: async () => openPostgres(await postgres.newDatabase()),
};
const everything = { limit: 100, order: "asc", created: {}, includeArchived: true } as const;
const tenant = "default";

test.each(Object.keys(databases))("%s keeps older keys and stores, and hands each work item out once", async (name) => {
  const database = await databases[name]();
  await migrate(database, migrations.slice(0, migrations.indexOf(identity)));
  await database.write(async (db) => {
    await db.insertInto("api_keys").values({ tenant, id: "key_old", digest: "d", created_at: 1 }).execute();
    await db.insertInto("memory_stores").values({ tenant, id: "old", created_at: 1, body: '{"id":"old"}' }).execute();
  });
  const store = await Store.open(database, folderBlobs(scratchFolder()));
  await using _closing = { [Symbol.asyncDispose]: () => store.close() };
  expect(await findKey(store, tenant, "key_old")).toMatchObject({ operator: true, revoked_at: null });
  expect(await listResources(store, "memory_stores", tenant, everything)).toEqual([
    { id: "old", drover: { end_user: null } },
  ]);
  expect(await listResources(store, "memory_stores", tenant, everything, { endUser: "null" })).toEqual([]);

  const ref = await newSession(store);
  const { environment_id } = await submit(store, ref, userMessage("go"));
  const queue = { tenant, environment_id };
  await store.transaction((tx) =>
    saveResource(tx, "environments", tenant, { ...newEnvironment({ name: "e" }, 1), id: environment_id }),
  );
  const thrice = (work) => Promise.all([work(), work(), work()]);
  await thrice(() => store.transaction(async (tx) => queueWork(tx, await findSession(tx, ref), 1)));
  await thrice(() => noteWorker(store, queue, "worker", 1));
  expect((await thrice(() => take(store, queue, "key_a", 600_000))).filter(Boolean)).toHaveLength(1);
  expect(await measureQueue(store, queue, 1)).toEqual({ queued: 1, polled: 1, oldest: 1, workers: 1 });

  // Acknowledged in 1970, so its lease has run out.
  const [first] = await workOfSession(store, ref);
  await store.transaction((tx) => advance(tx, first, 2, (work) => acknowledged(work, 2)));
  expect((await thrice(() => take(store, queue, "key_b", 600_000))).filter(Boolean)).toHaveLength(1);
  expect(await workOfSession(store, ref)).toMatchObject([{ state: "queued", key_id: "key_b" }, { state: "stopped" }]);
  await store.transaction(({ db }) => db.deleteFrom("sessions").execute());
  expect(await workOfSession(store, ref)).toEqual([]);
});
