/** @module-tag slow */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { tenantWith } from "../admission/support.ts";
import { starting } from "../identity/support.ts";
import { file, tarOf } from "../support/archives.ts";
import { until } from "../support/processes.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback } from "../support/site.ts";
import { endpoints, startReceiver } from "../webhooks/receiver.ts";
import { around, inBatches } from "./stores.ts";
import { Api, calling, edge, named, times } from "./support.ts";

/** Pages, cuts and refusals, as a client of the API meets them. */

const lowered = { connectionBacklog: 16, archiveChunkBytes: 20_480, webhookRequestsPerTenantMax: 6 };
const rig = sharedRig({ lowered, config: openLoopback });
const api = new Api(rig);

/** Every page at the largest size, which is the largest that is taken. */
async function pagesOf(client: Api, path: string, size: number) {
  await expect(client.get(`${path}limit=${size + 1}`)).rejects.toThrow(/^400 limit/);
  const pages = [];
  for (let page = ""; page !== null; ) {
    const { data, next_page } = await client.get(`${path}limit=${size}&page=${page}`);
    pages.push(data);
    page = next_page;
  }
  return { lengths: pages.map(({ length }) => length), items: pages.flat() };
}

describe("a page", () => {
  test("pageSizeMax: of that many resources, one more, and ten times as many", async () => {
    const own = await api.tenant();
    const made: string[] = [];
    for (const count of around(limits.pageSizeMax)) {
      while (made.length < count)
        made.push(...(await own.ids(Math.min(count - made.length, 20), "/v1/memory_stores", () => ({ name: "a" }))));
      const { lengths, items } = await pagesOf(own, "/v1/memory_stores?", limits.pageSizeMax);
      expect(lengths).toEqual(inBatches(count, limits.pageSizeMax));
      expect(items.map(({ id }) => id).sort()).toEqual(made.toSorted());
    }
  });

  test("eventPageSizeMax, auditPageSizeMax, tracePageSizeMax: of that many messages, one more, and 10,000", async () => {
    const session = await rig.session(() => ({ text: "done" }), { agent: { tools: [] } });
    let sent = 0;
    for (const count of [1000, 1001, 2000, 2001, 10_000]) {
      for (const length of inBatches(count - sent, limits.eventsPerSendMax)) {
        await session.send(...times(length, () => userMessage(`m${sent++}`)));
        await until(async () => (await session.retrieve()).status === "idle");
      }
      const events = await pagesOf(
        api,
        `/v1/sessions/${session.id}/events?types[]=user.message&`,
        limits.eventPageSizeMax,
      );
      expect(events.lengths).toEqual(inBatches(count, limits.eventPageSizeMax));
      expect(events.items.map(({ content }) => content[0].text)).toEqual(named(count, "m"));

      const filter = `session_id=${session.id}&types[]=event.received`;
      const records = await pagesOf(api, `/drover/v1/audit?${filter}&`, limits.auditPageSizeMax);
      expect(records.lengths).toEqual(inBatches(count, limits.auditPageSizeMax));
      expect(new Set(records.items.map(({ entry }) => entry)).size).toBe(count);

      const spans = await pagesOf(api, `/drover/v1/sessions/${session.id}/trace?`, limits.tracePageSizeMax);
      expect(spans.lengths.filter(Boolean)).toEqual(inBatches(spans.items.length, limits.tracePageSizeMax));
      expect(spans.items.flatMap(({ cause, subject }) => (cause === "message" ? subject : []))).toEqual(
        named(count, "m"),
      );
    }
  });

  edge("traceSubjectCharsMax", "a message is cut", async (size, isPast) => {
    const session = await rig.session(steps());
    await session.turn("🐑".repeat(size));
    const { body } = await session.drover("GET", "trace");
    expect(body.data[0].subject).toBe("🐑".repeat(limits.traceSubjectCharsMax) + (isPast ? "…" : ""));
  });
});

describe("memory", () => {
  async function attached(contents: string[]) {
    const { id } = await api.post("/v1/memory_stores", { name: "notes" });
    await api.ids(contents.length - 1, `/v1/memory_stores/${id}/memories`, (n) => ({
      path: `/${n}`,
      content: contents[n],
    }));
    await api.post(`/v1/memory_stores/${id}/memories`, { path: "/last", content: contents.at(-1) });
    await until(async () => (await api.get(`/drover/v1/memory_stores/${id}/search?query=last`)).data.length > 0);
    return { resources: [{ type: "memory_store", memory_store_id: id }] };
  }

  test.each([limits.memorySearchHits - 1, ...around(limits.memorySearchHits)])(
    "memorySearchHits: of %i",
    async (count) => {
      const session = await attached(Array(count).fill("herd"));
      const { last } = await calling(rig, [{ name: "memory_search", input: { query: "herd" } }], { session });
      expect(new Set(last.match(/^\/\S+:$/gm)).size).toBe(Math.min(count, limits.memorySearchHits));
    },
  );

  edge("recallQueryCharsMax", "a word that ends there is searched for", async (size, isPast) => {
    const agent = { drover: { recall_memories: 1 } };
    const session = await rig.session(steps(), { agent, session: await attached(["The code is 4711."]) });
    await session.turn(" 4711".padStart(size, "-"));
    expect((await session.facts("memory.recalled"))[0].memories).toHaveLength(isPast ? 0 : 1);
  });
});

describe("a refusal", () => {
  const retryAfterMs = ({ status, headers }: Response) => [status, Number(headers.get("retry-after")) * 1000];

  test("quotaRetryAfterMs, slotRetryAfterMs: says when to come back", async () => {
    const { admin } = await tenantWith(rig, { quotas: { sessions: 1 }, rate_limits: { open_streams: 1 } });
    const stream = `/v1/sessions/${(await admin.session()).id}/events/stream`;
    expect(retryAfterMs(await admin.fetch("POST", "/v1/sessions", starting()))).toEqual([
      429,
      limits.quotaRetryAfterMs,
    ]);
    const open = await admin.fetch("GET", stream);
    expect(retryAfterMs(await admin.fetch("GET", stream))).toEqual([429, limits.slotRetryAfterMs]);
    await open.body.cancel();
  });

  edge("formOverheadBytes", "an upload is read, or is refused by its length alone", async (size, isPast) => {
    const { admin } = await tenantWith(rig, { quotas: { storage_bytes: 100 } });
    const headers = { "x-api-key": admin.secret, "content-length": 100 + size };
    const upload = request(`${rig.server.url}/v1/files`, { method: "POST", headers }).on("error", () => {});
    if (isPast) upload.flushHeaders();
    else upload.end("no form".padEnd(100 + size));
    const [{ statusCode }] = await once(upload, "response");
    upload.destroy();
    expect(statusCode).toBe(isPast ? 429 : 400);
  });
});

test("webhookRequestsPerTenantMax: the rest of a tenant's wait, and another's do not", async () => {
  const answered = Promise.withResolvers<number>();
  using slow = await startReceiver(() => answered.promise);
  using quick = await startReceiver();
  const [busy, other] = [await api.tenant(), await api.tenant()];
  const register = (url: string) => ({ url, event_types: ["agent.created"] });
  const create = (client: Api, count: number) =>
    client.ids(count, "/v1/agents", () => ({ name: "a", model: "default" }));
  const hooks = 2;
  await busy.ids(hooks, endpoints, () => register(slow.url));
  await other.post(endpoints, register(quick.url));

  await create(busy, 40);
  await until(() => slow.received.length >= lowered.webhookRequestsPerTenantMax);
  await create(other, 1);
  await until(() => quick.received.length === 1);
  expect(slow.received).toHaveLength(lowered.webhookRequestsPerTenantMax);
  answered.resolve(204);
  await until(() => slow.received.length >= hooks * 40);
  expect(new Set(slow.received.map(({ event }) => event.data.id)).size).toBe(40);
});

test.each(around(lowered.archiveChunkBytes))("archiveChunkBytes: about %i bytes go in and come out", async (bytes) => {
  const session = await rig.session(steps());
  // A tar archive has two headers and two blocks at its end besides.
  const content = randomBytes(bytes - 4 * 512);
  const path = `/drover/v1/sessions/${session.id}/workspace`;
  await api.fetch("PUT", path, tarOf(file("herd.bin", content)));
  const archive = Buffer.from(await (await api.fetch("GET", path)).arrayBuffer());
  expect([archive.includes(content), archive.length >= bytes]).toEqual([true, true]);
});

test("connectionBacklog: that many connect to a server that accepts none, and the rest once it does", async () => {
  const { child } = rig.server.running;
  const { hostname, port } = new URL(rig.server.url);
  let connected = 0;
  using cleanup = new DisposableStack();
  child.kill("SIGSTOP");
  cleanup.defer(() => child.kill("SIGCONT"));
  await until(() => readFileSync(`/proc/${child.pid}/stat`, "utf8").includes(") T "));
  const count = lowered.connectionBacklog * 2;
  for (let index = 0; index < count; index++) {
    const socket = cleanup.adopt(connect(Number(port), hostname), (each) => each.destroy());
    socket.on("connect", () => connected++);
    if (index < lowered.connectionBacklog) await once(socket, "connect");
    else await setTimeout(20);
  }
  // Linux holds one more than it is asked to.
  expect(connected).toBeLessThanOrEqual(lowered.connectionBacklog + 1);
  child.kill("SIGCONT");
  await until(() => connected === count);
});
