import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Draft } from "../../src/brain/draft.ts";
import { newEntryId, replyEventIds } from "../../src/protocol/ids.ts";
import { limits } from "../../src/protocol/limits.ts";
import { rangeNames } from "../../src/protocol/overview.ts";
import { noTokens } from "../../src/protocol/session.ts";
import { newMeter, read } from "../../src/session/meter.ts";
import { figuresOf, histogramOf, sumOf } from "../../src/session/tally.ts";
import { catchUp } from "../../src/store/audit/catch-up.ts";
import { addToRollups, dropOldRollups, readRollups } from "../../src/store/audit/rollups.ts";
import { readStretch, saveStretches } from "../../src/store/audit/sessions.ts";
import { appendRecords, listRows } from "../../src/store/audit/trail.ts";
import { Claim } from "../../src/store/claim.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { countApprovals, listApprovals } from "../../src/store/sessions/approvals.ts";
import { searchListings } from "../../src/store/sessions/listings.ts";
import { deleteSession, findSession, listSessions } from "../../src/store/sessions/sessions.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/processes.ts";
import { asking, userMessage } from "../support/rig.ts";
import { anyAgent, newSession, submit } from "../support/sessions.ts";

let postgres;
beforeAll(async () => void (postgres = await startPostgres()), 600_000);
afterAll(() => postgres.stop());

const everything = { limit: 100, order: "asc", created: {}, includeArchived: false };
const hour = 3_600_000;

describe.each([
  ["SQLite", async () => openSqlite(join(scratchFolder(), "test.sqlite"))],
  ["PostgreSQL", async () => openPostgres(await postgres.newDatabase())],
])("on %s", (_, connect) => {
  let store;
  let tenant;
  let tenants = 0;
  let clock;
  beforeAll(async () => void (store = await Store.open(await connect(), folderBlobs(scratchFolder()))));
  beforeEach(() => void ([tenant, clock] = [`tenant-${tenants++}`, 1]));
  afterAll(() => store.close());

  const session = (more = {}) => newSession(store, { tenant, now: clock++, ...more });
  const found = async (search, listing = {}) =>
    (await searchListings(store, tenant, search, { ...everything, ...listing })).map(({ id }) => id);
  const waiting = (filter = {}) => listApprovals(store, tenant, { now: 0, ...filter }, everything);
  const totals = async (range = "day") =>
    figuresOf(sumOf((await Array.fromAsync(readRollups(store, tenant, range, 0))).flat().map(({ tally }) => tally)));

  /** A session whose model has asked to run two commands, and the brain that is at work on it. */
  async function askingSession(more = {}) {
    const ref = await session({ tools: [asking("bash")], ...more });
    await submit(store, ref, userMessage("go"));
    const { claim, state, inbox } = await Claim.take(store, ref);
    const draft = new Draft(state, inbox, Date.now);
    const [request_id, replyId] = [newEntryId(), newEntryId()];
    const ids = [0, 1].map(replyEventIds(replyId).call);
    const parts = ids.map((id) => ({ type: "tool_call", id, name: "bash", runner: "sandbox", permission: "ask" }));
    const charge = { tokens: { ...noTokens, input_tokens: 100 }, cost: 0.25 };
    draft.record(state.primary, { type: "thread.started" });
    draft.take(state.primary, inbox[0]);
    draft.record(
      state.primary,
      { type: "model.requested", model: "main", endpoint: "main", paged_through: 0 },
      request_id,
    );
    draft.record(state.primary, { type: "model.replied", request_id, parts, ending: "complete", ...charge }, replyId);
    await claim.append(draft.flush());
    const stop = () => {
      draft.record(state.primary, { type: "thread.stopped", stop: { reason: "requires_action", call_ids: ids } });
      return claim.append(draft.flush());
    };
    return { ref, ids, stop };
  }

  test("a search finds parts of words in any script and case, and takes wildcards as text", async () => {
    const titles = [
      "Größe des CAFÉS",
      "ΟΔΥΣΣΕΥΣ и Ёлка",
      "100% done!",
      "1000 done",
      "a_b",
      "axb",
      "東京の天気",
      "a\\b\0c",
      "[x]* why?",
    ];
    const ids = await Array.fromAsync(titles, async (title) => (await session({ title })).id);
    await newSession(store, { tenant: "other", title: titles[0] });
    const searches = {
      "grösse cafés": [0],
      "cafe GROẞE": [0],
      "cafe\u0301": [0],
      οδυσ: [1],
      "οδυσσευς ёЛКА": [1],
      "100%": [2],
      "%": [2],
      "!": [2],
      _: [4],
      a_b: [4],
      done: [2, 3],
      "done axb": [],
      天気: [6],
      "[x]": [8],
      "*": [8],
      "?": [8],
      "]*": [8],
      "\\": [7],
      "b\0c": [7],
      [ids[3]]: [3],
      [ids[3].slice(-12).toLowerCase()]: [3],
      sesn: [],
      "  ": [...titles.keys()],
    };
    for (const [text, expected] of Object.entries(searches))
      expect(
        (await found({ text })).map((id) => ids.indexOf(id)),
        text,
      ).toEqual(expected);
  });

  test("filters match exactly, hold together, and follow a session's changes", async () => {
    const agent = anyAgent();
    const a = await session({
      agent,
      metadata: { team: "Red", note: "Zebra" },
      owner: { key_id: "k", end_user: "u-1" },
    });
    const b = await session({ agent, metadata: { team: "red" } });
    const c = await session({ metadata: { other: "team" } });
    expect(await found({ metadata: { key: "team" } })).toEqual([a.id, b.id]);
    expect(await found({ metadata: { key: "team", value: "red" } })).toEqual([b.id]);
    expect(await found({ text: "zebra" })).toEqual([a.id]);
    expect(await found({ agentIds: [agent.id] }, { order: "desc" })).toEqual([b.id, a.id]);
    expect(await found({ agentIds: [agent.id], endUser: "u-1", activities: ["idle"] })).toEqual([a.id]);
    expect(await found({ agentIds: [] })).toEqual([]);

    await submit(store, a, { type: "session.updated", settings: { title: "Okapi", metadata: {} } });
    await submit(store, b, userMessage("go"));
    await submit(store, c, { type: "session.archived" });
    expect([await found({ text: "zebra" }), await found({ text: "okapi" })]).toEqual([[], [a.id]]);
    expect(await found({ activities: ["running"] })).toEqual([b.id]);
    const activities = ["terminated", "running", "idle", "running"];
    expect(await found({ activities })).toEqual([a.id, b.id]);
    expect(await found({ activities }, { includeArchived: true, order: "desc", limit: 2 })).toEqual([c.id, b.id]);
    expect(await found({ activities }, { includeArchived: true, after: { ...a, created_at: 1 } })).toEqual([
      b.id,
      c.id,
    ]);
    expect(await found({ endUser: "u-1" })).toEqual([a.id]);
    const having = async (...statuses) =>
      (await listSessions(store, tenant, { statuses }, everything)).map(({ id }) => id);
    expect([await having("running", "rescheduling"), await having("running", "idle")]).toEqual([[b.id], [a.id, b.id]]);
    expect([await found({}), await found({}, { includeArchived: true })]).toEqual([
      [a.id, b.id],
      [a.id, b.id, c.id],
    ]);
    await store.transaction((tx) => deleteSession(tx, a));
    expect(await found({})).toEqual([b.id]);
  });

  test("a search goes on from slice to slice in both orders, missing and repeating nothing", async () => {
    const size = limits.searchSliceRows;
    const hits = [0, size - 1, size, size + 1, 2 * size - 1, 2 * size];
    const idOf = (n) => `s${`${n}`.padStart(6, "0")}`;
    const rows = Array.from({ length: 2 * size + 1 }, (_, n) => ({
      tenant,
      created_at: Math.floor(n / 7),
      id: idOf(n),
      agent_id: "a",
      activity: "idle",
      words: hits.includes(n) ? "\nNEEDLE" : "\nHAY",
      pairs: "",
    }));
    await store.transaction(async ({ db }) => {
      while (rows.length > 0) await db.insertInto("listings").values(rows.splice(0, 2000)).execute();
    });
    const text = "needle";
    expect(await found({ text })).toEqual(hits.map(idOf));
    expect(await found({ text }, { order: "desc", limit: 5 })).toEqual(hits.slice(1).toReversed().map(idOf));
    const after = { created_at: 0, id: idOf(0) };
    expect(await found({ text }, { after, limit: 3 })).toEqual(hits.slice(1, 4).map(idOf));
  });

  test("so does a filter on the audit trail", async () => {
    const size = limits.searchSliceRows;
    const hits = [1, 2, size, size + 1];
    const records = Array.from({ length: size + 1 }, (_, n) => ({
      type: "api.changed",
      at: hits.includes(n + 1) ? 9 : 0,
      actor: "k",
    }));
    await store.transaction((tx) => appendRecords(tx, tenant, records));
    const late = async (range, limit = 9) =>
      (await listRows(store, tenant, { at: { gt: 0 } }, range, limit)).map(({ seq }) => seq);
    expect([await late({}), await late({ order: "desc" })]).toEqual([hits, hits.toReversed()]);
    expect([await late({ after: 1 }, 2), await late({ through: size })]).toEqual([
      [2, size],
      [1, 2, size],
    ]);
    expect(await late({ order: "desc", after: size + 1 }, 2)).toEqual([size, 2]);
  });

  test("an approval leaves as its answer is accepted, and a brain that has not seen the answer does not bring it back", async () => {
    const { ref, ids, stop } = await askingSession();
    const [first, second] = await waiting();
    expect([first.id, second.id]).toEqual(ids);
    await submit(store, ref, { type: "user.tool_confirmation", tool_use_id: ids[0], result: "deny" });
    expect(await waiting()).toEqual([second]);
    await stop();
    expect(await waiting()).toEqual([second]);
    expect(await found({ activities: ["waiting"] })).toEqual([ref.id]);
    await submit(store, ref, { type: "user.interrupt" });
    expect([await waiting(), await found({ activities: ["waiting"] })]).toEqual([[], []]);
  });

  test("approvals are kept apart by agent and session, and go with their time or their session", async () => {
    const timed = { ...asking(), configs: [{ name: "bash", drover: { rules: { approval_seconds: 60 } } }] };
    const [brief, lasting] = [await askingSession({ tools: [timed] }), await askingSession()];
    const { agent_id } = await findSession(store, lasting.ref);
    const idsOf = async (filter) => (await waiting(filter)).map(({ id }) => id);
    expect(await idsOf({ agentIds: [agent_id] })).toEqual(lasting.ids);
    expect(await idsOf({ sessionId: brief.ref.id })).toEqual(brief.ids);
    expect(await idsOf({ now: Date.now() + 61_000 })).toEqual(lasting.ids);
    expect(await countApprovals(store, tenant, { now: 0 })).toBe(4);
    await store.transaction((tx) => deleteSession(tx, lasting.ref));
    expect(await countApprovals(store, tenant, { now: 0 })).toBe(2);
  });

  test("the overview counts each entry once, however many read it, and whatever fails or is deleted", async () => {
    const agent = anyAgent();
    const sessions = await Array.fromAsync({ length: 6 }, async () => (await askingSession({ agent, tools: [] })).ref);
    const first = await findSession(store, sessions[0]);
    const stretch = await readStretch(store, first, store.audit);
    const crash = store.transaction((tx) =>
      saveStretches(tx, [stretch]).then(() => Promise.reject(new Error("crash"))),
    );
    await expect(crash).rejects.toThrow("crash");
    await store.transaction((tx) => deleteSession(tx, sessions[1]));
    await Promise.all([catchUp(store, tenant), catchUp(store, tenant), catchUp(store, tenant)]);
    expect(await store.transaction((tx) => saveStretches(tx, [stretch]))).toEqual([]);
    for (const range of rangeNames)
      expect(await totals(range)).toMatchObject({
        sessions: 6,
        model_requests: 6,
        tokens: { input_tokens: 600 },
        cost: 1.5,
      });
  });

  test("sums are read in batches, and dropped as they fall out of their range", async () => {
    const count = limits.rollupBatchRows + 1;
    const counted = Array.from({ length: count }, (_, n) => ({ at: 5, model: `m${n}`, tally: { sessions: 1 } }));
    await store.transaction((tx) => addToRollups(tx, { tenant, agent_id: "a" }, counted));
    const leftAt = async (now) => {
      await store.transaction((tx) => dropOldRollups(tx, now));
      return Array.fromAsync(rangeNames, async (range) => (await totals(range)).sessions);
    };
    expect(await leftAt(hour - 1)).toEqual([count, count, count, count]);
    expect(await leftAt(24 * hour)).toEqual([0, 0, count, count]);
    expect(await leftAt(30 * 24 * hour)).toEqual([0, 0, 0, 0]);
  });
});

test("percentiles are within 5% of the exact ones", () => {
  for (const unit of [1, 7, 333]) {
    const times = Array.from({ length: 1000 }, (_, n) => ({ tool_times: histogramOf((n + 1) * unit) }));
    const { p50, p95, p99 } = figuresOf(sumOf(times)).tool_latency;
    for (const ratio of [p50 / 500, p95 / 950, p99 / 990]) expect(Math.abs(ratio / unit - 1)).toBeLessThan(0.05);
  }
});

test.each(["model.replied", "harness.replied"])(
  "a call of %s is timed less its waits, and a denied one is none",
  (type) => {
    const call = (id, runner, permission) => ({ type: "tool_call", id, name: "any", runner, permission });
    const parts = [call("a", "sandbox", "ask"), call("b", "client", "ask"), call("c", "sandbox", "deny")];
    const log = [
      [0, { type, parts }],
      [1000, { type: "user.tool_confirmation", tool_use_id: "a", result: "allow" }],
      [2000, { type: "tool.started", call_id: "a" }],
      [2064, { type: "tool.held", call_id: "a" }],
      [5000, { type: "tool.released", call_id: "a" }],
      [5032, { type: "tool.deferred", call_id: "a" }],
      [7000, { type: "tool.started", call_id: "a" }],
      [7032, { type: "tool.finished", call_id: "a", result: { is_error: true } }],
      [8000, { type: "user.tool_confirmation", tool_use_id: "b", result: "allow" }],
      [8016, { type: "user.custom_tool_result", custom_tool_use_id: "b" }],
      [9000, { type: "tool.finished", call_id: "c", result: { is_error: true } }],
    ];
    let reading = { meter: newMeter };
    const tallies = log.map(([at, fact]) => (reading = read(reading.meter, { at, fact })).tally ?? {});
    expect(figuresOf(sumOf(tallies))).toMatchObject({
      tool_calls: 2,
      tool_errors: 1,
      tool_latency: { p50: 16, p99: 128 },
    });
  },
);
