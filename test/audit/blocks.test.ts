import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { Client } from "../../src/cli/client.ts";
import { onLoopback } from "../support/network.ts";
import { descendantsOf, until } from "../support/processes.ts";
import { asking, customTool, ofType, resultsOf, sharedRig, TestSession, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { drover, newTenant, ok, trail } from "./support.ts";

const rig = sharedRig({ config: { egress: { allow_private: ["127.0.0.2"] } } });

const block = (kind, target, more = {}, headers = {}) =>
  ok(rig, "POST", "/drover/v1/blocks", { kind, target, ...more }, headers);
const unblock = ({ id }) => ok(rig, "DELETE", `/drover/v1/blocks/${id}`);
const sleeps = (seconds) => descendantsOf(rig.server.handPid).some(({ command }) => command === `sleep ${seconds}`);
const hangsOnce = (_, earlier) => (earlier.length === 0 ? { text: "so", breakOff: "hang" } : { text: "done" });

test("blocking a session ends its command, background processes and forwards, and no fork gets round it", async () => {
  const background = "echo kept > f; setsid sleep 901 & socat TCP-LISTEN:8080,fork EXEC:cat &";
  const session = await rig.session(steps(bash(background), bash("sleep 902"), bash("cat f")));
  const bystander = await rig.session(steps(bash("sleep 903 &")));
  await bystander.turn();
  await session.send(userMessage("go"));
  await until(() => sleeps(902));
  const client = new Client(() => ({ url: rig.server.url, key: apiKey }));
  const forward = await until(() => client.upgrade(session.id, 8080).catch(() => undefined));
  const forwardEnded = once(forward.resume(), "end");

  expect(await drover(rig, "block", "session", session.id, "--note", "odd")).toMatchObject({ code: 0 });
  expect([sleeps(901), sleeps(902), sleeps(903)]).toEqual([false, false, true]);
  await forwardEnded;
  forward.destroy();
  const events = await session.settled();
  expect(ofType(events, "session.error")[0].error.message).toContain(`has blocked the session ${session.id}`);
  expect(session.requests).toHaveLength(2);

  await rig.server.restart();
  const refused = [
    await rig.http("POST", `/v1/sessions/${session.id}/events`, { events: [userMessage("more")] }),
    await session.drover("POST", "fork", { event_id: events[0].id }),
    await session.drover("GET", "ports/80"),
  ];
  expect(refused.map(({ status }) => status)).toEqual([403, 403, 403]);
  expect((await drover(rig, "blocks")).stdout).toMatch(new RegExp(`session +${session.id} +this .* odd\n`));

  expect(await drover(rig, "unblock", "session", session.id)).toMatchObject({ code: 0 });
  expect(resultsOf(await session.turn())[0]).toContain("kept");
  const told = await trail(rig, { session_id: session.id });
  expect(told.map(({ type }) => type).filter((type) => type.includes("block"))).toEqual([
    "block.added",
    "session.blocked",
    "block.removed",
  ]);
  expect(told.filter(({ detail }) => detail?.route?.includes("/ports/")).slice(-2)).toMatchObject([
    { type: "api.changed", actor: "key_admin" },
    { type: "api.refused", outcome: "403" },
  ]);
});

test("blocking an agent abandons a model request under way, and closes a call that waits for approval", async () => {
  const script = (request) =>
    request.messages.length > 1
      ? { text: "done" }
      : request.text.includes("hang")
        ? hangsOnce(request, [])
        : { calls: [bash("touch ran")] };
  const waiting = await rig.session(script, { agent: { tools: [asking("bash")] } });
  const create = { agent: (await waiting.retrieve()).agent.id, environment_id: "env_starter" };
  const thinking = new TestSession(rig, await ok(rig, "POST", "/v1/sessions", create), waiting.requests);
  await waiting.turn();
  await thinking.send(userMessage("hang"));
  const request = await until(() => thinking.requests[1]);

  const made = await block("agent", create.agent);
  await request.closed;
  await thinking.settled();
  await until(async () => (await waiting.facts("tool.finished"))[0]);
  expect(await waiting.facts("tool.started")).toEqual([]);
  expect((await rig.http("POST", "/v1/sessions", create)).status).toBe(403);
  await unblock(made);
  await waiting.settled();
  await waiting.expectUsable();
});

test("blocking a key stops the sessions that it started", async () => {
  const key = await ok(rig, "POST", "/drover/v1/keys", { name: "app", preset: "admin" });
  const headers = { "x-api-key": key.secret };
  const { id, requests } = rig.model.add(hangsOnce);
  const agent = { type: "agent_with_overrides", id: "agent_starter", model: `anthropic/${id}` };
  const create = { agent, environment_id: "env_starter", initial_events: [userMessage("go")] };
  const session = new TestSession(rig, await ok(rig, "POST", "/v1/sessions", create, headers), requests);
  const request = await until(() => requests[0]);
  const own = await rig.http("POST", "/drover/v1/blocks", { kind: "key", target: key.id }, headers);
  expect(own.body.error.message).toContain("the key of this request");

  const made = await block("key", key.id);
  await request.closed;
  const events = await session.settled();
  expect((await rig.http("GET", "/v1/sessions", undefined, headers)).status).toBe(403);
  expect((await session.drover("POST", "fork", { event_id: events[0].id })).status).toBe(403);
  await unblock(made);
  await session.expectUsable();
});

test("blocking a tool cuts its running calls, closes those that wait on a client, and denies new ones", async () => {
  const running = await rig.session(steps(bash("sleep 904"), bash("touch ran")));
  const waiting = await rig.session(steps({ name: "post_note", input: {} }), {
    agent: { tools: [customTool("post_note")] },
  });
  await waiting.turn();
  await running.send(userMessage("go"));
  await until(() => sleeps(904));

  const made = [await block("tool", "bash"), await block("tool", "post_*")];
  expect(resultsOf(await running.settled())).toEqual([
    expect.stringContaining("stopped, as an operator has blocked the tool bash"),
    "The call was not run: an operator has blocked the tool bash.",
  ]);
  expect([sleeps(904), running.file("ran")]).toEqual([false, undefined]);
  await until(async () => (await waiting.facts("tool.finished"))[0]);
  for (const each of made) await unblock(each);
  await waiting.settled();
  await waiting.expectUsable();
});

test("blocking a host cuts a background process's connection, and unblocking opens it again", async () => {
  const server = createServer((request, response) =>
    request.url === "/" ? response.end("open") : response.write("…"),
  );
  using site = await onLoopback(server, "127.0.0.2");
  const url = `http://127.0.0.2:${site.port}`;
  const [get, stop] = [bash(`curl -sS ${url}/`), { text: "done" }];
  const script = steps(bash(`curl -s ${url}/endless > /dev/null &`), stop, get, stop, get);
  const session = await rig.sessionIn({}, script, { config: { networking: { type: "unrestricted" } } });
  const [[, response]] = await Promise.all([once(server, "request"), session.turn()]);
  const closed = once(response, "close");

  const made = await block("host", "127.0.0.2");
  await closed;
  expect(resultsOf(await session.turn())[0]).toContain("blocked");
  await unblock(made);
  expect(resultsOf(await session.turn())[0]).toContain("open");
});

test("a block that a crash left half done is seen through", async () => {
  const session = await rig.session(steps(bash("sleep 905 &")));
  await session.turn();
  await rig.server.stop("SIGKILL");
  await rig.server.stored.query(
    "insert into blocks values ('default', 'blk_left', 'session', ?, null, 'key_admin', 1, null)",
    session.id,
  );
  expect(sleeps(905)).toBe(true);
  await rig.server.start();
  await until(async () => (await ok(rig, "GET", "/drover/v1/blocks")).data[0].enforced_at);
  expect(sleeps(905)).toBe(false);
  await unblock({ id: "blk_left" });
  await session.expectUsable();
});

test("a tenant's blocks hold for it alone, and only the operator's for all", async () => {
  const admin = await newTenant(rig, "acme");
  const session = await rig.session(steps());
  const start = async (headers) => {
    const agent = { type: "agent_with_overrides", id: "agent_starter", model: "anthropic/unused" };
    return (await rig.http("POST", "/v1/sessions", { agent, environment_id: "env_starter" }, headers)).status;
  };
  const statusOf = async (body) => (await rig.http("POST", "/drover/v1/blocks", body, admin)).status;
  expect([
    await statusOf({ kind: "session", target: session.id }),
    await statusOf({ kind: "tool", target: "bash", all_tenants: true }),
    await statusOf({ kind: "host", target: "https://a.test/" }),
    await statusOf({ kind: "host", target: "192.000.002.001" }),
    await statusOf({ kind: "user", target: "ann" }),
  ]).toEqual([404, 403, 400, 400, 400]);
  await ok(rig, "DELETE", `/drover/v1/blocks/${(await block("host", "*.A.test", {}, admin)).id}`, undefined, admin);

  const own = await block("agent", "agent_starter", {}, admin);
  expect((await block("agent", "agent_starter", {}, admin)).id).toBe(own.id);
  expect([await start(admin), await start({})]).toEqual([403, 200]);
  await ok(rig, "DELETE", `/drover/v1/blocks/${own.id}`, undefined, admin);

  const everywhere = await block("agent", "agent_starter", { all_tenants: true });
  expect([await start(admin), await start({})]).toEqual([403, 403]);
  expect((await ok(rig, "GET", "/drover/v1/blocks", undefined, admin)).data).toEqual([]);
  expect((await rig.http("DELETE", `/drover/v1/blocks/${everywhere.id}`, undefined, admin)).status).toBe(404);
  await unblock(everywhere);
  expect(await start(admin)).toBe(200);
});
