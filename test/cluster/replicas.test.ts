import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import Anthropic from "@anthropic-ai/sdk";
import { EventSourceParserStream } from "eventsource-parser/stream";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Node, Nodes } from "../../scripts/cluster/nodes.ts";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { Holder } from "../identity/support.ts";
import { connected as mcpClient } from "../mcp-server/support.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { ofType, providerKey, Rig, TestSession, textOf, typesOf, userMessage } from "../support/rig.ts";
import { ScriptedModel, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";

/** Two servers with the API. Only `a` runs turns, so all that is seen through `b` has crossed between nodes. */

const password = "canary-database-password";
const newKey = () => randomBytes(32).toString("base64");
const nextKey = newKey();
const model = new ScriptedModel();
let postgres: Postgres;
let nodes: Nodes;
let a: Rig;
let b: Rig;

function through({ url }: Node): Rig {
  const rig = Object.assign(new Rig(), { model, client: new Anthropic({ baseURL: url, apiKey, maxRetries: 0 }) });
  rig.server.url = url;
  return rig;
}

beforeAll(async () => {
  [postgres] = await Promise.all([startPostgres(), model.start()]);
  const env = {
    DROVER_DATABASE_URL: postgres.url.replace("@", `:${password}@`),
    DROVER_BLOB_URL: pathToFileURL(scratchFolder()).href,
    DROVER_API_KEY: apiKey,
    ANTHROPIC_API_KEY: providerKey,
    ANTHROPIC_BASE_URL: model.url,
  };
  nodes = new Nodes({ folder: join(scratchFolder(), "nodes"), env });
  // They start together, and before their database.
  await postgres.stop();
  const starting = Promise.all([
    nodes.addServer([], { env: { DROVER_NEXT_MASTER_KEY: nextKey } }),
    nodes.addServer(["--role", "api"]),
  ]);
  await until(() => nodes.servers.filter(({ output }) => output.includes("for the database")).length === 2);
  await postgres.start();
  [a, b] = (await starting).map(through) as [Rig, Rig];
});

afterAll(async () => {
  await nodes[Symbol.asyncDispose]();
  await postgres.stop();
  model.stop();
  expect(model.refusals).toEqual([]);
  for (const { output } of nodes.servers) {
    expect(output).not.toMatch(/^\s+at |Warning/m);
    expect(output).not.toContain(password);
  }
});

const noTools = { agent: { tools: [] } };
const via = (rig: Rig, { id, sandboxId, requests }: TestSession) =>
  new TestSession(rig, { id, drover: { sandboxes: [{ id: sandboxId }] } }, requests);
const idsOf = (events: Json[]) => events.map(({ id }) => id);
const isIdle = ({ type }: Json) => type === "session.status_idle";
const both = <T>(length: number, work: (rig: Rig, index: number) => Promise<T>) =>
  Promise.all(Array.from({ length }, (_, index) => work(index % 2 ? b : a, index)));

/** Gathers a stream's events until `leave`. */
async function watch(rig: Rig, { id }: TestSession, { query = "", headers = {} } = {}) {
  const leaving = new AbortController();
  const init = { headers: { "x-api-key": apiKey, ...headers }, signal: leaving.signal };
  const response = await fetch(`${rig.server.url}/v1/sessions/${id}/events/stream${query}`, init);
  expect(response.status).toBe(200);
  const events: Json[] = [];
  const frames = response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  const ended = (async () => {
    for await (const { data } of frames ?? []) events.push(JSON.parse(data));
  })().catch(() => {});
  return { events, ended, [Symbol.dispose]: () => leaving.abort() };
}

async function connected() {
  const client = new pg.Client(postgres.url);
  await client.connect();
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.end() });
}

describe("a stream on another node than the session's", () => {
  test("has previews that add up to the reply, also after an entry too large for news", async () => {
    const parts = Array.from({ length: 300 }, (_, n) => `part ${n}, `);
    const session = via(b, await a.session(steps({ text: parts }), noTools));
    const events = await session.exchange([userMessage("long ".repeat(5000))], { event_deltas: ["agent.message"] });
    const previews = ofType(events, "event_delta").map(({ delta }) => delta.content.text);
    expect([previews.join(""), textOf(ofType(events, "agent.message")[0])]).toEqual([parts.join(""), parts.join("")]);
    expect(idsOf(events.filter(({ id }) => id))).toEqual(idsOf(await session.history()));
  });

  test("has no preview after one that was lost", async () => {
    const session = via(b, await a.session(steps({ text: ["one. ", "two. ".repeat(2000), "three."] }), noTools));
    const events = await session.exchange([userMessage("go")], { event_deltas: ["agent.message"] });
    expect(ofType(events, "event_delta").map(({ delta }) => delta.content.text)).toEqual(["one. "]);
    expect(textOf(ofType(events, "agent.message")[0])).toMatch(/three\.$/);
  });

  test("sends a session's text to no node but those that follow it", async () => {
    await using bystander = await connected();
    const heard: string[] = [];
    await bystander.on("notification", ({ payload = "" }) => heard.push(payload)).query("listen drover");
    const session = via(b, await a.session(steps({ text: "canary-preview" }), noTools));
    await session.exchange([userMessage("go")], { event_deltas: ["agent.message"] });
    await until(() => heard.some((payload) => payload.includes('"left"') && payload.includes(session.id)));
    expect(heard.join()).not.toContain("canary-preview");
  });

  test("equals the log when it is cut at random points and taken up on the other node", async () => {
    const unknown = Array.from({ length: 50 }, (_, n) => ({ name: `no_such_tool_${n}`, input: {} }));
    const session = await a.session(
      steps(...unknown.map((call, n) => ({ text: `step ${n}`, calls: [call] }))),
      noTools,
    );
    const seen: Json[] = [];
    let sent: Promise<unknown> | undefined;
    let cuts = 0;
    for (; !seen.some(isIdle); cuts++) {
      using stream = await watch(cuts % 2 ? a : b, session, { headers: { "last-event-id": seen.at(-1)?.id ?? "1" } });
      sent ??= session.send(userMessage("go"));
      const wanted = 1 + Math.floor(Math.random() * 20);
      await until(() => stream.events.length >= wanted || stream.events.some(isIdle));
      seen.push(...stream.events.slice(0, wanted));
    }
    await sent;
    expect(seen).toEqual(await session.history());
    expect([seen.length > 200, cuts > 10]).toEqual([true, true]);
  });

  test("does not cancel by leaving, and an interrupt there closes the request to the model", async () => {
    const session = await a.session(steps({ text: "half", breakOff: "hang" }), noTools);
    let isClosed = false;
    {
      using stream = await watch(a, session, { query: "?event_deltas[]=agent.message" });
      await session.send(userMessage("go"));
      await until(() => typesOf(stream.events).includes("event_delta"));
      void session.requests[0]?.closed.then(() => (isClosed = true));
    }
    using again = await watch(b, session);
    expect([(await via(b, session).retrieve()).status, isClosed]).toEqual(["running", false]);
    await via(b, session).send({ type: "user.interrupt" });
    await until(() => isClosed && again.events.some(isIdle));
    expect(session.requests).toHaveLength(1);
  });

  test("hears of entries, and of a deletion, that no node has told of", async () => {
    const session = await a.session(steps({ text: "said" }), noTools);
    const said = await session.turn();
    // As if the node had died between its commit and its news.
    await using database = await connected();
    const own = `session_id = '${session.id}'`;
    await database.query(`create temporary table later as select * from entries where ${own} and seq > 1`);
    await database.query(
      `delete from entries where ${own} and seq > 1; update sessions set logged_seq = 1 where id = '${session.id}'`,
    );
    using stream = await watch(b, session);
    await database.query(
      `insert into entries select * from later; update sessions set logged_seq = (select max(seq) from later) where id = '${session.id}'`,
    );
    await until(() => stream.events.some(isIdle));
    await database.query(`delete from sessions where id = '${session.id}'; delete from entries where ${own}`);
    await stream.ended;
    expect(stream.events).toEqual([...said, expect.objectContaining({ type: "session.deleted" })]);
  });
});

describe("what is changed through one node holds on the other", () => {
  test("a key that is revoked or blocked loses its open stream", async () => {
    const operator = new Holder(a);
    const session = await a.session(steps(), noTools);
    const [revoked, blocked] = [await operator.issue({ preset: "admin" }), await operator.issue({ preset: "admin" })];
    using first = await watch(b, session, { headers: { "x-api-key": revoked.secret } });
    using second = await watch(b, session, { headers: { "x-api-key": blocked.secret } });
    await operator.post(`/drover/v1/keys/${revoked.id}/revoke`);
    const block = await operator.post("/drover/v1/blocks", { kind: "key", target: blocked.id });
    await Promise.all([first.ended, second.ended]);
    const tries = () => new Holder(b, blocked).tries("GET", "/v1/agents");
    expect(await tries()).toMatch(/^403 .*blocked/);
    await operator.ok("DELETE", `/drover/v1/blocks/${block.id}`);
    await until(async () => (await tries()) === "200");
  });

  test("a tenant's policy", async () => {
    await new Holder(a).post("/drover/v1/policy", { skill_findings: "block" });
    await until(async () => (await new Holder(b).get("/drover/v1/policy")).skill_findings === "block");
  });

  test("a memory is indexed by a node that runs background work", async () => {
    const operator = new Holder(b);
    const { id } = await operator.post("/v1/memory_stores", { name: "herd" });
    await operator.post(`/v1/memory_stores/${id}/memories`, { path: "/a.md", content: "The heifers graze uphill." });
    await until(async () => (await operator.get(`/drover/v1/memory_stores/${id}/search?query=heifers`)).data.length);
  });

  test("a model whose address is another node of the cluster is told so", async () => {
    const session = await a.session(steps(), noTools);
    await session.turn();
    const [name = "", mark] =
      Object.entries(session.requests[0]?.headers ?? {}).find(([name]) => /origin/.test(name)) ?? [];
    expect((await b.http("POST", "/v1/messages", {}, { [name]: String(mark) })).status).toBe(421);
  });
});

describe("requests that come to both nodes at once", () => {
  const distinct = (replies: Json[], of: (body: Json) => string) => {
    expect(replies.map(({ status }) => status)).toEqual(replies.map(() => 200));
    return new Set(replies.map(({ body }) => of(body))).size;
  };

  test("make one block, and one agent of a declared name", async () => {
    const blocks = await both(8, (rig) => rig.http("POST", "/drover/v1/blocks", { kind: "tool", target: "twin" }));
    expect(distinct(blocks, ({ id }) => id)).toBe(1);
    const resources = [{ type: "agent", name: "twin", model: "anthropic/any" }];
    const applied = await both(8, (rig) => rig.http("POST", "/drover/v1/apply", { resources }));
    expect(distinct(applied, ({ data }) => data[0].after.id)).toBe(1);
  });

  test("make one invocation of one message", async () => {
    const agent = await new Holder(a).agent(steps(), { tools: [], drover: { publish: true } });
    const message = { messageId: "twin", role: "ROLE_USER", parts: [{ text: "go" }] };
    const call = { jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } };
    const headers = { "content-type": "application/json", "a2a-version": "1.0" };
    const replies = await both(8, (rig) => rig.http("POST", `/a2a/${agent}`, call, headers));
    expect(distinct(replies, ({ result }) => result.task.id)).toBe(1);
  });
});

test("calls in one MCP sandbox take turns across nodes, and a notice to one withdraws a call on the other", async () => {
  await nodes.addHand();
  const clients = await Promise.all([a, b].map((rig) => mcpClient(new Holder(rig))));
  const { session_id } = await clients[0].call("create_sandbox");
  const echo = (n: number) => clients[n % 2].call("bash", { session_id, command: `sleep 0.1; echo ${n}` });
  expect((await both(4, (_, n) => echo(n))).map(({ text }) => text)).toEqual(["0\n", "1\n", "2\n", "3\n"]);

  const headers = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    "mcp-protocol-version": "2025-11-25",
    "mcp-session-id": "one-client",
  };
  const post = (rig: Rig, message: object) =>
    new Holder(rig).fetch("POST", "/mcp", { jsonrpc: "2.0", ...message }, headers);
  const params = { name: "bash", arguments: { session_id, command: "sleep 600" } };
  const calling = post(a, { id: 7, method: "tools/call", params }).then((response) => response.text());
  const states = async () =>
    (await new Holder(b).get(`/drover/v1/invocations?session_id=${session_id}`)).data.map(({ state }: Json) => state);
  await until(async () => (await states()).length === 5);
  await post(b, { method: "notifications/cancelled", params: { requestId: 7 } });
  await calling;
  await until(async () => (await states()).includes("canceled"));
});

test("an outage of the database gives 503 and is told once, and streams and turns outlast it", async () => {
  const reply = Promise.withResolvers<{ text: string }>();
  const session = await a.session(() => reply.promise, noTools);
  using stream = await watch(b, session);
  await session.send(userMessage("go"));
  await until(() => session.requests.length > 0);
  const before = nodes.servers.map(({ output }) => output.length);

  await postgres.stop("SIGQUIT");
  reply.resolve({ text: "Said in the dark." });
  for (const { status, headers, body } of await both(10, (rig) => rig.http("GET", "/v1/agents")))
    expect([status, headers.get("retry-after"), body.error.details.error_code]).toEqual([503, "1", "unavailable"]);
  await postgres.start();

  await until(() => stream.events.some(isIdle));
  expect(stream.events).toEqual(await via(b, session).history());
  expect(ofType(stream.events, "agent.message").map(textOf)).toEqual(["Said in the dark."]);
  await via(b, session).expectUsable();
  for (const [index, { output }] of nodes.servers.entries()) {
    const said = output.slice(before[index]).replace(/^The queue failed.*\n/m, "");
    const lines = said.trim().split("\n");
    expect(lines).toEqual([expect.stringContaining("out of reach"), expect.stringContaining("The database is back.")]);
  }
});

test("a node with another master key or other blobs is refused", async () => {
  const wrong = [
    [{ DROVER_MASTER_KEY: newKey() }, /sealed under the master key/],
    [{ DROVER_BLOB_URL: pathToFileURL(scratchFolder()).href }, /not where this database's other servers keep/],
  ] as const;
  for (const [env, message] of wrong) await expect(nodes.addServer([], { env })).rejects.toThrow(message);
});

test("the master key is not rotated while a node lacks the next", async () => {
  const rotate = () => new Holder(a).tries("POST", "/drover/v1/master_key/rotate");
  expect(await rotate()).toMatch(/^400 .*lacks the next master key/);
  const second = nodes.servers.find(({ url }) => url === b.server.url) as Node;
  await second.stop();
  await Object.assign(second, { env: { ...second.env, DROVER_NEXT_MASTER_KEY: nextKey } }).start();
  expect(await rotate()).toBe("200");
  const hook = { url: "https://hooks.example.test/drover" };
  const { id } = await new Holder(a).post("/drover/v1/webhook_endpoints", hook);
  await new Holder(b).post(`/drover/v1/webhook_endpoints/${id}/rotate_secret`, { overlap_seconds: 60 });
});
