import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { onLoopback, tlsServer, tunnelProxy } from "../support/network.ts";
import { Rig, resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

/** Every address here is one of our own servers on loopback. A sandbox keeps 127.0.0.1 for itself, so they use others. */
const reached = [];
const rest = Promise.withResolvers();
const site = (request, response) => {
  reached.push(`${request.socket.localAddress} ${request.url}`);
  if (request.url === "/away") response.writeHead(302, { location: closedUrl }).end();
  else if (request.url === "/slow")
    response.write("first", () => void rest.promise.then(() => response.end(Buffer.alloc(3_000_000))));
  else if (request.url === "/pieces") response.write("one", () => response.end("two"));
  else if (request.url === "/large") response.end(Buffer.alloc(3_000_000));
  else void text(request).then((body) => response.end(`${request.method} ${request.headers.host} ${body}`.trim()));
};
const [open, closed] = [
  await onLoopback(createServer(site), "127.0.0.2"),
  await onLoopback(createServer(site), "127.0.0.3"),
];
const secure = await tlsServer(site, ["secure.test"], "127.0.0.2");
afterAll(() => [open, closed, secure].forEach((server) => server[Symbol.dispose]()));
const [openHost, closedUrl] = [`127.0.0.2:${open.port}`, `http://127.0.0.3:${closed.port}/`];

const egress = { allow_private: ["127.0.0.2"], requests_per_call: 5, bytes_per_call: 1_000_000 };
const rig = sharedRig({ config: { egress } });
const curl = (args) => bash(`curl -sS ${args}`);

async function sessionIn(networking, calls, on = rig) {
  const { id } = await on.client.beta.environments.create({ name: "e", config: { type: "cloud", networking } });
  return on.session(steps(...calls), { session: { environment_id: id } });
}
const resultsIn = async (...args) => resultsOf(await (await sessionIn(...args)).turn());

test("real clients get through by HTTP and HTTPS, and each request is in the log", async () => {
  const certificate = { name: "write", input: { file_path: "ca.pem", content: readFileSync(secure.cert, "utf8") } };
  const calls = [
    certificate,
    curl(`-d body -H 'host: other.test' http://${openHost}/`),
    curl(`--cacert ca.pem https://127.0.0.2:${secure.port}/`),
    bash("kill -9 -1"),
    curl(openHost),
  ];
  const session = await sessionIn({ type: "unrestricted" }, calls);
  const results = resultsOf(await session.turn());
  expect([results[1], results[2], results[4]]).toEqual([
    `POST ${openHost} body`,
    `GET 127.0.0.2:${secure.port}`,
    `GET ${openHost}`,
  ]);
  // A tunnel's last bytes can pass just after its call has ended, and it is then listed again.
  const records = (await session.facts("tool.finished")).flatMap((fact) => fact.egress ?? []);
  expect(
    records.filter(({ method }, index) => records.findIndex((other) => other.method === method) === index),
  ).toMatchObject([
    { method: "POST", host: "127.0.0.2", port: open.port, bytes: 4 + results[1].length },
    { method: "CONNECT", port: secure.port },
    { method: "GET" },
  ]);
  await session.expectUsable();
});

test("a private address is refused, also after a redirect and when it is the model's own, and there is no way round", async () => {
  const results = await resultsIn(undefined, [
    curl(closedUrl),
    curl(`-p ${closedUrl}`),
    curl(`-L ${openHost}/away`),
    curl(`--noproxy '' ${rig.model.url}/v1/messages`),
    curl(`--noproxy '*' ${openHost}/direct`),
  ]);
  expect(results).toEqual([
    ...Array(4).fill(expect.stringContaining("is a private address")),
    expect.stringContaining("connect"),
  ]);
  expect(reached.filter((line) => /^127\.0\.0\.3|direct/.test(line))).toEqual([]);
});

test("a limited environment reaches only its hosts, and with none has no proxy", async () => {
  expect(await resultsIn({ type: "limited", allowed_hosts: ["127.0.0.2"] }, [curl(openHost), curl(closedUrl)])).toEqual(
    [`GET ${openHost}`, expect.stringContaining("not among this environment's allowed hosts")],
  );
  expect(await resultsIn({ type: "limited" }, [bash("echo ${http_proxy-none} /run/drover/*.sock")])).toEqual([
    "none /run/drover/*.sock\n",
  ]);
  await expect(sessionIn({ type: "limited", allowed_hosts: ["https://example.com/"] }, [])).rejects.toThrow(
    /allowed_hosts\[0\]/,
  );
});

test("the caps on requests and bytes end a call's traffic, and not the next call's", async () => {
  const session = await sessionIn(undefined, [
    bash(`for n in {1..9}; do curl -so /dev/null -w '%{http_code} ' ${openHost}; done`),
    curl(`-o f ${openHost}/large`),
    curl(`-p -o f ${openHost}/large`),
    curl(openHost),
  ]);
  expect(resultsOf(await session.turn())).toEqual([
    expect.stringMatching(/^(200 ){5}(403 ){4}\n.*made its 5 requests/),
    ...Array(2).fill(expect.stringContaining("moved its 1000000 bytes")),
    `GET ${openHost}`,
  ]);
  expect((await session.facts("tool.finished"))[0].egress).toHaveLength(6);
});

test("a server in the sandbox is reached directly, and nonsense sent to the proxy harms nothing", async () => {
  const local =
    "socat TCP-LISTEN:8000,reuseaddr SYSTEM:'read line; echo HTTP/1.0 200 OK; echo; echo mine' & curl -s --retry 9 --retry-connrefused localhost:8000";
  const nonsense = String.raw`for text in 'junk' 'CONNECT [:1 HTTP/1.1' 'GET /x HTTP/1.0'; do printf "$text\r\n\r\n" | socat -t 5 - TCP:127.0.0.1:3128 | head -1; done`;
  const hand = rig.server.handPid;
  expect(await resultsIn(undefined, [bash(local), bash(nonsense), curl(openHost)])).toEqual([
    expect.stringContaining("mine\n"),
    expect.stringMatching(/^(HTTP\/1.1 [45]\d\d.*\r\n){3}$/),
    `GET ${openHost}`,
  ]);
  expect(rig.server.handPid).toBe(hand);
});

test("the operator can open a private host to one environment alone", async () => {
  await using own = await new Rig().start();
  const [favoured, other] = [
    await sessionIn(undefined, [curl(openHost)], own),
    await sessionIn(undefined, [curl(openHost)], own),
  ];
  own.server.setup.config = {
    egress: {
      allow_private: [
        { host: "127.0.0.0/30", environment: (await favoured.retrieve()).environment_id },
        { host: "127.0.0.2", tenant: "another" },
      ],
    },
  };
  await own.server.restart();
  expect([resultsOf(await favoured.turn()), resultsOf(await other.turn())]).toEqual([
    [`GET ${openHost}`],
    [expect.stringContaining("private")],
  ]);
});

test("requests go on through a company's proxy, whose password the sandbox never sees", async () => {
  using inner = await onLoopback(createServer(site));
  using tunnels = await tunnelProxy(inner.port);
  using plain = await onLoopback(
    createServer((request, response) =>
      response.end(`${request.url} ${request.headers["proxy-authorization"] === `Basic ${btoa("user:canary")}`}`),
    ),
  );
  const env = {
    HTTPS_PROXY: tunnels.url,
    HTTP_PROXY: `http://user:canary@127.0.0.1:${plain.port}`,
    NO_PROXY: "127.0.0.1",
  };
  await using company = await new Rig().start({ env, config: { egress } });
  const results = await resultsIn(
    undefined,
    [curl("-p 127.0.0.2:81"), curl("127.0.0.2:81/page"), bash("env")],
    company,
  );
  expect([results[0], results[1], tunnels.asked]).toEqual([
    "GET 127.0.0.2:81",
    "http://127.0.0.2:81/page true",
    ["127.0.0.2:81"],
  ]);
  expect(results[2]).not.toContain("canary");
});

test("a transfer that outlives its call goes on being recorded, and an old client gets no chunks", async () => {
  const letGo = () => {
    rest.resolve();
    return { calls: [bash("until [ -e over ]; do sleep 0.02; done")] };
  };
  const session = await sessionIn(undefined, [
    bash(`(curl -sN ${openHost}/slow > got; touch over) & until [ -s got ]; do sleep 0.02; done`),
    letGo,
    bash(
      String.raw`printf 'GET http://${openHost}/pieces HTTP/1.0\r\n\r\n' | socat -t 5 - TCP:127.0.0.1:3128,shut-none | tail -1`,
    ),
  ]);
  expect(resultsOf(await session.turn()).slice(1)).toEqual([
    expect.stringContaining("moved its 1000000 bytes"),
    "onetwo",
  ]);
  const [first, second] = (await session.facts("tool.finished")).map((fact) => fact.egress[0]);
  expect([first.bytes, second.bytes > 1_000_000]).toEqual([5, true]);
});
