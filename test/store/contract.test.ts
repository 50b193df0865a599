import { join } from "node:path";
import { sql } from "kysely";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { newDeployment } from "../../src/api/deployments/definition.ts";
import { fire } from "../../src/api/deployments/run.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Draft } from "../../src/brain/draft.ts";
import { head } from "../../src/protocol/audit.ts";
import { limits } from "../../src/protocol/limits.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { dropExpiredSlots, takeSlots } from "../../src/store/admission/call-slots.ts";
import { catchUp } from "../../src/store/audit/catch-up.ts";
import { completeErasure, findErasure, listRunning, orderErasure } from "../../src/store/audit/erasures.ts";
import { addToRollups } from "../../src/store/audit/rollups.ts";
import { listRows } from "../../src/store/audit/trail.ts";
import { removeUserRows } from "../../src/store/audit/user-rows.ts";
import { verify } from "../../src/store/audit/verify.ts";
import { findResource, listAgentVersions, listResources, saveAgentVersion } from "../../src/store/catalog.ts";
import { firstBreak, recordHash } from "../../src/store/chain.ts";
import { Claim, StaleClaim } from "../../src/store/claim.ts";
import { findDeployment, saveDeployment, soonestFirings } from "../../src/store/deployments/deployments.ts";
import { listRuns } from "../../src/store/deployments/runs.ts";
import { once } from "../../src/store/idempotency.ts";
import { addBlock } from "../../src/store/identity/blocking.ts";
import { loadBlocks } from "../../src/store/identity/blocks.ts";
import { findKeyBySecret, issueKey } from "../../src/store/identity/keys.ts";
import { readInbox } from "../../src/store/inbox.ts";
import { findEntry, insertRows, readLog, toRows } from "../../src/store/log.ts";
import { changesSince, putMemory } from "../../src/store/memory/memories.ts";
import { migrate, migrations } from "../../src/store/migrate.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { listDue } from "../../src/store/queue/figures.ts";
import { insertCheckpoints, listCheckpoints } from "../../src/store/sandboxes/checkpoints.ts";
import { listDisposals } from "../../src/store/sandboxes/disposals.ts";
import {
  countMoved,
  latestHandoffs,
  layersOfHandoff,
  listHandoffs,
  saveHandoff,
} from "../../src/store/sandboxes/handoffs.ts";
import { attempt, rehearse } from "../../src/store/savepoint.ts";
import { createSession, deleteSession, findSession, listSessions } from "../../src/store/sessions/sessions.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { collectStagedFolders, stageFolder } from "../../src/store/staged-folders.ts";
import { Store } from "../../src/store/store.ts";
import { cron, deploying } from "../deployments/support.ts";
import { filledStore } from "../memory/support.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { anyAgent, by, newSession, submit } from "../support/sessions.ts";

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
      for (const item of draft.inbox) draft.take(state.primary, item);
      for (const fact of facts) draft.record(state.primary, fact);
      return claim.append(draft.flush());
    };
    return { claim, draft, append };
  }

  test("a part of a transaction that fails or is rehearsed leaves no row and no announcement", async () => {
    const announced = [];
    const issuing = (name) => async (tx) => {
      await issueKey(tx, { tenant: "default", name, scopes: [] }, 0);
      tx.afterCommit(() => announced.push(name));
      if (name === "failed") await sql`select * from no_such_table`.execute(tx.db);
    };
    await store.transaction(async (tx) => {
      await rehearse(tx, issuing("rehearsed"));
      await expect(attempt(tx, issuing("failed"))).rejects.toThrow("no_such_table");
      await attempt(tx, issuing("kept"));
    });
    const rows = await store.db.selectFrom("api_keys").select("name").execute();
    expect([rows, announced]).toEqual([[{ name: "kept" }], ["kept"]]);
  });

  test("a firing that many take up at once has one run", async () => {
    const agent = { type: "agent", id: "agent_any", version: 1 } as const;
    const params = deploying(agent.id, { schedule: cron("* * * * *") });
    // Its key does not exist, so the run fails before it needs anything but the store.
    const deployment = newDeployment(params, agent, { actor: "key_gone", now: 0 });
    await store.transaction((tx) => saveDeployment(tx, "default", deployment, 0));
    const [firing] = await soonestFirings(store, 1);
    expect(firing).toEqual({ tenant: "default", id: deployment.id, due_at: 60_000 });
    const runner = { store, gate: new TextGate([]) } as Parameters<typeof fire>[0];
    await Promise.all(Array.from({ length: 8 }, () => fire(runner, firing, false)));
    expect(await listRuns(store, "default", { hasError: true, trigger: "schedule" }, everything)).toHaveLength(1);
    expect(await findDeployment(store, firing)).toMatchObject({ status: "paused", due_at: null, fired_at: 60_000 });
  });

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

  test("takes NUL in a name that is looked up or summed", async () => {
    expect(await findResource(store, "agents", "default", "a\0")).toBeUndefined();
    const counted = ["m\0", "m\ufffd"].map((model) => ({ at: Date.now(), model, tally: { model_requests: 1 } }));
    await store.transaction((tx) => addToRollups(tx, { tenant: "default", agent_id: "agent_nul" }, counted));
    const sums = store.db.selectFrom("rollups").select(["model", "tally"]).where("agent_id", "=", "agent_nul");
    expect(await sums.distinct().execute()).toEqual([{ model: "m\ufffd", tally: '{"model_requests":2}' }]);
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
    expect(await listDue(store, 10)).toMatchObject([{ ...session, due_at: 4_000_000_000_000 }]);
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
    const { secret } = await store.transaction((tx) => issueKey(tx, { tenant: "other", name: "k", scopes: [] }, 1));
    expect(await findKeyBySecret(store, secret)).toMatchObject({ tenant: "other" });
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

  test("collects a staged folder once it is due, unless it was kept", async () => {
    const write = async (name) => {
      const folder = ["default", "files", name];
      const staged = await stageFolder(store, folder);
      const digest = await store.blobs.put(folder, Buffer.from(name));
      return { staged, read: () => store.blobs.get(folder, digest).then(String, ({ code }) => code) };
    };
    const [kept, left, refused] = [await write("kept"), await write("left"), await write("refused")];
    await store.transaction((tx) => kept.staged.keep(tx).then(() => refused.staged.discard(tx)));
    await collectStagedFolders(store, Date.now());
    expect([await left.read(), await refused.read()]).toEqual(["left", "ENOENT"]);
    await collectStagedFolders(store, Date.now() + limits.stagedFolderMs);
    expect([await kept.read(), await left.read()]).toEqual(["kept", "ENOENT"]);
    expect(await store.db.selectFrom("staged_folders").selectAll().execute()).toEqual([]);
  });

  test("keeps what moves between installations, until its session is deleted", async () => {
    const own = { segment: "a".repeat(64), changes: 1 };
    const checkpoint = { ...own, sandbox_id: "sbx_a", position: 2, layer: "own", expires_at: null };
    const between = { peer: "peer", key_id: "key_a" };
    const about = {
      direction: "offered",
      extent: "workspace",
      invocation_id: null,
      claims: { trees: { workspace: { size: 1 } } },
    };
    const numbers = {
      files: 1,
      bytes: 2 ** 33,
      moved_blobs: 0,
      moved_bytes: 0,
      created_at: Date.now(),
      expires_at: Date.now(),
    };
    const handoff = { tenant: session.tenant, id: "hoff_a", session_id: session.id, ...between, ...about, ...numbers };
    await store.transaction(async (tx) => {
      await insertCheckpoints(tx, session, [checkpoint]);
      for (const _ of ["made", "made again"]) await saveHandoff(tx, handoff, { own });
      await countMoved(tx, handoff, 1, 2 ** 33);
    });
    expect(await listCheckpoints(store, session)).toEqual([checkpoint]);
    expect(await listHandoffs(store, session, everything)).toMatchObject([{ moved_bytes: 2 ** 33 }]);
    expect(await layersOfHandoff(store, handoff)).toEqual({ own });
    await store.transaction((tx) => deleteSession(tx, session));
    expect([await latestHandoffs(store, session.tenant, between), await layersOfHandoff(store, handoff)]).toEqual([
      [],
      undefined,
    ]);
  });

  const records = (filter = {}) => listRows(store, "default", filter, {}, 10_000);

  test("audits each entry once, however many catch up at once and while the session is deleted", async () => {
    const sessions = [session, await newSession(store)];
    for (const each of sessions)
      await (await brain(each)).append(...Array.from({ length: 450 }, (_, n) => note(`${n}`)));
    await Promise.all([
      catchUp(store),
      store.transaction((tx) => deleteSession(tx, session)),
      catchUp(store, "default"),
    ]);
    for (const { id } of sessions) {
      const its = await records({ equal: { session_id: id } });
      expect(its.flatMap(({ entry }) => entry ?? [])).toEqual(Array.from({ length: 451 }, (_, n) => n + 1));
    }
    expect(await verify(store, "default")).toMatchObject({ ok: true, checked: { records: 903, entries: 451 } });
  });

  test("verify finds rows that were changed, removed, cut off or chained anew", async () => {
    await (await brain()).append(note("a"), note("b"), { type: "loop.noticed" });
    await catchUp(store);
    const kept = head.parse((await verify(store, "default")).head);
    /** What verify says after the tampering, which is then undone. */
    const after = (tamper, given) =>
      store
        .transaction(async (tx) => {
          if (typeof tamper === "function") await tamper(tx);
          else for (const statement of [tamper].flat()) await sql.raw(statement).execute(tx.db);
          throw new Error("undo", { cause: (await verify(tx, "default", given)).break });
        })
        .catch((error) => (error.message === "undo" ? error.cause : Promise.reject(error)));
    const inLog = (seq, problem) => ({ session_id: session.id, seq, problem });
    const inTrail = (seq, problem) => ({ session_id: null, seq, problem });

    expect(await after("update entries set payload = '{' where seq = 2")).toEqual(inLog(2, "changed"));
    expect(await after("update entries set payload = null, blob = 'gone' where seq = 2")).toEqual(inLog(2, "changed"));
    expect(await after("update entries set actor = 'other' where seq = 3")).toEqual(inLog(3, "changed"));
    expect(await after("delete from entries where seq = 2")).toEqual(inLog(2, "missing"));
    expect(await after(["delete from entries where seq = 4", "update sessions set logged_seq = 3"])).toEqual(
      inLog(4, "missing"),
    );
    expect(await after(["delete from entries", "delete from sessions"])).toEqual(inLog(1, "missing"));
    const [first, ...rest] = await log();
    const forged = rest.map(({ salt: _salt, digest: _digest, hash: _hash, ...entry }) => ({
      ...entry,
      fact: note("z"),
    }));
    const rewriteLog = async (tx) => {
      await tx.db.deleteFrom("entries").where("seq", ">", 1).execute();
      await insertRows(tx, await toRows(tx, session, first.hash, forged));
    };
    expect(await after(rewriteLog)).toEqual(inLog(2, "rewritten"));

    expect(await after("update audit_records set host = 'a.test' where seq = 2")).toEqual(inTrail(2, "changed"));
    expect(await after("delete from audit_records where seq = 2")).toEqual(inTrail(2, "missing"));
    expect(await after("delete from audit_records where seq > 2")).toEqual(inTrail(3, "missing"));
    // Whoever can write the database can also mend the head. Only one that was kept elsewhere shows that.
    const [, , third, last] = await records();
    const cut = ["delete from audit_records where seq = 4", `update audit_heads set seq = 3, hash = '${third.hash}'`];
    expect([await after(cut), await after(cut, kept)]).toEqual([null, inTrail(4, "missing")]);
    const hash = recordHash(third.hash, { ...last, actor: "other" });
    const rewrite = [
      `update audit_records set actor = 'other', hash = '${hash}' where seq = 4`,
      `update audit_heads set hash = '${hash}'`,
    ];
    expect([await after(rewrite), await after(rewrite, kept)]).toEqual([null, inTrail(4, "rewritten")]);
  });

  test("notes a damaged entry in the trail, and still deletes its session", async () => {
    await (await brain()).append(note("a"), note("b"));
    await store.transaction(({ db }) => sql`update entries set payload = '{' where seq = 2`.execute(db));
    await store.transaction((tx) => deleteSession(tx, session));
    expect((await records()).map(({ type }) => type)).toEqual([
      "session.created",
      "entry.damaged",
      "event.received",
      "session.deleted",
    ]);
  });

  test("shows another node a block once it has refreshed", async () => {
    const blocks = await loadBlocks(store);
    await submit(store, session, userMessage("a"));
    for (const [kind, target] of [
      ["host", "*.a.test"],
      ["key", by.actor],
    ])
      await store.transaction((tx) =>
        addBlock(tx, { ...by, tenant: "default" }, { tenant: "default", kind, target, note: null }),
      );
    const isBlocked = (tenant, host) => blocks.against({ tenant, host }) !== undefined;
    expect(isBlocked("default", "x.a.test")).toBe(false);
    await blocks.refresh();
    expect([
      isBlocked("default", "X.a.test."),
      isBlocked("default", "xa.test"),
      isBlocked("other", "x.a.test"),
    ]).toEqual([true, false, false]);
    expect((await readInbox(store, session)).at(-1).change).toEqual({ type: "user.interrupt" });
  });

  test("erases what a user's sessions wrote to a shared store, and lists what others have built on", async () => {
    const { settings } = await findSession(store, session);
    const sessionOf = (end_user) =>
      store.transaction((tx) =>
        createSession(tx, { ...by, tenant: "default" }, { ...settings, owner: { key_id: by.actor, end_user } }),
      );
    const [ann, namesake] = [await sessionOf("ann"), await sessionOf("Ann")];
    const shared = await filledStore(store, { "/team.md": "team", "/same.md": "same" });
    const write = (path, content) =>
      store.transaction((tx) =>
        putMemory(tx, { ...shared, by: { type: "session_actor", session_id: ann.id } }, path, content),
      );
    await write("/team.md", "team, secret");
    await write("/secret.md", "secret");
    await write("/same.md", "secret");
    await write("/same.md", "same");
    await write("/later.md", "secret");
    await shared.put({ "/later.md": "built on" });

    const { id } = await store.transaction((tx) => orderErasure(tx, { ...by, tenant: "default" }, "ann"));
    const [erasure] = await listRunning(store, 1);
    expect(await removeUserRows(store, erasure)).toBe(true);
    await store.purge();
    await store.transaction((tx) => completeErasure(tx, erasure, 2));

    const { files } = await changesSince(store, "default", shared.storeId, 0);
    expect(Object.fromEntries(files.map(({ path, content }) => [path, content]))).toEqual({
      "/team.md": "team",
      "/same.md": "same",
      "/later.md": "built on",
    });
    for (const table of ["memory_versions", "vacated_paths"])
      expect(JSON.stringify(await store.db.selectFrom(table).selectAll().execute())).not.toContain("secret");
    expect(await findErasure(store, { tenant: "default", id })).toMatchObject({
      erased: { sessions: 1, memory_versions: 5 },
      kept: { memories: [expect.stringContaining(shared.storeId)] },
    });
    expect(await findSession(store, namesake)).toBeDefined();
    expect((await verify(store, "default")).ok).toBe(true);
  });

  describe("slots under a tool's limits", () => {
    const start = Date.UTC(2030, 0);
    const under = (bucket, limit) => ({ bucket, limit: { per: "tenant", ...limit } });
    const take = (attempt, ms, wanted, of = session) =>
      store.transaction((tx) => takeSlots(tx, { session: of, attempt, now: start + ms }, wanted));

    test("fill a sliding window, once for each attempt and apart for each tenant", async () => {
      const wanted = [under("a", { calls: 2, window_seconds: 10 })];
      expect([await take("1", 0, wanted), await take("2", 4000, wanted)]).toEqual([undefined, undefined]);
      expect(await take("2", 4000, wanted)).toBeUndefined();
      expect(await take("3", 9999, wanted)).toMatchObject({ cause: "calls", until: start + 10_000 });
      expect(await take("3", 9999, wanted, { ...session, tenant: "other" })).toBeUndefined();
      expect(await take("3", 10_000, wanted)).toBeUndefined();
      expect(await take("4", 10_000, wanted)).toMatchObject({ cause: "calls", until: start + 14_000 });
    });

    test("are taken under every limit or under none, and the longest spacing is the wait", async () => {
      const counted = under("a", { calls: 2 });
      const wanted = [counted, under("b", { spacing_ms: 100 }), under("c", { spacing_ms: 500 })];
      expect(await take("1", 0, wanted)).toBeUndefined();
      expect(await take("2", 50, wanted)).toMatchObject({ cause: "spacing", until: start + 500 });
      expect(await take("3", 50, [counted])).toBeUndefined();
      expect(await take("2", 60, wanted)).toEqual({ cause: "calls", limit: counted.limit });
      expect(await take("4", 0, [under("d", { calls: 0, window_seconds: 1 })])).toMatchObject({ until: undefined });
    });

    test("are dropped only once no limit counts them", async () => {
      await take("1", 0, [
        under("ever", { calls: 1 }),
        under("spaced", { calls: 1, window_seconds: 1, spacing_ms: 5000 }),
        under("brief", { calls: 1, window_seconds: 1 }),
      ]);
      await store.transaction((tx) => dropExpiredSlots(tx, start + 2000));
      const left = await store.db.selectFrom("call_slots").select("bucket").orderBy("bucket").execute();
      expect(left).toEqual([{ bucket: "ever" }, { bucket: "spaced" }]);
    });

    test.each([
      [{ calls: 3, window_seconds: 60 }, 3],
      [{ spacing_ms: 1000 }, 1],
    ])("of %j go to %i of many takers at once, in whatever order they name them", async (limit, winners) => {
      const wanted = [under("a", limit), under("b", limit)];
      const shortages = await Promise.all(
        Array.from({ length: 20 }, (_, n) => take(`${n}`, 0, n % 2 ? wanted : wanted.toReversed())),
      );
      expect(shortages.filter((shortage) => !shortage)).toHaveLength(winners);
      expect(await store.db.selectFrom("call_slots").selectAll().execute()).toHaveLength(2 * winners);
    });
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
