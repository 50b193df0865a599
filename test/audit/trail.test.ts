import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { afterAll, expect, test } from "vitest";
import { auditFields } from "../../src/protocol/audit.ts";
import { onLoopback } from "../support/network.ts";
import { until } from "../support/processes.ts";
import { asking, customTool, ofType, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { drover, exported, newTenant, ok, trail } from "./support.ts";

const site = await onLoopback(
  createServer((_, response) => response.end("the-page")),
  "127.0.0.2",
);
afterAll(() => site[Symbol.dispose]());

const audit = { denials: { count: 3, action: "suspend" }, new_hosts: { count: 4 } };
const rig = sharedRig({ config: { audit, egress: { allow_private: ["127.0.0.2"] } } });
const limited = { config: { networking: { type: "limited", allowed_hosts: ["127.0.0.2"] } } };

test("the trail says who made which call, by which rule and to which host, holds no content, and outlives the session", async () => {
  const fetching = bash(`curl -sS 'http://127.0.0.2:${site.port}/the-path?the-query'; curl -s http://unlisted.test/`);
  const calls = steps(fetching, { name: "the-invented-tool", input: {} }, { name: "post", input: { a: "the-input" } });
  const session = await rig.sessionIn({}, calls, {
    ...limited,
    agent: { tools: [asking("bash"), customTool("post")] },
    session: { title: "the-title", drover: { end_user: "ann" } },
  });
  const approver = await ok(rig, "POST", "/drover/v1/keys", { name: "approver", preset: "approver" });
  const [asked] = ofType(await session.turn("the-message"), "agent.tool_use");
  const allow = { type: "user.tool_confirmation", tool_use_id: asked.id, result: "allow" };
  await ok(rig, "POST", `/v1/sessions/${session.id}/events`, { events: [allow] }, { "x-api-key": approver.secret });
  const [posted] = ofType(await session.settled(), "agent.custom_tool_use").slice(-1);
  const content = [{ type: "text", text: "the-result" }];
  await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id: posted.id, content }]);
  await ok(rig, "POST", `/drover/v1/sessions/${session.id}/blackboard/the-key`, { value: "the-value" });
  const { agent } = await session.retrieve();
  await rig.client.beta.sessions.delete(session.id);

  const records = await trail(rig, { end_user: "ann" });
  for (const record of records)
    expect(record).toMatchObject({ session_id: session.id, agent_id: agent.id, key_id: "key_admin", end_user: "ann" });
  const call = { call_id: asked.id, tool: "bash" };
  expect(records.filter(({ type }) => /^(call|host)\.|created|deleted/.test(type))).toMatchObject([
    { type: "session.created", actor: "key_admin" },
    { type: "call.decided", ...call, rule: "always_ask", outcome: "ask" },
    { type: "call.confirmed", ...call, actor: approver.id, outcome: "allow" },
    { type: "host.requested", ...call, host: "127.0.0.2", outcome: "succeeded", detail: { methods: ["GET"] } },
    { type: "host.requested", ...call, host: "unlisted.test", outcome: "failed" },
    { type: "call.finished", ...call, outcome: "succeeded" },
    { type: "call.decided", tool: null, rule: "tool_list", outcome: "deny" },
    { type: "call.finished", tool: null, outcome: "not_run" },
    { type: "call.decided", tool: "post", outcome: "allow" },
    { type: "call.finished", tool: "post", actor: "key_admin", outcome: "succeeded" },
    { type: "session.deleted", actor: "key_admin", outcome: "request" },
  ]);
  expect(await exported(rig)).not.toMatch(/the-|curl/);
});

test("changes and refusals of the API are in their own tenant's trail", async () => {
  const admin = await newTenant(rig, "acme");
  const viewer = await ok(rig, "POST", "/drover/v1/keys", { name: "viewer", preset: "viewer" }, admin);
  await rig.http("POST", "/v1/agents/agent_starter/archive", {}, { "x-api-key": viewer.secret });
  await ok(rig, "GET", "/v1/agents", undefined, { "x-api-key": viewer.secret });
  expect(await trail(rig, {}, admin)).toMatchObject([
    { seq: 1, type: "api.changed", actor: "key_admin", detail: { route: "POST /drover/v1/tenants" } },
    { type: "api.changed", actor: "key_admin" },
    { type: "api.changed", subject: viewer.id, detail: { route: "POST /drover/v1/keys" } },
    { type: "api.refused", actor: viewer.id, agent_id: "agent_starter", outcome: "403" },
  ]);
  expect(await trail(rig, { actor: viewer.id })).toEqual([]);

  await ok(rig, "POST", "/drover/v1/tenants/acme/archive");
  expect((await trail(rig, {}, { "anthropic-workspace-id": "acme" })).at(-1)).toMatchObject({
    actor: "key_admin",
    detail: { route: "POST /drover/v1/tenants/:tenant/archive" },
  });
});

test("a crash loses and repeats nothing, and a fork's copied entries are not audited again", async () => {
  const recalling = { name: "no_such_tool", input: {} };
  const session = await rig.session(steps(recalling, bash("true"), recalling));
  const events = await session.turn();
  const fork = await session.fork(events.at(-1).id);
  await rig.server.restart();
  await fork.expectUsable();
  const outcomes = async ({ id }) =>
    (await trail(rig, { session_id: id, types: "call.finished" })).map(({ outcome }) => outcome);
  expect([await outcomes(session), await outcomes(fork)]).toEqual([["not_run", "succeeded", "not_run"], []]);
  expect(await trail(rig, { types: "session.forked" })).toMatchObject([{ session_id: fork.id, subject: session.id }]);
});

test("a run of denials suspends the session until a person resumes it", async () => {
  const denied = { name: "no_such_tool", input: {} };
  let isResumed = false;
  const session = await rig.session(async (_, earlier) => {
    if (earlier.length === 3) await until(async () => (await session.facts("session.suspended"))[0]);
    return isResumed ? { text: "done" } : { calls: [earlier.length < 3 ? denied : bash("touch ran")] };
  });
  await session.turn();
  expect((await session.retrieve()).drover.suspension).toEqual({
    rule: "denials",
    reason: "3 calls in a row were denied",
  });
  expect(await session.facts("tool.started")).toEqual([]);
  expect(await trail(rig, { session_id: session.id, rule: "denials" })).toMatchObject([
    { type: "session.flagged", outcome: "suspend" },
    { type: "session.suspended", actor: "drover" },
  ]);
  isResumed = true;
  await session.drover("POST", "resume");
  await session.settled();
  await session.expectUsable();
});

test("a burst of new hosts is flagged, and the session goes on", async () => {
  const visit = (hosts) => bash(`for host in ${hosts}; do curl -s http://$host.test/; done`);
  const session = await rig.sessionIn({}, steps(visit("a b c a b c"), { text: "done" }, visit("d")), limited);
  const flags = () => trail(rig, { session_id: session.id, types: "session.flagged" });
  await session.turn();
  expect(await flags()).toEqual([]);
  await session.turn();
  expect(await flags()).toMatchObject([{ rule: "new_hosts", outcome: "flag" }]);
  await session.expectUsable();
});

test("pages cover the trail once in either order, and bad filters are refused by name", async () => {
  const all = await trail(rig);
  for (const order of ["asc", "desc"]) {
    const seen = [];
    for (let page = ""; page !== null; ) {
      const body = await ok(rig, "GET", `/drover/v1/audit?order=${order}&limit=7&page=${page}`);
      seen.push(...body.data);
      page = body.next_page;
    }
    expect(order === "asc" ? seen : seen.toReversed()).toEqual(all);
  }
  const { at } = all[10];
  expect(await trail(rig, { "created_at[gte]": at })).toEqual(all.filter((record) => record.at >= at));
  for (const [query, field] of [
    ["types=call", "types"],
    ["session_id=a'b", "session_id"],
    ["page=x", "page"],
    ["user=ann", "user"],
  ])
    expect((await rig.http("GET", `/drover/v1/audit?${query}`)).body.error.message).toMatch(new RegExp(`^${field}`));
});

test("an export can be verified by itself, and is safe in a spreadsheet", async () => {
  const end_user = '=HYPERLINK("x");+1, "b"';
  await rig.session(steps(), { session: { initial_events: [userMessage("go")], drover: { end_user } } });
  const { stdout } = await drover(rig, "audit", "--export", "jsonl");
  const records = stdout.trimEnd().split("\n").map(JSON.parse);
  expect(records.length).toBeGreaterThan(40);
  let previous = "";
  for (const record of records) {
    const stored = { ...record, at: Date.parse(record.at), detail: record.detail && JSON.stringify(record.detail) };
    const covered = JSON.stringify([previous, "default", ...auditFields.map((field) => stored[field])]);
    previous = createHash("sha256").update(covered).digest("hex");
    expect(record.hash).toBe(previous);
  }
  expect(JSON.parse((await exported(rig, "after=39")).split("\n")[0])).toEqual(records[39]);

  const query = new URLSearchParams({ format: "csv", end_user, types: "session.created" });
  const [heading, line, ...rest] = (await exported(rig, query.toString())).split("\r\n");
  expect([heading.startsWith("seq,at,type,"), rest]).toEqual([true, [""]]);
  expect(line).toContain(`,"'=HYPERLINK(""x"");'+1, ""b""",`);
  const table = await drover(rig, "audit", "--end-user", "ann", "--outcome", "deny");
  expect(table.stdout).toMatch(/^SEQ .*\n\d+ .* call\.decided +brain +ann +sesn_\w+ +deny \(tool_list\)\n$/);
  expect(await drover(rig, "audit", "--export", "csv", "--end-user", "")).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("It must not be empty."),
  });
});

test("drover verify prints a head, and names the first break", async () => {
  const session = await rig.session(steps());
  await session.turn();
  const whole = await drover(rig, "verify");
  expect([whole.code, whole.stdout]).toEqual([0, expect.stringMatching(/^\d+:[0-9a-f]{64}\n$/)]);

  await rig.server.stored.query(
    "update entries set payload = replace(payload, '\"go\"', '\"no\"') where session_id = ? and seq > 1",
    session.id,
  );
  const { seq } = (await session.log()).find(({ fact }) => fact.type === "user.message");
  expect(await drover(rig, "verify", "--head", whole.stdout.trim())).toMatchObject({
    code: 1,
    stdout: "",
    stderr: `Entry ${seq} of session ${session.id} has been changed.\n`,
  });
});
