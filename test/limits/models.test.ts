/** @module-tag slow */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { Directory } from "../../src/models/directory.ts";
import { Traffic } from "../../src/models/traffic.ts";
import { ApiClient } from "../../src/net/api-client.ts";
import { limits } from "../../src/protocol/limits.ts";
import { listen } from "../support/network.ts";
import { until } from "../support/processes.ts";
import { ofType, sharedRig } from "../support/rig.ts";
import { anthropic } from "../support/scripted/anthropic.ts";
import { site } from "../support/site.ts";
import { bound, edge, named } from "./support.ts";

describe("an endpoint", () => {
  const outage = { kind: "unavailable", message: "down" } as const;
  function afterFailures(count: number): Traffic {
    const traffic = new Traffic({});
    for (let failure = 0; failure < count; failure++) traffic.failed(outage, 0);
    return traffic;
  }
  edge("breakerFailures", "in a row", async (size, isPast) => {
    expect(afterFailures(size - 1).isHealthy(0)).toBe(!isPast);
  });
  edge("breakerCooldownMs", "after the last", async (size, isPast) => {
    expect(afterFailures(limits.breakerFailures).isHealthy(size - 1)).toBe(isPast);
  });
  edge("endpointsTrackedMax", "the one longest unused is forgotten", async (size, isPast) => {
    const directory = new Directory({ models: {}, routes: {}, env: {} });
    const known = await Promise.all(named(size).map((name) => directory.about(name)));
    expect(await directory.about("n1")).toBe(known[1]);
    expect((await directory.about("n0")) === known[0]).toBe(!isPast);
  });
});

describe("a connection", () => {
  bound("apiReplyBytesMax", "of one reply", /ran past 134217728 bytes/, async (size) => {
    using client = new ApiClient();
    using server = await site((response) => response.end(Buffer.alloc(size)));
    expect((await (await client.fetch(server.url, {})).blob()).size).toBe(size);
  });

  test.concurrent("apiConnectMs: ends a handshake that hangs, and not a reply that takes longer", async () => {
    using client = new ApiClient();
    using slow = await site((response) => setTimeout(limits.apiConnectMs + 2000).then(() => response.end("late")));
    await using silent = createServer((socket) => socket.resume());
    const port = await listen(silent);
    const [late, never] = await Promise.all([
      client.fetch(slow.url, {}).then((reply) => reply.text()),
      client.fetch(`https://127.0.0.1:${port}`, {}).catch(String),
    ]);
    expect([late, never]).toEqual(["late", expect.stringContaining("did not take the connection in time")]);
  });

  test.concurrent("apiIdleMs: is used again, until it has been idle", async () => {
    using client = new ApiClient();
    const sockets = new Set<NodeJS.Socket>();
    // It names no time of its own, and would keep the connection for ever.
    await using server = createServer((socket) => {
      sockets.add(socket.on("data", () => socket.write("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")));
    });
    const url = `http://127.0.0.1:${await listen(server)}`;
    for (const _ of named(10)) await (await client.fetch(url, {})).text().then(() => setTimeout(1));
    expect(sockets.size).toBe(1);
    await once([...sockets][0], "close");
  });

  test.concurrent("apiProbeMs: the kernel is to probe one that waits for its reply", async () => {
    using client = new ApiClient();
    using server = await site(() => {});
    const waiting = client.fetch(server.url, {}).catch(() => {});
    await until(() => server.visits.length);
    const toServer = new RegExp(`0100007F:${server.port.toString(16)} 01 \\S+ 02:(\\w+)`, "i");
    const [, hundredths] = await until(() => toServer.exec(readFileSync("/proc/net/tcp", "utf8")));
    expect(Math.ceil((10 * Number.parseInt(hundredths, 16)) / 30_000) * 30_000).toBe(limits.apiProbeMs);
    client[Symbol.dispose]();
    await waiting;
  });
});

describe("a reply", async () => {
  /** The user's message says how long each word of the reply takes. */
  const model = await site(async (response, { body }) => {
    const waits: number[] = JSON.parse(JSON.parse(body).messages[0].content[0].text);
    const { events, closing } = anthropic.write({ text: waits.map(() => "baa ") }, "");
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of [...events, ...closing]) {
      if (event.type === "content_block_delta") await setTimeout(waits.shift());
      response.write(`data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  const rig = sharedRig({
    lowered: { modelFirstTokenMs: 20_000, modelNextTokenMs: 10_000, modelRequestMs: 35_000 },
    config: {
      limits: { model_attempts: 1 },
      models: { paced: { provider: "anthropic", id: "paced", base_url: model.url } },
    },
  });
  const errorsAfter = async (seconds: number[]) => {
    const session = await rig.session(() => ({}), { agent: { model: "paced", tools: [] } });
    const events = await session.turn(JSON.stringify(seconds.map((each) => 1000 * each)));
    return ofType(events, "session.error").map(({ error }) => error.message);
  };

  test("modelFirstTokenMs, modelNextTokenMs, modelRequestMs: in time for each, and late for each", async () => {
    using _ = model;
    expect(await Promise.all([[13, 4, 4], [27], [0, 17], Array(14).fill(3)].map(errorsAfter))).toEqual([
      [],
      [expect.stringContaining("did not begin its reply within 20000 ms")],
      [expect.stringContaining("stalled for 10000 ms")],
      [expect.stringContaining("took longer than 35000 ms")],
    ]);
  });
});
