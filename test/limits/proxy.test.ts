/** @module-tag slow */
import { once } from "node:events";
import { request } from "node:http";
import { connect, createServer, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { EgressProxy } from "../../src/hand/egress/proxy.ts";
import { Trust } from "../../src/hand/trust.ts";
import { limits } from "../../src/protocol/limits.ts";
import { lowering } from "../support/lowered.ts";
import { listen } from "../support/network.ts";
import { until } from "../support/processes.ts";
import { site } from "../support/site.ts";
import { bound, deadline, times } from "./support.ts";

/** The hand's proxy, in this process. It, its clients and their servers are all on loopback. */

const host = "127.0.0.1";

async function tcpServer(accept: (socket: Socket) => unknown) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => sockets.push(socket.on("error", () => {})) && accept(socket));
  const port = await listen(server);
  return { port, sockets, [Symbol.dispose]: () => server.close() && sockets.forEach((socket) => socket.destroy()) };
}

async function proxyWith(rules = {}, lent = {}) {
  const proxy = new EgressProxy(new Trust({}, () => {}), { resolve: async () => [host], own: () => [] });
  const nothing = { mcp_hosts: [], granted_hosts: [], answers: [], credentials: [], repositories: [] };
  const loan = { ms: limits.loanMs, agent: "test", ...nothing, ...lent };
  const usual = { allowed_hosts: null, allow_private: [host], requests_max: 100, bytes_max: 2 ** 30 };
  proxy.loans.take({ session: "sesn_1" }, { ...usual, upstream: { http: "", https: "", except: "" }, ...rules, loan });
  const listening = await tcpServer(proxy.accept);
  return {
    ...listening,
    /** The reply's status and body. */
    async post(path: string, body: string | Buffer): Promise<string> {
      const sending = request({ host, port: listening.port, method: "POST", path, agent: false }).end(body);
      const [reply] = await once(sending, "response");
      return `${reply.statusCode} ${await text(reply)}`;
    },
    /** Resolves once the proxy has answered. */
    async tunnel(port: number) {
      const client = { socket: connect(listening.port, host), heard: "" };
      client.socket.on("data", (chunk) => (client.heard += chunk)).write(`CONNECT ${host}:${port} HTTP/1.1\r\n\r\n`);
      await until(() => client.heard);
      return client;
    },
  };
}

deadline("egressConnectMs", /^"HTTP\/1.1 200/, /^"HTTP\/1.1 502.*no answer in 30 s/, async (waitMs) => {
  using company = await tcpServer((socket) => setTimeout(waitMs).then(() => socket.write("HTTP/1.1 200 OK\r\n\r\n")));
  using proxy = await proxyWith({ upstream: { http: `${host}:${company.port}`, https: "", except: "" } });
  return (await proxy.tunnel(company.port)).heard;
});

test("egressIdleMs: a request and each kind of tunnel last while they carry something, and close in silence", async () => {
  using _ = lowering({ egressIdleMs: 5000 });
  using server = await site(async (response) => {
    for (let tick = 0; tick < 30; tick++) response.write(await setTimeout(200, "."));
    response.write("last");
  });
  using plain = await proxyWith();
  using inspecting = await proxyWith({ inspect: true });
  const ways: [Socket, string][] = [
    [connect(plain.port, host), `http://${host}:${server.port}/`],
    [(await plain.tunnel(server.port)).socket, "/"],
    [(await inspecting.tunnel(server.port)).socket, "/"],
  ];
  const heard = ways.map(([socket, path]) => {
    socket.write(`GET ${path} HTTP/1.1\r\nhost: a\r\n\r\n`);
    return text(socket);
  });
  expect(await Promise.all(heard)).toEqual(times(3, () => expect.stringMatching(/last\r\n$/)));
});

test("tunnelSilenceMs: a server that speaks first is dialled after that silence, and not before", async () => {
  using greeter = await tcpServer((socket) => socket.write("hello"));
  using proxy = await proxyWith({ inspect: true });
  {
    using _ = lowering({ tunnelSilenceMs: 60_000 });
    await proxy.tunnel(greeter.port);
  }
  const client = await proxy.tunnel(greeter.port);
  await until(() => client.heard.endsWith("hello"));
  expect(greeter.sockets).toHaveLength(1);
});

test("readAheadBytesMax: so much of requests' bodies is held, a byte more is refused, and room comes back", async () => {
  const answering = Promise.withResolvers<void>();
  using server = await site((response) => answering.promise.then(() => response.end("taken")));
  const credential = { id: "c", placeholder: "stand-in", secret: "made-up", hosts: null, header: false, body: true };
  using proxy = await proxyWith({}, { credentials: [credential] });
  const count = limits.readAheadBytesMax / limits.swapBodyBytesMax;
  const held = times(count, () => proxy.post(server.url, Buffer.alloc(limits.swapBodyBytesMax, "x")));
  await until(() => server.visits.length === count);
  expect(await proxy.post(server.url, "x")).toMatch(/^403 .*too many large requests/);
  answering.resolve();
  expect([...(await Promise.all(held)), await proxy.post(server.url, "x")]).toEqual(
    times(count + 1, () => "200 taken"),
  );
});

bound("pushCommandsBytesMax", "a push's commands, up to their flush", /403 .*Push fewer refs/, async (bytes) => {
  using server = await site((response) => response.end());
  using proxy = await proxyWith({}, { repositories: [{ id: "r", url: `${server.url}/app`, branches: ["*"] }] });
  const command = (size: number) =>
    `${size.toString(16).padStart(4, "0")}${`${"a".repeat(40)} `.repeat(2)}refs/heads/`.padEnd(size, "b");
  const push = `${command(128).repeat(1022)}${command(bytes - 128 * 1022 - 4)}0000PACK`;
  const reply = await proxy.post(`${server.url}/app/git-receive-pack`, push);
  if (reply !== "200 ") throw new Error(reply);
  expect(server.visits.map(({ body }) => body === push)).toEqual([true]);
});
