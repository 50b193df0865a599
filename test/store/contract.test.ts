import { join } from "node:path";
import { sql } from "kysely";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Draft } from "../../src/brain/draft.ts";
import { findResource, listAgentVersions, listResources, saveAgentVersion } from "../../src/store/catalog.ts";
import { firstBreak } from "../../src/store/chain.ts";
import { Claim, listDue, StaleClaim } from "../../src/store/claim.ts";
import { listDisposals } from "../../src/store/disposals.ts";
import { once } from "../../src/store/idempotency.ts";
import { readInbox } from "../../src/store/inbox.ts";
import { findCaller, issueKey } from "../../src/store/keys.ts";
import { findEntry, readLog } from "../../src/store/log.ts";
import { migrate, migrations } from "../../src/store/migrate.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { deleteSession, findSession, listSessions } from "../../src/store/sessions.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { anyAgent, newSession, submit } from "../support/sessions.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

const everything = { limit: 100, order: "asc", created: {}, includeArchived: true };
const note = (text) => ({ type: "system.message", content: [{ type: "text", text }] });

describe.each([
  ["SQLite", async () => join(scratchFolder(), "test.sqlite"), openSqlite],
  ["PostgreSQL", () => postgres.newDatabase(), openPostgres],
])("the store on %s", (_, create, connect) => {
  let address;
  let store;
  let session;
  beforeEach(async () => {
    address = await create();
    store = await Store.open(connect(address), folderBlobs(scratchFolder()));
    session = await newSession(store);
  });
  afterEach(() => store.close());

  const log = (range, of = session) => Array.fromAsync(readLog(store, of, range));

  async function brain(of = session) {
    const { claim, state, inbox } = await Claim.take(store, of);
    const draft = new Draft(state, inbox, Date.now);
    const append = (...facts) => {
      for (const item of draft.inbox) draft.take(item);
      for (const fact of facts) draft.record(fact);
      return claim.append(draft.flush());
    };
    return { claim, draft, append };
  }

  test("returns entries whole, by position, in either order", async () => {
    const facts = [
      note("nul \0, emoji 😀, quote ' and \\"),
      note("x".repeat(500_000)),
      ...Array.from({ length: 450 }, (_, n) => note(`${n}`)),
    ];
    await (await brain()).append(...facts);
    const entries = await log();
    expect(entries.slice(1).map(({ fact }) => fact)).toEqual(facts);
    expect(await log({ order: "desc" })).toEqual(entries.toReversed());
    expect(await log({ from: 200, to: 202 })).toEqual(entries.slice(199, 202));
    expect(await findEntry(store, session, `${entries[2].id.slice(0, -1)}3`)).toEqual(entries[2]);
  });

  test("chains entries across brains, so that any change shows", async () => {
    await (await brain()).append(note("a"), note("b"));
    await (await brain()).append(note("c"));
    const entries = await log();
    expect(firstBreak(session, entries)).toBeUndefined();
    expect(firstBreak(session, entries.with(1, { ...entries[1], fact: note("z") }))).toBe(2);
    expect(firstBreak(session, entries.with(2, { ...entries[2], actor: "other" }))).toBe(3);
    expect(firstBreak(session, entries.toSpliced(2, 1))).toBe(4);
  });

  test("refuses a stale brain", async () => {
    const stale = await brain();
    const current = await brain();
    await expect(stale.append(note("stale"))).rejects.toBeInstanceOf(StaleClaim);
    await expect(stale.claim.release(null)).rejects.toBeInstanceOf(StaleClaim);
    await current.append(note("current"));
    expect((await log({ from: 2 })).map(({ fact }) => fact)).toEqual([note("current")]);
  });

  test("orders inbox items that come at once, and moves each to the log once", async () => {
    await Promise.all(Array.from({ length: 20 }, (_, n) => submit(store, session, userMessage(`${n}`))));
    const waiting = await readInbox(store, session);
    expect(waiting.map(({ seq }) => seq)).toEqual(Array.from({ length: 20 }, (_, n) => n + 1));
    expect((await findSession(store, session)).status).toBe("running");
    await (await brain()).append();
    expect((await log({ from: 2 })).map(({ id }) => id)).toEqual(waiting.map(({ id }) => id));
    expect(await readInbox(store, session)).toEqual([]);
  });

  test("never strands an item that comes as a brain lets go", async () => {
    const sessions = await Promise.all(Array.from({ length: 60 }, () => newSession(store)));
    await Promise.all(
      sessions.map(async (each, index) => {
        const { claim } = await brain(each);
        const racers = [() => claim.release(null), () => submit(store, each, userMessage("late"))];
        await Promise.all((index % 2 ? racers : racers.toReversed()).map((race) => race()));
      }),
    );
    expect(await listDue(store, 100)).toHaveLength(60);
  });

  test("keeps a session due until a brain that has seen it all lets go", async () => {
    const { claim } = await brain();
    await submit(store, session, userMessage("a"));
    expect(await claim.release(null)).toBe(false);
    expect(await claim.newItems()).toHaveLength(1);
    expect(await claim.release(4_000_000_000_000)).toBe(true);
    expect(await listDue(store, 10)).toEqual([{ ...session, due_at: 4_000_000_000_000 }]);
    await claim.release(null);
    expect(await listDue(store, 10)).toEqual([]);
  });

  test("shows and announces nothing before its commit, and nothing of a transaction that fails", async () => {
    const [kept, dropped] = [anyAgent(), anyAgent()];
    const seen = [];
    const save = (agent, fails) =>
      store.transaction(async (tx) => {
        await saveAgentVersion(tx, "default", agent);
        tx.afterCommit(() => seen.push(agent.id));
        expect(await findResource(store, "agents", "default", agent.id)).toBeUndefined();
        if (fails) throw new Error("undo");
      });
    const outcomes = await Promise.allSettled([save(dropped, true), save(kept, false)]);
    expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled"]);
    expect([seen, await listResources(store, "agents", "default", everything)]).toEqual([[kept.id], [kept]]);
  });

  test("performs twins of one idempotency key once", async () => {
    let performed = 0;
    const attempt = { tenant: "default", key: "k", fingerprint: "f", now: 1 };
    const twin = () =>
      store.transaction((tx) => once(tx, attempt, async () => ({ reply: { n: ++performed }, sessionId: null })));
    expect(await Promise.all([twin(), twin(), twin()])).toEqual([{ n: 1 }, { n: 1 }, { n: 1 }]);
  });

  test("pages sessions of the same age without gap or repeat", async () => {
    await Promise.all([1, 1, 1, 2, 2].map((now) => newSession(store, { now })));
    const all = await listSessions(store, "default", {}, everything);
    for (const [index, after] of all.entries()) {
      expect(await listSessions(store, "default", {}, { ...everything, after })).toEqual(all.slice(index + 1));
    }
    expect(
      await listSessions(store, "default", { statuses: ["idle"] }, { ...everything, created: { gt: 1 } }),
    ).toHaveLength(2);
  });

  test("shows a tenant nothing of another's", async () => {
    const agent = anyAgent();
    await store.transaction((tx) => saveAgentVersion(tx, "default", agent));
    await submit(store, session, userMessage("private"));
    const theirs = { tenant: "other", id: session.id };
    expect(await findCaller(store, await store.transaction((tx) => issueKey(tx, "other", 1)))).toMatchObject({
      tenant: "other",
    });
    expect([await findSession(store, theirs), await findResource(store, "agents", "other", agent.id)]).toEqual([
      undefined,
      undefined,
    ]);
    expect([
      await log({}, theirs),
      await readInbox(store, theirs),
      await listSessions(store, "other", {}, everything),
      await listResources(store, "agents", "other", everything),
      await listAgentVersions(store, "other", agent, { newest: 1, limit: 1 }),
    ]).toEqual([[], [], [], [], []]);
    await expect(Claim.take(store, theirs)).rejects.toBeInstanceOf(StaleClaim);
  });

  test("deletes a session under its brain, and remembers to dispose of the rest", async () => {
    const { append } = await brain();
    await submit(store, session, userMessage("a"));
    await store.transaction((tx) => deleteSession(tx, session));
    await expect(append(note("b"))).rejects.toBeInstanceOf(StaleClaim);
    expect([await log(), await readInbox(store, session), await listDisposals(store, 10)]).toEqual([
      [],
      [],
      [{ session, blobs: true }],
    ]);
  });

  test("migrates in order, all or nothing, and refuses data from a newer version", async () => {
    const database = connect(address);
    const next = ["create table later (n integer)"];
    await expect(migrate(database, [...migrations, next, ["not sql"]])).rejects.toThrow(/syntax/);
    await migrate(database, [...migrations, next]);
    await migrate(database, [...migrations, next]);
    expect((await sql`select * from later`.execute(database.reader)).rows).toEqual([]);
    expect(await log()).toHaveLength(1);
    await expect(Store.open(database, store.blobs)).rejects.toThrow(/written by a newer Drover/);
  });
});
