import { createServer } from "node:http";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { Refused } from "../../src/net/guard.ts";
import { createGuarded, type Sender, Unreached } from "../../src/net/guarded.ts";
import type { Hop } from "../../src/net/hop.ts";
import { onLoopback } from "../support/network.ts";
import { Rig, resultsOf } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { site } from "../support/site.ts";

/** Names are looked up only in a table, and every address in it is that of one of these two servers. */

const open = await site((response, { url }) => {
  const { pathname, search } = new URL(url, "http://open.test");
  if (pathname === "/endless") return response.write("a");
  if (pathname === "/loop") return response.writeHead(302, { location: "/loop" }).end();
  if (pathname === "/drop") return response.destroy();
  return search
    ? response.writeHead(Number(pathname.slice(1)), { location: search.slice(1) }).end()
    : response.end("open");
}, "127.0.0.2");

// On the same port, so that a name which changed its address would lead here.
let deniedConnections = 0;
const denied = createServer((_, response) => response.end("denied")).on("connection", () => deniedConnections++);
await new Promise<void>((resolve) => denied.listen(open.port, "127.0.0.3", resolve));
afterAll(() => {
  open[Symbol.dispose]();
  denied.close();
});

const at = (host: string, path = "/") => `http://${host}:${open.port}${path}`;
const names = { "open.test": ["127.0.0.2"], "other.test": ["127.0.0.2"], "denied.test": ["127.0.0.3"] };

function client({ sender = {} as Partial<Sender>, upstream = {}, resolve = async (host: string) => names[host] } = {}) {
  const blocked = new Set<string>();
  let changed = () => {};
  const guarded = createGuarded({
    allowPrivate: [{ host: "127.0.0.2", tenant: "ours" }],
    upstream: { http: "", https: "", except: "", ...upstream },
    network: {
      resolve: async (host) => (await resolve(host)) ?? Promise.reject(new Error("ENOTFOUND")),
      own: () => [],
    },
    blocks: {
      against: ({ host }) => (blocked.has(host) ? "it is blocked" : undefined),
      watch(listener) {
        changed = listener;
        return { [Symbol.dispose]() {} };
      },
    },
  });
  onTestFinished(() => guarded.close());
  const block = (host: string) => blocked.add(host) && changed();
  return Object.assign(guarded.fetchFor({ tenant: "ours", ...sender }), { block });
}

test.each(["denied.test", "127.0.0.3", "[::ffff:127.0.0.3]", "[::ffff:7f00:3]", "2130706435", "0x7f.3"])(
  "%s is never dialled, whether asked for or redirected to",
  async (host) => {
    const fetch = client();
    await expect(fetch(at(host))).rejects.toThrow(Refused);
    await expect(fetch(at("open.test", `/302?${at(host)}`))).rejects.toThrow(/private address/);
    expect(deniedConnections).toBe(0);
  },
);

test("a name whose answer changes is dialled at the address that was checked", async () => {
  const answers = [["127.0.0.2"], ["127.0.0.3"], ["127.0.0.2", "127.0.0.3"]];
  const fetch = client({ resolve: async () => answers.shift() });
  expect(await (await fetch(at("shifting.test"))).text()).toBe("open");
  await expect(fetch(at("shifting.test"))).rejects.toThrow(Refused);
  await expect(fetch(at("shifting.test"))).rejects.toThrow(Refused);
  expect(deniedConnections).toBe(0);
});

test("a private host that is open to one tenant is closed to another", async () => {
  await expect(client({ sender: { tenant: "theirs" } })(at("open.test"))).rejects.toThrow(Refused);
});

test("behind a proxy, an unlisted host is refused, a listed one goes by it, and NO_PROXY gets the direct check", async () => {
  using proxy = await site((response) => response.end("by proxy"));
  const permit = ({ hostname }: URL) => {
    if (hostname === "unlisted.test") throw new Refused("it is not listed");
  };
  const fetch = client({ sender: { permit }, upstream: { http: proxy.url, except: "open.test,denied.test" } });

  await expect(fetch("http://unlisted.test/")).rejects.toThrow("it is not listed");
  expect(await (await fetch("http://listed.test/page")).text()).toBe("by proxy");
  expect(await (await fetch(at("open.test"))).text()).toBe("open");
  await expect(fetch(at("denied.test"))).rejects.toThrow(/private address/);
  await expect(fetch(at("127.0.0.3"))).rejects.toThrow(/private address/);
  expect([proxy.visits.map(({ url }) => url), deniedConnections]).toEqual([["http://listed.test/page"], 0]);
});

test("an https address goes through the proxy's tunnel, and a refusal there is known not to have been sent", async () => {
  const asked: unknown[] = [];
  using proxy = await onLoopback(
    createServer().on("connect", ({ url }, socket) => asked.push(url) && socket.end("HTTP/1.1 403 Forbidden\r\n\r\n")),
  );
  const fetch = client({ upstream: { https: `127.0.0.1:${proxy.port}` } });
  await expect(fetch("https://listed.test/")).rejects.toThrow(Unreached);
  expect(asked).toEqual(["listed.test:443"]);
});

test("credentials and bodies do not follow a redirect to another origin", async () => {
  const fetch = client({ sender: { session: "sesn_1" } });
  const headers = { authorization: "Bearer a", "x-key": "b", "drover-agent": "forged" };
  await fetch(at("open.test", "/307?/same"), { method: "POST", body: "text", headers });
  expect(open.visits.at(-1)).toMatchObject({ url: "/same", body: "text", headers: { authorization: "Bearer a" } });

  await fetch(at("open.test", `/303?${at("other.test")}`), { method: "POST", body: "text", headers });
  expect(open.visits.at(-1)).toMatchObject({
    method: "GET",
    body: "",
    headers: { "drover-agent": 'session="sesn_1"' },
  });
  expect(JSON.stringify(open.visits.at(-1))).not.toMatch(/authorization|x-key/);
  await expect(fetch(at("open.test", `/307?${at("other.test")}`), { method: "POST", body: "text" })).rejects.toThrow(
    Refused,
  );
});

test.each([
  ["/loop", "more than 10 redirects"],
  ["/302?data:,text", "only http and https"],
  ["/302?http://[", "no valid address"],
  ["/302?http://me:pw@open.test/", "user name or password"],
])("the redirect %s is refused", async (path, reason) => {
  await expect(client()(at("open.test", path))).rejects.toThrow(reason);
});

test("each request is witnessed, with how far it got", async () => {
  const hops: Hop[] = [];
  const fetch = client({ sender: { witness: (hop) => hops.push(hop) } });
  await (await fetch(at("open.test", "/302?/"))).text();
  await expect(fetch(at("unknown.test"))).rejects.toThrow(Unreached);
  await expect(fetch(at("open.test", "/drop"))).rejects.toThrow("fetch failed");
  expect(hops).toMatchObject([
    { stage: "sent", bytes: 0 },
    { stage: "sent", bytes: 4 },
    { stage: "checking", failure: "ENOTFOUND" },
    { stage: "sent", failure: expect.any(String) },
  ]);
});

test("a block ends a reply that is under way, and refuses the next request", async () => {
  const fetch = client();
  const reading = (await fetch(at("open.test", "/endless"))).text();
  fetch.block("open.test");
  await expect(reading).rejects.toThrow("it is blocked");
  await expect(fetch(at("open.test"))).rejects.toThrow("it is blocked");
});

test("the model's own endpoint, which the operator chose, is refused to every tool", async () => {
  await using rig = await new Rig().start();
  const url = `${rig.model.url}/v1/messages`;
  const api = {
    name: "api",
    description: "",
    input_schema: { type: "object" },
    url,
    permission_policy: { type: "always_allow" },
  };
  const agent = {
    tools: [{ type: "agent_toolset_20260401" }, { type: "mcp_toolset", mcp_server_name: "it" }],
    mcp_servers: [{ type: "url", name: "it", url }],
    drover: { http_tools: [api] },
  };
  const session = await rig.session(steps({ name: "web_fetch", input: { url } }, { name: "api" }), { agent });
  const events = await session.turn();
  expect(resultsOf(events)).toEqual([
    expect.stringMatching(/^url_not_allowed.*private/),
    expect.stringMatching(/not run.*private/),
  ]);
  expect(events.find(({ type }) => type === "session.error").error.message).toContain("private address");
  await session.expectUsable();
});

test("no number of final dots leads past a block", async () => {
  // As any resolver does, it takes one final dot.
  const fetch = client({ resolve: async (host) => names[host.replace(/\.$/, "")] });
  expect(await (await fetch(at("open.test."))).text()).toBe("open");
  fetch.block("open.test");
  for (const dots of ["", ".", "..", "..."]) await expect(fetch(at(`open.test${dots}`))).rejects.toThrow(Refused);
});
