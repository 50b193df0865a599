import { once } from "node:events";
import { createServer } from "node:http";
import type { Socket } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { createOutbound } from "../../src/net/fetch.ts";
import { limits } from "../../src/protocol/limits.ts";
import { onLoopback } from "../support/network.ts";

test("both clients take a proxy with no scheme, and a range in NO_PROXY", async () => {
  using proxy = await onLoopback(createServer(({ url }, response) => response.end(`by proxy to ${url}`)));
  using own = await onLoopback(createServer((_, response) => response.end("direct")));
  const outbound = createOutbound({ HTTP_PROXY: `127.0.0.1:${proxy.port}`, NO_PROXY: "127.0.0.0/8" });
  onTestFinished(() => outbound.close());
  for (const fetch of [outbound.fetch, outbound.api.fetch]) {
    const read = async (url: string) => (await fetch(url, {})).text();
    expect(await read("http://outside.test/a")).toBe("by proxy to http://outside.test/a");
    expect(await read(`http://127.0.0.1:${own.port}/`)).toBe("direct");
  }
});

/** Calls an API through a proxy that answers CONNECT with this status, and then keeps the connection open. */
async function throughProxy(status: string) {
  const server = createServer();
  const proxy = await onLoopback(server);
  const outbound = createOutbound({ HTTPS_PROXY: `http://user:hunter2@127.0.0.1:${proxy.port}` });
  onTestFinished(() => outbound.close().finally(proxy[Symbol.dispose]));
  const failure = outbound.api.fetch("https://outside.test/", {}).catch((error: Error) => error.message);
  const [, socket] = (await once(server, "connect")) as [unknown, Socket];
  socket.resume().write(`HTTP/1.1 ${status}\r\n\r\n`);
  return { failure, socket, hungUp: once(socket, "end").then(() => socket.destroy()) };
}

test("a proxy that refuses a tunnel is hung up on, and its password is not told", async () => {
  const { failure, hungUp } = await throughProxy("407 Who");
  expect(await failure).toBe("the proxy answered 407 when asked for outside.test");
  await hungUp;
});

test("a handshake that stalls in a tunnel is given up", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const { failure, socket, hungUp } = await throughProxy("200 OK");
  await once(socket, "data");
  vi.advanceTimersByTime(limits.apiConnectMs);
  expect(await failure).toMatch(/did not take the connection in time/);
  await hungUp;
});

test("an API that switches protocols fails the call", async () => {
  const switching = { connection: "upgrade", upgrade: "other" };
  using own = await onLoopback(createServer((_, response) => response.writeHead(101, switching).end()));
  const outbound = createOutbound({});
  onTestFinished(() => outbound.close());
  await expect(outbound.api.fetch(`http://127.0.0.1:${own.port}/`, {})).rejects.toThrow(/with no reply/);
});
