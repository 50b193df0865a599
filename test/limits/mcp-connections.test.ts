/** @module-tag slow */
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { createGuarded } from "../../src/net/guarded.ts";
import { limits } from "../../src/protocol/limits.ts";
import { Pool } from "../../src/tools/mcp/pool.ts";
import { Trail } from "../../src/tools/outward.ts";
import { lowering } from "../support/lowered.ts";
import { mcpText, mockMcp, streamTo } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { times } from "./support.ts";

/** The server's connections to remote MCP servers, in this process. */

const guarded = createGuarded({
  allowPrivate: [{ host: "127.0.0.1" }],
  upstream: { http: "", https: "", except: "" },
  network: { resolve: () => Promise.reject(new Error("no name resolves here")), own: () => [] },
  blocks: { against: () => undefined, watch: () => new DisposableStack() },
});
afterAll(() => guarded.close());

const { signal } = new AbortController();
const nothing = async () => undefined;
const newPool = () => new Pool({ guarded, vaults: { bearerFor: nothing, renew: nothing } });

/** Makes one call for a session, and gives the connection back. */
async function use(pool: Pool, { url }: { url: string }, session = 0) {
  const sender = { tenant: "default", id: `sesn_${session}` };
  const mandate = { sender, holder: { session: sender }, trail: new Trail(), audience: url, match: "exact" };
  using lease = await pool.lease("it", mandate, signal);
  return { isReused: lease.isReused, ...(await lease.connection.client.call("a", {}, {}, signal)) };
}

test("mcpIdleMs: a connection is used again within that time, and after it is closed and its server told", async () => {
  using server = await mockMcp();
  await using patient = newPool();
  await use(patient, server);
  using _ = lowering({ mcpIdleMs: 200 });
  await using hasty = newPool();
  await use(hasty, server);
  await until(() => server.sessions.size === 1);
  expect([await use(patient, server), await use(hasty, server)]).toMatchObject([
    { isReused: true },
    { isReused: false },
  ]);
});

test.each([10, 11, 100])("mcpIdleConnectionsMax: of %i unused connections, the oldest are closed", async (count) => {
  using _ = lowering({ mcpIdleConnectionsMax: 10 });
  using server = await mockMcp();
  await using pool = newPool();
  for (let session = 0; session < count; session++) await use(pool, server, session);
  await until(() => server.sessions.size === 10);
  const latest = await Promise.all(times(10, (back) => use(pool, server, count - 1 - back)));
  expect(latest).toMatchObject(times(10, () => ({ isReused: true })));
});

test("mcpCloseMs: a server's answer to the end of its session is waited for, and not past that time", async () => {
  using server = await mockMcp();
  const close = async (answerMs: number) => {
    const pool = newPool();
    await use(pool, server);
    const ending = Promise.withResolvers<boolean>();
    server.options.before = (response, { method }) => {
      if (method !== "DELETE") return;
      void setTimeout(answerMs, null, { ref: false }).then(() => response.end());
      // This only holds the head, and keeps the mock from answering.
      response.writeHead(200);
      ending.resolve(once(response, "close").then(() => response.writableEnded));
    };
    await pool[Symbol.asyncDispose]();
    return ending.promise;
  };
  expect(await close(60_000)).toBe(false);
  using _ = lowering({ mcpCloseMs: 60_000 });
  expect(await close(3000)).toBe(true);
});

test.each([100, 101, 1000])(
  "mcpServerRequestsMax: of a server's %i requests, the first are answered",
  async (count) => {
    const pings = times(count, (index) => ({ id: `ping${index}`, method: "ping" }));
    using server = await mockMcp({
      call: (_, response, id) => void streamTo(response, ...pings, { id, result: mcpText("ran") }).end(),
    });
    await using pool = newPool();
    const answered = () => server.visits.flatMap(({ body }) => /"ping(\d+)"/.exec(body)?.[1] ?? []).map(Number);
    const most = limits.mcpServerRequestsMax;
    for (const calls of [1, 2]) {
      expect(await use(pool, server)).toMatchObject(mcpText("ran"));
      await until(() => answered().length >= calls * most);
    }
    expect(answered().sort((a, b) => a - b)).toEqual(times(2 * most, (index) => index >> 1));
  },
);

test("mcpResumesMax, mcpResumeMsMin: a stream that keeps breaking is taken up so often, and never at once", async () => {
  const call = async (breaks: number) => {
    let id: number;
    const next = (response, seen: number) =>
      seen < breaks
        ? streamTo(response).end(`id: ${seen + 1}\nretry: 0\ndata: \n\n`)
        : streamTo(response, { id, result: mcpText("ran") }).end();
    using server = await mockMcp({
      call: (_, response, asked) => void ((id = asked), next(response, 0)),
      before: (response, { headers }) => headers["last-event-id"] && next(response, Number(headers["last-event-id"])),
    });
    await using pool = newPool();
    return await use(pool, server).catch(String);
  };
  const start = performance.now();
  expect(await Promise.all([call(limits.mcpResumesMax), call(limits.mcpResumesMax + 1)])).toMatchObject([
    mcpText("ran"),
    "Error: its stream broke too often",
  ]);
  expect(performance.now() - start).toBeGreaterThan(0.9 * limits.mcpResumesMax * limits.mcpResumeMsMin);
});
