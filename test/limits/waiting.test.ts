/** @module-tag slow */
import { PassThrough } from "node:stream";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Rates } from "../../src/api/admission/rates.ts";
import { openWindows } from "../../src/api/admission/windows.ts";
import { auditRequest } from "../../src/api/audit/requests.ts";
import { eventStream } from "../../src/api/event-stream.ts";
import { OpenRequests } from "../../src/api/identity/open-requests.ts";
import { newEnvironment } from "../../src/api/managed/environments.ts";
import { acknowledged, stopped } from "../../src/api/work/lease.ts";
import { advance, endLapsed, queueWork } from "../../src/api/work/queue.ts";
import { workRoutes } from "../../src/api/work/routes.ts";
import { realNetwork } from "../../src/net/guard.ts";
import { limits } from "../../src/protocol/limits.ts";
import { findHead } from "../../src/store/audit/trail.ts";
import { saveResource } from "../../src/store/catalog.ts";
import { Follower } from "../../src/store/news/follower.ts";
import { nextOffered, noteWorker, workOfSession } from "../../src/store/sandboxes/work.ts";
import { findSession } from "../../src/store/sessions/sessions.ts";
import { until } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { newSession, submit } from "../support/sessions.ts";
import { site } from "../support/site.ts";
import { append, around, commitsOf, newStore, readsOf, stopClock } from "./stores.ts";
import { edge, named, times } from "./support.ts";

/** What waits, or is looked at again, while a server serves workers, streams and keys. */

const tenant = "default";
const stopping = new AbortController().signal;

describe("the work queue", () => {
  async function newQueue() {
    const store = await newStore();
    const environment = newEnvironment({ name: "ours", config: { type: "self_hosted" } }, 0);
    await store.transaction((tx) => saveResource(tx, "environments", tenant, environment));
    const queue = { tenant, environment_id: environment.id };
    async function add() {
      const ref = await newSession(store, { ...queue, self_hosted: true });
      await submit(store, ref, userMessage("go"));
      await store.transaction(async (tx) => queueWork(tx, await findSession(tx, ref), 0));
      return (await workOfSession(store, ref))[0];
    }
    const step = (work, next) => store.transaction((tx) => advance(tx, work, 0, (before) => next(before, 0)));
    return { store, queue, add, step };
  }

  test("workRequeueMs: the item that replaces a stopped one is offered then, and not before", async () => {
    const { store, queue, add, step } = await newQueue();
    const work = await step(await add(), stopped);
    expect(await nextOffered(store, queue, limits.workRequeueMs - 1, 0)).toBeUndefined();
    expect(await nextOffered(store, queue, limits.workRequeueMs, 0)).toMatchObject({ session_id: work.session_id });
  });

  test.each(around(limits.workBatchMax))("workBatchMax: %i leases run out", async (count) => {
    const { store, queue, add, step } = await newQueue();
    await Promise.all(times(count, async () => step(await add(), acknowledged)));
    for (let ended = 0; ended < count; ) {
      await endLapsed(store, queue, limits.workLeaseSeconds * 1000);
      ended = Math.min(ended + limits.workBatchMax, count);
      const states = (await store.db.selectFrom("work").select("state").execute()).map(({ state }) => state);
      expect(["stopped", "queued"].map((state) => states.filter((each) => each === state).length)).toEqual([
        ended,
        ended,
      ]);
    }
  });

  test("workerNoteEveryMs: a poll commits nothing until then", async () => {
    const { store, queue } = await newQueue();
    const commits = commitsOf(store);
    const counts = [];
    for (const now of [0, limits.workerNoteEveryMs - 1, limits.workerNoteEveryMs]) {
      await noteWorker(store, queue, "worker", now);
      counts.push(commits.count);
    }
    expect(counts).toEqual([1, 1, 2]);
  });

  test("workLookEveryMs: a poll that waits finds what comes meanwhile, and looks no oftener", async () => {
    const { store, queue, add } = await newQueue();
    const reads = readsOf(store, "work");
    const poll = (block_ms: number) =>
      workRoutes
        .find(({ path }) => path.endsWith("/poll"))
        .handle({
          store,
          tenant,
          stopping,
          actor: "key_test",
          now: Date.now(),
          params: { environment: queue.environment_id },
          query: { block_ms, reclaim_older_than_ms: 1 },
          raw: { request: new Request("http://drover.test"), response: {} },
        });
    expect(await poll(limits.workBlockMsMax)).toBeNull();
    // A look is two queries. A timer may ring a little early, which adds a look at the end.
    expect(reads.splice(0).length / 2).toBeLessThanOrEqual(
      Math.ceil(limits.workBlockMsMax / limits.workLookEveryMs) + 3,
    );

    const waiting = poll(3_600_000);
    await until(() => reads.length >= 2);
    const { id } = await add();
    expect(await waiting).toMatchObject({ id });
  });
});

describe("a stream", () => {
  test("streamGatherMs: frames that can wait share a write, which is made then or with the next that cannot", async () => {
    const told = Promise.withResolvers();
    using server = await site((response) =>
      eventStream({ stopping, raw: { response } }, {}, (write) => {
        const ending = Promise.withResolvers();
        told.resolve({ write, end: ending.resolve, written: vi.spyOn(response, "write").mock.calls });
        return ending.promise;
      }),
    );
    const reply = await fetch(server.url);
    const { write, end, written } = await told.promise;
    const pass = stopClock();
    await write("a", { canWait: true });
    await pass(limits.streamGatherMs - 1);
    await write("b", { canWait: true });
    expect(written).toEqual([]);
    await pass(1);
    expect(written).toEqual([["ab"]]);
    await write("c", { canWait: true });
    await write("d");
    expect(written).toEqual([["ab"], ["cd"]]);
    end();
    expect(await reply.text()).toBe("abcd");
  });

  test.each(around(limits.streamBacklogMax))("streamBacklogMax: a reader is behind by %i", async (count) => {
    const store = await newStore();
    const session = await newSession(store);
    const [{ id: requestId }] = await append(store, session, [{ type: "model.requested" }]);
    using follower = new Follower(store, session, 1, stopping);
    const hints = follower[Symbol.asyncIterator]();
    await hints.next();
    const entries = await append(store, session, [{ type: "session.paused" }]);
    for (let n = 0; n < count - 1; n++) store.hints.publish(session, { type: "preview", requestId, n });
    store.hints.publish(session, { type: "appended", entries });

    const previews = [];
    let { value: hint } = await hints.next();
    for (; hint.type === "preview"; hint = (await hints.next()).value) previews.push(hint.n);
    expect(hint.entries).toMatchObject(entries);
    expect(previews).toEqual(count > limits.streamBacklogMax ? [] : times(count - 1, (n) => n));
  });
});

describe("a key", () => {
  test("keyRecheckMs: an open request is cut when it is checked again, although no news has come", async () => {
    const [store, pass] = [await newStore(), stopClock()];
    const [response, caller] = [new PassThrough(), { actor: "key_test" }];
    const admit = vi.fn().mockResolvedValueOnce(caller).mockRejectedValue(new Error("It was revoked."));
    new OpenRequests(store.news).watch(response, caller, admit);
    await pass(limits.keyRecheckMs);
    await pass(limits.keyRecheckMs - 1);
    expect([admit.mock.calls.length, response.destroyed]).toEqual([1, false]);
    await pass(1);
    expect(response.destroyed).toBe(true);
  });

  edge("refusedKeysKeptMax", "the first is looked up again", async (size, isPast) => {
    const store = await newStore();
    stopClock();
    const terms = { of: () => ({ rate_limits: { requests_per_minute: 1 } }) };
    const rates = new Rates(terms, openWindows(store));
    let lookups = 0;
    const authenticate = async () => (
      lookups++, { tenant, rateLimits: [{ key_id: "issuer", requests_per_minute: null }] }
    );
    const ask = (key: string) =>
      rates.admit({ method: "GET" }, { headers: new Headers({ "x-api-key": key }) }, authenticate).then(
        () => 200,
        ({ status }) => status,
      );
    expect(await ask("issuer")).toBe(200);
    for (const key of named(size)) await ask(key);
    lookups = 0;
    expect([await ask("n0"), lookups]).toEqual([429, isPast ? 1 : 0]);
  });

  test("refusalAuditEveryMs: its 429s get one record, and another after that time", async () => {
    const [store, pass] = [await newStore(), stopClock()];
    const refused = { tenant, actor: "key_flood", method: "POST", path: "/v1/files", params: {}, status: 429, now: 0 };
    const records = [];
    for (const ms of [0, limits.refusalAuditEveryMs - 1, 1]) {
      await pass(ms);
      await auditRequest({ store }, refused);
      records.push((await findHead(store, tenant)).seq);
    }
    expect(records).toEqual([1, 1, 2]);
  });
});

test("lookupMs: a name that resolves in time, and late", async () => {
  stopClock();
  const fake = setTimeout;
  onTestFinished(() => void vi.unstubAllGlobals());
  vi.stubGlobal("setTimeout", (ring, ms) => {
    const timer = fake(ring, ms);
    return { [Symbol.dispose]: () => clearTimeout(timer) };
  });
  // The resolver's answer cannot come before the event loop turns.
  const after = (ms: number) => {
    const addresses = realNetwork.resolve("127.0.0.1");
    vi.advanceTimersByTime(ms);
    return addresses;
  };
  expect(await after(limits.lookupMs - 1)).toEqual(["127.0.0.1"]);
  await expect(after(limits.lookupMs)).rejects.toThrow(`not resolved within ${limits.lookupMs} ms`);
});
