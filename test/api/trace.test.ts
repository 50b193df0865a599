import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Tracer } from "../../src/session/trace/tracer.ts";
import { confirm, ruled, usesOf } from "../gateway/support.ts";
import { onLoopback } from "../support/network.ts";
import { until } from "../support/processes.ts";
import { asking, customTool, ofType, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { coordinator, member, start, threadsOf, wait } from "../threads/support.ts";

const rig = sharedRig({ config: { egress: { allow_private: ["127.0.0.2"] } } });

const page = async (session, query = "") => (await session.drover("GET", `trace?${query}`)).body;
const brief = (span) => [span.type, span.name ?? span.cause, span.outcome].filter(Boolean).join(" ");
const get = (session, path, query = {}) =>
  fetch(`${rig.server.url}/drover/v1/sessions/${session.id}/${path}?${new URLSearchParams(query)}`, {
    headers: { "x-api-key": apiKey },
  });

/** The whole trace, which must be the same when it is cut into the smallest pages. */
async function traceOf(session) {
  const whole = await page(session);
  let small = await page(session, "limit=1");
  const pieces = [...small.data];
  while (small.next_page) pieces.push(...(small = await page(session, `limit=1&page=${small.next_page}`)).data);
  expect([pieces, small.open]).toEqual([whole.data, whole.open]);
  const ids = [...whole.data, ...whole.open].map(({ id }) => id);
  expect(new Set(ids).size).toBe(ids.length);
  return whole;
}

describe("a trace", () => {
  test("keeps the spans of threads apart, through a crash, an interrupt and a fork", async () => {
    const slow = await member(rig, "slow", (_, earlier) => ({
      text: "…",
      ...(earlier.length < 4 && { breakOff: "hang" }),
    }));
    const session = await coordinator(rig, steps({ calls: [start("slow"), start("slow"), wait] }), [slow]);
    await session.send(userMessage("go"));
    await until(() => slow.requests.length === 2);
    await rig.server.restart("SIGKILL");
    await until(() => slow.requests.length === 4);
    const [lead, ...workers] = (await threadsOf(session)).map(({ id }) => id);
    const { data, open } = await traceOf(session);
    expect(open.map((span) => [span.thread_id, brief(span)]).sort()).toEqual(
      [[lead, "wait threads"], ...workers.map((id) => [id, "model"])].sort(),
    );
    const outages = data.filter(({ cause }) => cause === "outage");
    expect(outages.map(({ thread_id }) => thread_id).sort()).toEqual(workers.toSorted());
    expect(outages[1].started_at).toBe(outages[0].started_at);

    const { body: fork } = await session.drover("POST", "fork", { event_id: open.at(-1).event_id });
    expect((await rig.http("GET", `/drover/v1/sessions/${fork.id}/trace`)).body.open).toEqual([]);
    await session.exchange([{ type: "user.interrupt" }]);
    const after = await traceOf(session);
    expect(after.open).toEqual([]);
    for (const id of workers)
      expect(after.data.filter(({ thread_id }) => thread_id === id).map(brief)).toEqual(
        expect.arrayContaining(["wait outage", "model failed"]),
      );
    expect(after.data.filter(({ name }) => name === "wait_for_agents").map(brief)).toEqual([
      "tool wait_for_agents interrupted",
    ]);
  });

  test("has each request, retry and call, with what it used and reached", async () => {
    using site = await onLoopback(
      createServer((_, response) => response.end("ok")),
      "127.0.0.2",
    );
    const fetching = bash(`curl -s http://127.0.0.2:${site.port}/\n${"# long ".repeat(100)}`);
    const first = {
      text: "Looking.",
      calls: [fetching, { name: "nothing" }],
      usage: { input: 40, output: 7, cached: 30 },
    };
    const session = await rig.sessionIn(
      {},
      steps((_, earlier) => (earlier.length === 0 ? { error: { status: 529, message: "busy" } } : first)),
      { config: { networking: { type: "unrestricted" } } },
    );
    const events = await session.turn("Fetch it");
    const { data, open, next_page } = await traceOf(session);
    expect([open, next_page]).toEqual([[], null]);
    expect(data.map(brief).sort()).toEqual([
      "model complete",
      "model complete",
      "model failed",
      "moment message",
      "tool bash ok",
      "tool nothing denied",
      "wait retry",
    ]);
    const [message, failed, , replied] = data;
    expect(message).toMatchObject({ subject: "Fetch it", duration_ms: 0, by: { key_name: expect.any(String) } });
    expect(failed.error).toMatchObject({ kind: "overloaded" });
    const [start, end] = ["start", "end"].map((side) => ofType(events, `span.model_request_${side}`)[1]);
    expect(replied).toMatchObject({
      id: start.id,
      event_id: end.id,
      started_at: start.processed_at,
      ended_at: end.processed_at,
      subject: "Looking.",
      tokens: { ...end.model_usage, cache_read_input_tokens: 30 },
    });
    const call = data.find(({ name }) => name === "bash");
    expect(call).toMatchObject({
      event_id: events.find(({ tool_use_id }) => tool_use_id === call.call_id).id,
      rule: "always_allow",
      hosts: [{ host: "127.0.0.2", requests: 1, failed: 0 }],
      sandbox_id: session.sandboxId,
    });
    expect(call.subject).toMatch(new RegExp(`^curl [^\n]{${limits.traceSubjectCharsMax - 5}}…$`));
  });

  test("shows what is waited for, names who answered, and gives a poll only what is new", async () => {
    const session = await rig.session(steps({ calls: [bash("true"), bash("false")] }, { name: "lookup" }), {
      agent: { tools: [asking("bash"), customTool("lookup")] },
    });
    const [yes, no] = usesOf(await session.turn());
    const asked = await traceOf(session);
    expect(asked.open).toMatchObject([yes, no].map(({ id }) => ({ cause: "approval", call_id: id, ended_at: null })));
    expect(await page(session, `page=${asked.next_poll}`)).toMatchObject({ data: [], open: asked.open });

    const { body: key } = await rig.http("POST", "/drover/v1/keys", { name: "On call", preset: "approver" });
    const events = [confirm(yes.id), confirm(no.id, "deny")];
    await rig.http("POST", `/v1/sessions/${session.id}/events`, { events }, { "x-api-key": key.secret });
    const lookup = usesOf(await session.settled()).at(-1);
    await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id: lookup.id, is_error: true }]);
    const { data } = await page(session, `page=${asked.next_poll}`);
    expect([...asked.data, ...data]).toEqual((await traceOf(session)).data);
    const by = { key_id: key.id, key_name: "On call" };
    expect(data.filter(({ call_id }) => call_id === yes.id)).toMatchObject([{ by }, { outcome: "ok", by }]);
    expect(data.filter(({ call_id }) => call_id === no.id)).toMatchObject([{ by }, { outcome: "denied", by }]);
    expect(data.slice(-3).map(brief)).toEqual(["wait client", "tool lookup error", "model complete"]);
  });

  test("tells spacing and a pause from an outage", async () => {
    const tools = [ruled("bash", { limits: [{ per: "session", spacing_ms: 300_000 }] })];
    const session = await rig.session(steps({ calls: [bash("true"), bash("true")] }), { agent: { tools } });
    await session.drover("POST", "pause");
    await session.turn();
    expect((await traceOf(session)).open.map(brief)).toEqual(["wait pause"]);
    await session.drover("POST", "resume");
    await until(async () => (await session.retrieve()).status === "rescheduling");
    expect((await traceOf(session)).open.map(brief)).toEqual(["wait spacing"]);
    await session.exchange([{ type: "user.interrupt" }]);
    expect((await traceOf(session)).data.map(brief)).toEqual([
      "moment message",
      "wait pause",
      "model complete",
      "tool bash ok",
      "moment interrupt",
      "wait spacing",
      "tool bash interrupted",
    ]);
  });

  test("does not count as the model's the time that the server was down, or that passed before a fork", async () => {
    const session = await rig.session((_, earlier) =>
      earlier.length === 0 ? { breakOff: "hang" } : { text: "Back." },
    );
    await session.send(userMessage("go"));
    await until(() => session.requests.length === 1);
    const [request] = (await traceOf(session)).open;
    await rig.server.restart();
    await session.settled();
    const { data } = await traceOf(session);
    expect(data.map(brief)).toEqual(["moment message", "wait outage", "model failed", "model complete"]);
    expect(data[1].started_at).toBe(request.started_at);
    expect(data[2]).toMatchObject({ id: request.id, duration_ms: 0, error: { kind: "lost" } });

    const forked = await traceOf(await session.fork(request.event_id));
    expect(forked.data.map(brief)).toEqual(["moment message", "moment fork", "model failed"]);
    expect([forked.data[1].subject, forked.data[2].duration_ms, forked.open]).toEqual([session.id, 0, []]);
  });

  test("runs a harness's command through a held write and a crash, and ends a remote call at the crash", () => {
    const call = (id, runner) => ({ type: "tool_call", id, name: id, input: {}, runner, permission: "allow" });
    const facts = [
      { type: "harness.replied", parts: [call("command", "sandbox"), call("remote", "http")] },
      { type: "tool.started", call_id: "command" },
      { type: "tool.held", call_id: "command", reason: "It has read a web page." },
      { type: "user.tool_confirmation", tool_use_id: "entry2", result: "allow" },
      { type: "tool.released", call_id: "command" },
      { type: "tool.started", call_id: "remote" },
      { type: "thread.rescheduled" },
      { type: "tool.deferred", call_id: "remote", cause: "retry" },
      { type: "tool.finished", call_id: "command", result: { content: [], is_error: false } },
    ];
    const tracer = new Tracer();
    const spans = facts.flatMap((fact, at) => tracer.take({ id: `entry${at}`, seq: at + 1, at, actor: "key_a", fact }));
    expect(spans.map((span) => [brief(span), Date.parse(span.started_at), span.duration_ms])).toEqual([
      ["moment harness", 0, 0],
      ["wait approval", 2, 1],
      ["wait outage", 5, 1],
      ["tool remote retried", 5, 0],
      ["tool command ok", 1, 7],
    ]);
    expect([spans.at(-1).by.key_id, tracer.open.map(brief)]).toEqual(["key_a", ["wait retry"]]);
  });

  test("closes what a rewind drops, and says where it went", async () => {
    const session = await rig.session(steps(bash("true")), { agent: { tools: [asking("bash")] } });
    await session.turn();
    const [message] = (await page(session)).data;
    await session.rewind(message.event_id);
    await until(async () => (await page(session)).open.length === 0);
    const { data } = await traceOf(session);
    expect(data.slice(2).map(brief)).toEqual(["wait approval", "tool bash interrupted", "moment rewind"]);
    expect(data.at(-1)).toMatchObject({ to_seq: message.seq, subject: message.event_id });
    expect((await session.drover("GET", "trace?page=x")).body.error.message).toMatch(/page: is not a cursor/);
  });
});

test("a transcript is the session's events, one a line", async () => {
  const session = await rig.session(steps({ text: "Two\nlines" }));
  await session.turn("A\r\nmessage");
  const response = await get(session, "transcript");
  expect(response.headers.get("content-disposition")).toContain(`${session.id}.jsonl`);
  expect(await response.text()).toBe((await session.history()).map((event) => `${JSON.stringify(event)}\n`).join(""));
});

describe("a workspace", () => {
  const list = async (session, query = {}) => (await get(session, "workspace/folder", query)).json();
  const read = async (session, query) => (await get(session, "workspace/file", query)).text();

  test("is listed and read as it was at any event, and looking starts no sandbox", async () => {
    const session = await rig.session(steps(bash("mkdir src; echo one > src/a"), bash("echo two > src/a; : > b")));
    const unused = await session.sandbox();
    expect(await list(session)).toEqual({ data: [], next_page: null });
    expect(await session.sandbox()).toEqual(unused);

    const [{ id: event_id }] = ofType(await session.turn(), "agent.tool_result");
    expect((await list(session)).data).toMatchObject([
      { type: "folder", path: "src" },
      { type: "file", path: "b", size_bytes: 0 },
    ]);
    expect((await list(session, { event_id })).data).toMatchObject([{ path: "src" }]);
    expect(await read(session, { path: "/workspace/src/a" })).toBe("two\n");
    expect(await read(session, { path: "src/a", event_id })).toBe("one\n");
    expect((await get(session, "workspace/file", { path: "b", event_id })).status).toBe(404);

    const fork = await session.fork(event_id);
    const unopened = await fork.sandbox();
    expect(await read(fork, { path: "src/a" })).toBe("one\n");
    expect(await fork.sandbox()).toEqual(unopened);
  });

  test("keeps odd names apart, follows no link, and serves nothing as a page", async () => {
    const names = String.raw`$'\xff' $'\xfe' $'\xef\xbf\xbd' '%ff' $'a\r\nb' '"é" +&#.html' ' '`;
    const session = await rig.session(
      steps(bash(`for name in ${names}; do echo $((++n)) > "$name"; done; mkdir d; : > d/f; ln -s d in; ln -s ~ out`)),
    );
    await session.turn();
    const entries = [];
    for (let reply = { data: [], next_page: "" }; reply.next_page !== null; entries.push(...reply.data))
      reply = await list(session, { limit: 3, page: reply.next_page });
    expect(entries).toEqual((await list(session)).data);
    const files = entries.filter(({ type }) => type === "file");
    const contents = await Promise.all(files.map(async ({ path }) => [path, Number(await read(session, { path }))]));
    const spelt = ["\0ff", "\0fe", "\ufffd", "%ff", "a\r\nb", '"é" +&#.html', " "];
    expect(Object.fromEntries(contents)).toEqual(Object.fromEntries(spelt.map((path, index) => [path, index + 1])));
    expect((await session.drover("GET", "diff")).body.data.map(({ path }) => path)).toEqual(
      expect.arrayContaining(spelt),
    );

    expect(Object.fromEntries((await get(session, "workspace/file", { path: spelt[5] })).headers)).toMatchObject({
      "content-type": "application/octet-stream",
      "content-disposition": "attachment; filename*=UTF-8''%22%C3%A9%22%20%2B%26%23.html",
      "content-length": "2",
    });
    for (const [route, path, complaint] of [
      ["file", "in/f", /"in" is a link to "d", and links are not followed/],
      ["folder", "out", /links are not followed/],
      ["file", "d/../../home", /must lie in \/workspace/],
      ["folder", "/home", /must lie in \/workspace/],
      ["file", "d", /is a folder, not a file/],
      ["folder", "d/f", /is a file, not a folder/],
      ["file", "d\x002ff", /a NUL must be followed/],
    ]) {
      const response = await get(session, `workspace/${route}`, { path });
      expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringMatching(complaint)]);
    }
  });
});
