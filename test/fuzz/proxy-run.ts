// A real proxy between generated requests and generated replies. A rejection or an exception that escapes ends this process.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer, type Server } from "node:net";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { until } from "../../scripts/cluster/launch.ts";
import { EgressProxy } from "../../src/hand/egress/proxy.ts";
import { Trust } from "../../src/hand/trust.ts";
import { cut, damage, damaged, packets, requireOwnNetwork, runs, sizes } from "./support.ts";

requireOwnNetwork();
const [placeholder, secret, token] = ["placeholder-0123", "made-up-secret-value", "made-up-git-token"];
const listen = (server: Server, port: number) => once(server.listen(port, "127.0.0.1").unref(), "listening");

/** Port 8001 repeats what it is sent, port 8002 says `rawReply`, and the proxy is on 3128. */
const received: { host: string; url: string; authorization: string; body: string }[] = [];
let rawReply: Buffer[] = [];
const echo = createHttpServer((request, response) => {
  const { url, headers } = request;
  const answer = (body: Buffer) => {
    received.push({
      host: headers.host,
      url,
      authorization: headers.authorization ?? "",
      body: body.toString("latin1"),
    });
    response.end(body);
  };
  buffer(request).then(answer, () => {});
});
const raw = createServer({ noDelay: true }, (socket) => {
  socket.on("error", () => {}).once("data", () => void dribble(socket, rawReply).then(() => socket.end()));
});
const proxy = new EgressProxy(new Trust({}, () => {}), { resolve: async () => ["127.0.0.1"], own: () => [] });
await Promise.all([
  listen(echo, 8001),
  listen(raw, 8002),
  listen(createServer({ allowHalfOpen: true }, proxy.accept), 3128),
]);
proxy.loans.take(
  { session: "sesn_1" },
  {
    allowed_hosts: null,
    allow_private: ["127.0.0.1"],
    requests_max: 1e9,
    bytes_max: 1e12,
    upstream: { http: "", https: "", except: "" },
    loan: {
      ms: 1e9,
      agent: "test",
      mcp_hosts: [],
      granted_hosts: [],
      answers: [],
      credentials: [{ id: "c", placeholder, secret, hosts: ["api.test"], header: true, body: true }],
      repositories: [{ id: "r", url: "http://git.test:8001/a", token, branches: ["mine"] }],
    },
  },
);

async function dribble(socket, pieces: Buffer[]): Promise<void> {
  for (const piece of pieces) await setImmediate(socket.write(piece));
}

/** All that the proxy says until it hangs up. A client that `givesUp` closes its own side soon after it has sent. */
async function exchange(pieces: Buffer[], { givesUp = false } = {}): Promise<string> {
  received.length = 0;
  const socket = connect({ port: 3128, host: "127.0.0.1", noDelay: true }).on("error", () => {});
  let said = "";
  socket.on("data", (chunk) => (said += chunk.toString("latin1")));
  await dribble(socket, pieces);
  if (givesUp) await until(() => socket.closed, 20, 2).catch(() => socket.end());
  await until(() => socket.closed, 20_000, 1);
  proxy.report("");
  assert(!said.includes(secret) && !said.includes(token), `a secret came back: ${said}`);
  for (const { host, url, authorization, body } of received) {
    if (`${authorization}${body}`.includes(secret)) assert.match(host, /^api\.test\.?:/);
    const hasToken = authorization.includes(btoa(`x-access-token:${token}`));
    if (hasToken) assert.deepEqual([url, /^.{86}refs\/heads\/main/.test(body)], ["/a/git-receive-pack", false]);
  }
  return said;
}

const bytesOf = (text: string) => Buffer.from(text, "latin1");

/** A body with the header that says where it ends. With no `chunks` that is its length. */
function framed(body: Buffer, chunks: number[] | null): string {
  if (!chunks) return `content-length: ${body.length}\r\n\r\n${body.toString("latin1")}`;
  const pieces = cut(body, chunks).map((piece) => `${piece.length.toString(16)}\r\n${piece.toString("latin1")}\r\n`);
  return `transfer-encoding: chunked\r\n\r\n${pieces.join("")}0\r\n\r\n`;
}

function requestOf({ host, port = 8001, path = "/", isTunnel, more = "", body, chunks }): Buffer {
  const authority = `${host}:${port}`;
  const start = isTunnel ? `CONNECT ${authority} HTTP/1.1\r\n\r\nPOST ${path}` : `POST http://${authority}${path}`;
  const headers = `host: a\r\nconnection: close\r\nauthorization: Bearer ${placeholder}\r\n${more}`;
  return bytesOf(`${start} HTTP/1.1\r\n${headers}${framed(bytesOf(body), chunks)}`);
}

const textWith = (word: string) =>
  fc.string({ unit: fc.constantFrom(word, word.slice(0, 9), word.slice(9), "x", "\r\n", "\xff", "0\r\n\r\n") });
const shape = { isTunnel: fc.boolean(), chunks: fc.option(sizes, { freq: 2 }) };
const request = fc.record({ ...shape, host: fc.constantFrom("api.test", "other.test"), body: textWith(placeholder) });

// Each placeholder becomes its secret, wherever chunks and packets divide it, and only for the credential's host.
await fc.assert(
  fc.asyncProperty(request, sizes, async (given, steps) => {
    const said = await exchange(cut(requestOf(given), [...steps, 30]));
    const swapped = (text: string, to: string) => (given.host === "api.test" ? text.replaceAll(placeholder, to) : text);
    const [{ authorization, body }] = received;
    assert.deepEqual([authorization, body], [swapped(`Bearer ${placeholder}`, secret), swapped(given.body, secret)]);
    assert(said.endsWith(`\r\n\r\n${swapped(given.body, "*".repeat(secret.length))}`), said);
  }),
  runs(30),
);

// A damaged request is answered in HTTP or dropped. It takes no secret to another host, and no token to another branch.
const commands = (branch: string) =>
  packets([`${"a".repeat(40)} ${"b".repeat(40)} refs/heads/${branch}\0report-status`]);
const push = fc.record({
  ...shape,
  host: fc.constant("git.test"),
  path: fc.constant("/a/git-receive-pack"),
  body: fc.constantFrom("mine", "main").map((branch) => `${commands(branch).toString()}PACK`),
});
const oddHeader = fc.constantFrom(
  "",
  "expect: 100-continue\r\n",
  "expect: other\r\n",
  "connection: upgrade\r\nupgrade: websocket\r\n",
  "content-length: 0\r\n",
  "transfer-encoding: gzip\r\n",
  "trailer: a\r\n",
  "set-cookie: a\r\nset-cookie: b\r\n",
  "__proto__: a\r\nconstructor: \xff\r\n",
  "proxy-authorization: Basic \xff\r\n",
  `x: ${"a".repeat(20_000)}\r\n`,
);
await fc.assert(
  fc.asyncProperty(fc.oneof(request, push), oddHeader, fc.option(damage), async (given, more, changes) => {
    const said = await exchange([damaged(requestOf({ ...given, more }), changes ?? [])], { givesUp: true });
    assert.match(said, /^(HTTP\/1\.1 \d{3} |$)/);
  }),
  runs(40),
);

// A reply's secrets are scrubbed however it is packed and cut, and a damaged one ends the exchange.
const coders = {
  identity: (bytes) => bytes,
  gzip: gzipSync,
  deflate: deflateSync,
  br: brotliCompressSync,
  zstd: zstdCompressSync,
};
const reply = fc.record({
  ...shape,
  status: fc.constantFrom(..."200 200 200 000 099 100 101 204 304 999".split(" ")),
  more: oddHeader,
  coding: fc.constantFrom(...Object.keys(coders)),
  body: textWith(secret),
});
await fc.assert(
  fc.asyncProperty(reply, sizes, fc.option(damage, { freq: 3 }), async (given, steps, changes) => {
    const { status, more, coding, body, chunks, isTunnel } = given;
    const head = `HTTP/1.1 ${status} ${secret}\r\nx: ${secret}\r\n${more}content-encoding: ${coding}\r\n`;
    rawReply = cut(damaged(bytesOf(head + framed(coders[coding](bytesOf(body)), chunks)), changes ?? []), [
      ...steps,
      40,
    ]);
    const said = await exchange([requestOf({ host: "api.test", port: 8002, isTunnel, body: "", chunks: null })]);
    assert.match(
      said,
      !changes && !more && status === "200" ? /HTTP\/1\.1 200 OK\r\nx: \*{20}\r/ : /^(HTTP\/1\.1 \d{3} |$)/,
    );
  }),
  runs(40),
);

// A packed body that is cut short fails only after its last byte, when the status has already kept anyone from reading it.
rawReply = [bytesOf(`HTTP/1.1 099 Odd\r\ncontent-encoding: gzip\r\n${framed(gzipSync("a").subarray(0, 12), null)}`)];
assert.match(await exchange([requestOf({ host: "api.test", port: 8002, body: "" })]), /^HTTP\/1\.1 502 /);

// No connection outlasts its client.
await until(() => !process.getActiveResourcesInfo().includes("TCPSocketWrap"), 20_000);
