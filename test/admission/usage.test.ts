import { join } from "node:path";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Quotas } from "../../src/store/admission/quotas.ts";
import { TermsInForce } from "../../src/store/admission/terms.ts";
import { addSpend, foldUsage, usageOf } from "../../src/store/admission/usage.ts";
import { migrate, migrations } from "../../src/store/migrate.ts";
import { admission } from "../../src/store/migrations/024-admission.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/processes.ts";

const ann = { tenant: "default", end_user: "ann" };

async function opened(before = async (_database) => {}) {
  const folder = scratchFolder();
  const database = openSqlite(join(folder, "db"));
  await before(database);
  const store = await Store.open(database, folderBlobs(folder));
  onTestFinished(() => store.close());
  return store;
}

test("what was stored before there were quotas is counted, however many changes that makes", async () => {
  const store = await opened(async (database) => {
    await migrate(database, migrations.slice(0, migrations.indexOf(admission)));
    await database.write((db) =>
      sql`with recursive each(n) as (select 1 union all select n + 1 from each where n < 2500)
          insert into files (tenant, id, created_at, digest, body)
          select 'default', n, 0, '', '{"size_bytes":2,"expires_at":null}' from each`.execute(db),
    );
  });
  const stored = async () => (await usageOf(store, { ...ann, end_user: null }, 0)).storage_bytes;
  expect(await stored()).toBe(5000);
  await foldUsage(store);
  expect([await stored(), await store.db.selectFrom("usage_changes").selectAll().execute()]).toEqual([5000, []]);
});

test("spend begins anew with each month, and what is counted late does not undo that", async () => {
  const store = await opened();
  const [may, june] = [Date.parse("2027-05-31T23:59:59Z"), Date.parse("2027-06-01T00:00:00Z")];
  const spend = (at: number, cents: number) =>
    store.transaction((tx) => addSpend(tx, ann, [{ at, model: "m", tally: { microcents: cents * 1e6 } }]));
  const spent = async (now: number) => (await usageOf(store, ann, now)).spend_cents;
  await spend(may, 7);
  expect([await spent(may), await spent(june)]).toEqual([7, 0]);
  for (const at of [june, may, june]) await spend(at, 2);
  expect(await spent(june)).toBe(4);
});

test("where no quota is set, neither a request nor a step reads the store", async () => {
  const untouchable = new Proxy({}, { get: () => expect.unreachable("the store was read") });
  const terms = new TermsInForce(untouchable, { quotas: {}, end_user_quotas: {}, rate_limits: {} });
  const quotas = new Quotas(untouchable, terms);
  await quotas.require(untouchable, ann, { took: ["sessions"], needs: ["spend_cents"] });
  expect(await quotas.usedUpBy({ ...ann, id: "sesn_1" }, ["spend_cents"])).toBeUndefined();
});
