import { writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Holder, newTenant } from "../identity/support.ts";
import { usingServers } from "../support/mcp.ts";
import { onLoopback } from "../support/network.ts";
import { cleanEnv, launch, root, scratchFolder, until } from "../support/processes.ts";
import { asking, sharedRig, TestSession } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback } from "../support/site.ts";
import { connected } from "./support.ts";

const rig = sharedRig({ config: openLoopback });
const owner = new Holder(rig);
const published = { drover: { publish: true } };
const message = "go";
const invoker = (more = {}) => owner.issue({ scopes: ["agents:invoke"], ...more });
const invocationsOf = async (agent: string): Promise<Json[]> =>
  (await owner.get(`/drover/v1/invocations?agent_id=${agent}`)).data;

const answer = (session: string, tool_use_id: string, result: string) =>
  owner.post(`/v1/sessions/${session}/events`, { events: [{ type: "user.tool_confirmation", tool_use_id, result }] });

function post(holder: Holder, body: unknown, headers = {}) {
  const usual = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  return holder.fetch("POST", "/mcp", body, { ...usual, ...headers });
}

test.each([
  ["2025-11-25", "http"],
  ["2026-07-28", "http"],
  ["2025-11-25", "stdio"],
  ["2026-07-28", "stdio"],
] as const)("a %s client over %s calls an agent, hears of its progress, and cancels", async (generation, over) => {
  const writing = { text: "Writing.", calls: [bash("echo report > /mnt/session/outputs/r.txt")] };
  const writer = await owner.agent(steps(writing, { text: "Written." }), { ...published, description: "Writes." });
  const sleeper = await owner.agent(steps({ text: "Sleeping.", calls: [bash("sleep 60")] }), published);
  const { client, call } = await connected(await invoker({ agent_ids: [writer, sleeper] }), generation, over);
  expect(client.getNegotiatedProtocolVersion()).toBe(generation);
  expect((await client.listTools()).tools[0]).toMatchObject({
    name: writer,
    description: expect.stringMatching(/Writes\.$/),
  });

  const heard: string[] = [];
  const done = await call(writer, { message }, { onprogress: (news: Json) => heard.push(news.message) });
  expect(done).toMatchObject({ text: "Written.", state: "completed", isError: false });
  expect(heard).toContain(`${done.invocation_id} is working: Writing.`);
  const output = { invocation_id: done.invocation_id, file_id: done.outputs[0].file_id };
  expect((await call("read_output", output)).text).toBe("report\n");

  const stop = new AbortController();
  const onprogress = (news: Json) => news.message.endsWith("Sleeping.") && stop.abort();
  await expect(call(sleeper, { message }, { signal: stop.signal, onprogress })).rejects.toThrow(/abort/i);
  await until(async () => (await invocationsOf(sleeper))[0].state === "canceled");
});

test("an id that is left blank is no id", async () => {
  const agent = await owner.agent(steps({ text: "Done." }), published);
  const { call } = await connected(await invoker());
  const done = await call(agent, { message, session_id: "", invocation_id: "" });
  expect(done).toMatchObject({ state: "completed", invocation_id: expect.stringMatching(/^inv_/) });
});

test("a 2025 client's notice withdraws only its own call", async () => {
  const agent = await owner.agent(steps({ text: "Sleeping.", calls: [bash("sleep 60")] }), published);
  const key = await invoker();
  // Both give their call the same id.
  const stops = [new AbortController(), new AbortController()];
  const ids: string[] = [];
  for (const [index, { signal }] of stops.entries()) {
    const { call } = await connected(key, "2025-11-25");
    const onprogress = (news: Json) => void (ids[index] = news.message.split(" ")[0]);
    call(agent, { message }, { signal, onprogress }).catch(() => {});
    await until(() => ids[index]);
  }
  const stateOf = async (id: string) => (await invocationsOf(agent)).find((each) => each.id === id).state;
  stops[0].abort();
  await until(async () => (await stateOf(ids[0])) === "canceled");
  expect(await stateOf(ids[1])).toBe("working");
  stops[1].abort();
  await until(async () => (await stateOf(ids[1])) === "canceled");
});

test("a caller answers a question and never an approval, and takes its work up again after kill -9", async () => {
  const script = steps({ name: "ask_user", input: { question: "Which?" } }, bash("true"), { text: "Ran." });
  const agent = await owner.agent(script, { tools: [asking("bash")], drover: { publish: true, ask_user: true } });
  const { call } = await connected(await invoker(), "2025-11-25");
  const { invocation_id, session_id, text } = await call(agent, { message });
  expect(text).toContain("The agent asks: Which?");
  const held = await call(agent, { message: "That one.", invocation_id });
  expect(held).toMatchObject({ state: "waiting", waits: [{ type: "approval" }], isError: false });
  expect(await call(agent, { message: "I approve.", invocation_id })).toMatchObject({
    isError: true,
    text: expect.stringContaining("waits for the agent's owner"),
  });

  await rig.server.restart();
  const awaited = call("get_invocation", { invocation_id });
  await answer(session_id, held.waits[0].id, "allow");
  expect(await awaited).toMatchObject({ state: "completed", text: "Ran." });
});

test("a key's scopes, agents and tenant decide what it lists and may call", async () => {
  const [open, other] = [await owner.agent(steps(), published), await owner.agent(steps(), published)];
  const unpublished = await owner.agent(steps());
  const key = await invoker({ agent_ids: [open, unpublished] });
  const caller = await connected(key);
  expect(await caller.names()).toEqual([open, "get_invocation", "cancel_invocation", "read_output"]);
  for (const name of [other, unpublished]) await expect(caller.call(name, { message })).rejects.toThrow("no tool");
  expect(await caller.call("create_sandbox")).toMatchObject({
    isError: true,
    text: expect.stringContaining("needs the scope sessions:write"),
  });
  const { invocation_id, session_id } = await caller.call(open, { message });

  const builder = await connected(await owner.issue({ scopes: ["sessions:write"] }));
  expect(await builder.names()).toEqual(expect.arrayContaining(["create_sandbox", "bash"]));
  expect(await builder.names()).not.toContain(open);
  await expect(builder.call(open, { message })).rejects.toThrow("no tool");

  const stranger = await connected(await newTenant(rig, "stranger"));
  expect(await stranger.names()).not.toContain(open);
  await expect(stranger.call(open, { message })).rejects.toThrow("no tool");
  for (const outsider of [stranger, builder])
    expect((await outsider.call("get_invocation", { invocation_id })).text).toMatch(/^No invocation/);

  const list = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  const instance = new Holder(rig, await owner.post(`/drover/v1/agents/${open}/deploy`, { warm: 0 }));
  for (const holder of [instance, await owner.issue({ preset: "approver" })])
    expect((await post(holder, list)).status).toBe(403);
  expect((await post(new Holder(rig, { secret: "" }), list)).status).toBe(401);

  const trail = (await owner.get(`/drover/v1/audit?actor=${key.id}`)).data.filter(
    (record: Json) => record.detail?.route,
  );
  expect(trail.map(({ detail, outcome }: Json) => `${detail.route} ${outcome}`).sort()).toEqual([
    "POST /mcp :agent 200",
    "POST /mcp create_sandbox 403",
  ]);
  expect(trail.find(({ outcome }: Json) => outcome === "200")).toMatchObject({ agent_id: open, session_id });
});

test("blocking or revoking a key cuts off the call that it has open", async () => {
  const agent = await owner.agent(steps(bash("true")), { ...published, tools: [asking("bash")] });
  const ends = [
    (key: Holder) => owner.post("/drover/v1/blocks", { kind: "key", target: key.id }),
    (key: Holder) => owner.post(`/drover/v1/keys/${key.id}/revoke`),
  ];
  for (const end of ends) {
    const key = await invoker();
    const { call } = await connected(key);
    const { invocation_id } = await call(agent, { message });
    const params = { name: "get_invocation", arguments: { invocation_id } };
    const waiting = await post(key, {
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { ...params, _meta: { progressToken: 1 } },
    });
    const cut = expect(waiting.text()).rejects.toThrow("terminated");
    await end(key);
    await cut;
    await expect(call(agent, { message })).rejects.toThrow(/blocked|revoked/);
  }
});

test("an agent that calls itself through /mcp stops at the hop limit", async () => {
  let agent = "";
  const script = steps(
    () => ({ calls: [{ name: `mcp__it__${agent}`, input: { message } }] }),
    ({ messages }) => ({ text: /hop limit is 8/.exec(JSON.stringify(messages))?.[0] ?? "no limit" }),
  );
  const url = `${rig.server.url}/mcp`;
  agent = await owner.agent(script, usingServers({ it: url }));
  const key = await invoker({ agent_ids: [agent] });
  const vault = await owner.post("/v1/vaults", { display_name: "self" });
  const auth = { type: "static_bearer", mcp_server_url: url, token: key.secret };
  await owner.post(`/v1/vaults/${vault.id}/credentials`, { auth });
  await owner.post(`/v1/agents/${agent}`, { drover: { publish: { vault_ids: [vault.id] } } });
  expect((await (await connected(key)).call(agent, { message })).text).toBe("hop limit is 8");
  expect(await invocationsOf(agent)).toHaveLength(9);
});

describe("a sandbox", () => {
  test("runs the six tools in turn, with no model, and logs each call", async () => {
    const { call } = await connected(owner);
    const { session_id } = await call("create_sandbox");
    const results = await Promise.all(
      ["a", "b", "c"].map((name) => call("write", { session_id, file_path: `${name}.txt`, content: `${name}\n` })),
    );
    expect(results.map(({ isError }) => isError)).toEqual([false, false, false]);
    await call("edit", { session_id, file_path: "a.txt", old_string: "a", new_string: "z" });
    expect((await call("bash", { session_id, command: "export KEPT=1; cat *.txt" })).text).toBe("z\nb\nc\n");
    expect((await call("bash", { session_id, command: "echo $KEPT" })).text).toBe("1\n");
    expect((await call("grep", { session_id, pattern: "z" })).text).toContain("a.txt");
    expect((await call("glob", { session_id, pattern: "b.*" })).text).toContain("b.txt");
    expect(await call("read", { session_id, file_path: "none" })).toMatchObject({ isError: true });
    const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    await call("bash", { session_id, command: `echo ${png} | base64 -d > p.png` });
    expect((await call("read", { session_id, file_path: "p.png" })).content).toContainEqual({
      type: "image",
      mimeType: "image/png",
      data: png,
    });

    const { data } = await owner.get(`/drover/v1/sessions/${session_id}/log`);
    const count = (type: string) => data.filter(({ fact }: Json) => fact.type === type).length;
    expect([count("tool.finished"), count("model.requested")]).toEqual([11, 0]);

    await call("close_sandbox", { session_id });
    expect((await call("bash", { session_id, command: "true" })).text).toMatch(/archived/);
  });

  test("is under its agent's rules and the operator's blocks", async () => {
    const tools = [{ ...asking("bash"), configs: [...asking("bash").configs, { name: "edit", enabled: false }] }];
    const agent_id = await owner.agent(steps(), { tools });
    const { call } = await connected(await owner.issue({ scopes: ["sessions:write"] }));
    const { session_id } = await call("create_sandbox", { agent_id });
    const edit = { session_id, file_path: "a", old_string: "a", new_string: "b" };
    expect(await call("edit", edit)).toMatchObject({ isError: true, text: expect.stringMatching(/no such tool/) });

    for (const [result, text] of Object.entries({ deny: /denied/i, allow: /^ran\n$/ })) {
      const held = await call("bash", { session_id, command: "echo ran" });
      expect(held).toMatchObject({ state: "waiting", waits: [{ type: "approval" }] });
      await answer(session_id, held.waits[0].id, result);
      expect((await call("get_invocation", { invocation_id: held.invocation_id })).text).toMatch(text);
    }
    await owner.post("/drover/v1/blocks", { kind: "session", target: session_id });
    expect((await call("glob", { session_id, pattern: "*" })).text).toMatch(/blocked/);
  });

  test("is only its key's, and is never an agent's session", async () => {
    const agent = await owner.agent(steps(), published);
    const { call } = await connected(owner);
    const { session_id } = await call("create_sandbox", { agent_id: agent });
    const other = await connected(await owner.issue({ preset: "admin" }));
    expect((await other.call("bash", { session_id, command: "true" })).text).toMatch(/^No sandbox/);
    expect((await call(agent, { message, session_id })).text).toMatch(/^No session/);
    // The agent's session may hold its owner's vaults.
    const invoked = await call(agent, { message });
    expect((await call("bash", { session_id: invoked.session_id, command: "true" })).text).toMatch(/^No sandbox/);
  });

  test.each([
    ["SIGTERM", /goes on\. Call get_invocation/],
    ["SIGKILL", /connection to Drover broke/],
  ] as const)("runs a command once, though its server ends by %s", async (signal, told) => {
    const { call } = await connected(owner, "2026-07-28", "stdio");
    const { session_id } = await call("create_sandbox");
    let invocation_id = "";
    const onprogress = (news: Json) => void ([invocation_id] = news.message.split(" "));
    const command = "echo ran >> count; until [ -e go ]; do sleep 0.05; done; cat count";
    const cut = call("bash", { session_id, command }, { onprogress }).then(({ text }) => text, String);
    const session = new TestSession(rig, await owner.get(`/v1/sessions/${session_id}`), []);
    await until(() => invocation_id && session.file("count"));
    await rig.server.stop(signal);
    expect(await cut).toMatch(told);
    writeFileSync(join(session.workspace, "go"), "");
    await rig.server.start();
    expect((await call("get_invocation", { invocation_id })).text).toMatch(/^ran\n(?!ran)/);
  });

  test("goes on with a command that outlasts the wait, until it is cancelled", async () => {
    const { call } = await connected(owner);
    const { session_id } = await call("create_sandbox");
    const { invocation_id, text } = await call("bash", { session_id, command: "sleep 60", wait_seconds: 0.2 });
    expect(text).toMatch(/goes on/);
    expect((await call("bash", { session_id, command: "true" })).text).toContain(`busy with ${invocation_id}`);
    expect(await call("cancel_invocation", { invocation_id })).toMatchObject({ state: "canceled" });
    expect((await call("bash", { session_id, command: "echo next" })).text).toBe("next\n");
  });
});

test("bad input gets the protocol's own error", async () => {
  const codeOf = async (body: unknown, headers = {}) => {
    const response = await post(owner, body, headers);
    return `${response.status} ${/"code":(-\d+)/.exec(await response.text())?.[1]}`;
  };
  const list = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  expect(await codeOf(new TextEncoder().encode("{"))).toBe("400 -32700");
  for (const malformed of [{ id: 1 }, [list]]) expect(await codeOf(malformed)).toBe("400 -32600");
  expect(await codeOf({ ...list, method: "prompts/list" })).toBe("200 -32601");
  expect(await codeOf({ ...list, method: "tools/call", params: { name: "none" } })).toBe("200 -32602");
  expect(await codeOf(list, { "mcp-protocol-version": "1999-01-01" })).toMatch(/^400 -32/);
  expect(await codeOf(list, { "content-type": "text/plain" })).toBe("415 -32000");
  expect(await codeOf(list, { origin: "http://other.test" })).toBe("403 -32000");
  expect((await owner.fetch("GET", "/mcp")).status).toBe(405);
  const { call } = await connected(owner);
  expect(await call("bash", { command: "true" })).toMatchObject({ isError: true, text: "session_id: is required" });
});

test.each(["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"])(
  "the conformance scenario %s passes",
  async (scenario) => {
    // The suite cannot send a key. This adds one, and leaves Host and Origin as they came.
    const keyed = createServer((incoming, outgoing) => {
      const headers = { ...incoming.headers, "x-api-key": owner.secret };
      const onward = request(`${rig.server.url}/mcp`, { method: incoming.method, headers }, (reply) =>
        reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers)),
      );
      incoming.pipe(onward.on("error", () => outgoing.destroy()));
    });
    using proxy = await onLoopback(keyed);
    const program = join(root, "node_modules", "@modelcontextprotocol", "conformance", "dist", "index.js");
    const args = ["server", "--verbose", "--url", `http://127.0.0.1:${proxy.port}/mcp`, "--scenario", scenario];
    const cwd = scratchFolder();
    const suite = launch(process.execPath, [program, ...args], { cwd, env: cleanEnv(cwd) });
    onTestFinished(() => void suite.child.kill("SIGKILL"));
    const { code, output } = await suite.ended;
    expect(output).toMatch(/Passed: ([1-9])\/\1, 0 failed, 0 warnings/);
    expect(code).toBe(0);
  },
);
