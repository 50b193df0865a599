import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { until } from "../support/processes.ts";
import {
  asking,
  customTool,
  ofType,
  resultsOf,
  sharedRig,
  textOf,
  toolset,
  typesOf,
  unfenced,
  userMessage,
} from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { coordinator, member, start, wait } from "../threads/support.ts";

const rig = sharedRig({ config: { limits: { steps_per_turn: 5 } } });
const interrupt = { type: "user.interrupt" };
const confirm = (tool_use_id, result, deny_message) => ({
  type: "user.tool_confirmation",
  tool_use_id,
  result,
  deny_message,
});
const answer = (custom_tool_use_id, text) => ({
  type: "user.custom_tool_result",
  custom_tool_use_id,
  content: [{ type: "text", text }],
});
const awaited = (events) => events.at(-1).stop_reason.event_ids;

/** A session whose first request is answered only when the test says so. */
async function held(reply = { text: "first" }, options = {}) {
  const { promise, resolve } = Promise.withResolvers();
  const session = await rig.session(
    (_, earlier) => (earlier.length === 0 ? promise.then(() => reply) : { text: "done" }),
    options,
  );
  await session.send(userMessage("one"));
  await until(() => session.requests.length === 1);
  return { session, release: resolve };
}

describe("messages", () => {
  test("sent during a turn wait unstamped, and reach the model in order before its next request", async () => {
    const { session, release } = await held({ calls: [bash("echo out")] });
    const sent = [...(await session.send(userMessage("two"))), ...(await session.send(userMessage("three")))];
    expect(sent.map((event) => event.processed_at)).toEqual([null, null]);
    expect((await session.history({ limit: 1 })).slice(-2)).toEqual(sent);
    expect((await session.history({ limit: 1, order: "desc" })).slice(0, 2)).toEqual(sent.toReversed());
    release();

    const echoes = ofType(await session.settled(), "user.message").slice(1);
    expect(echoes).toEqual(sent.map((event) => ({ ...event, processed_at: expect.any(String) })));
    expect(session.requests[1].messages.slice(2).map(({ text }) => unfenced(text))).toEqual(["out\n", "two\nthree"]);
  });

  test("sent at once, and again under one idempotency key, are each taken once by one writer", async () => {
    const session = await rig.session(steps());
    const post = (text, key) =>
      rig.http(
        "POST",
        `/v1/sessions/${session.id}/events`,
        { events: [userMessage(text)] },
        { "idempotency-key": key },
      );
    const [a, , again] = await Promise.all([post("a", "k1"), post("b", "k2"), post("a", "k1")]);
    expect(again.body).toEqual(a.body);
    expect((await post("other", "k1")).status).toBe(409);
    expect(
      ofType(await session.settled(), "user.message")
        .map(textOf)
        .toSorted(),
    ).toEqual(["a", "b"]);
  });

  test("given as initial_events start the session", async () => {
    const { id, requests } = rig.model.add(steps());
    const agent = { type: "agent_with_overrides", id: "agent_starter", model: `anthropic/${id}` };
    const body = { agent, environment_id: "env_starter", initial_events: [userMessage("a"), userMessage("b")] };
    const create = () => rig.http("POST", "/v1/sessions", body, { "idempotency-key": "initial" });
    const { body: session } = await create();
    expect(session.status).toBe("running");
    expect((await create()).body.id).toBe(session.id);
    await until(() => requests.length);
    expect(requests[0].messages).toMatchObject([{ text: "a\nb" }]);
  });

  test("of type system add to the system prompt", async () => {
    const session = await rig.session(steps(), { agent: { system: "base" } });
    const note = { type: "system.message", content: [{ type: "text", text: "extra" }] };
    await expect(session.send(note)).rejects.toThrow(/must come last, right after/);
    await expect(session.send(userMessage("a"), note, userMessage("b"))).rejects.toThrow(/events\[1\]/);
    expect(typesOf(await session.exchange([userMessage("a"), note])).slice(2, 4)).toEqual([
      "user.message",
      "system.message",
    ]);
    expect(session.requests.map(({ system }) => system)).toEqual(["base\n\nextra"]);
  });

  test("a turn stops at its step limit, and the next message goes on", async () => {
    const session = await rig.session((request) =>
      request.messages.at(-1).text.endsWith("one more") ? { text: "ok" } : { calls: [bash("date +%N")] },
    );
    const events = await session.turn();
    expect(session.requests).toHaveLength(5);
    expect(events.at(-1)).toMatchObject({
      stop_reason: { type: "retries_exhausted" },
      drover: { cause: "step_limit" },
    });
    await session.expectUsable();
  });
});

describe("an interrupt", () => {
  test("closes the model's request, and overtakes queued messages, which open the next turn", async () => {
    const { session } = await held();
    await session.send(userMessage("queued"));
    const events = await session.exchange([interrupt]);
    await session.requests[0].closed;
    expect(typesOf(events)).toEqual([
      "user.interrupt",
      "span.model_request_end",
      "session.thread_status_idle",
      "session.usage",
      "session.status_idle",
    ]);
    expect(events.at(-1).stop_reason).toEqual({ type: "end_turn" });
    expect(ofType(await session.settled(), "agent.message").map(textOf)).toEqual(["done"]);
  });

  test("ends the turn of a message sent with it", async () => {
    const session = await rig.session(steps());
    await session.exchange([userMessage("never mind"), interrupt]);
    expect(session.requests).toEqual([]);
    await session.expectUsable();
  });

  test("counts when it comes with the last answer", async () => {
    const session = await rig.session(steps({ name: "ask" }), { agent: { tools: [customTool("ask")] } });
    await session.exchange([answer(awaited(await session.turn())[0], "a"), interrupt]);
    expect(session.requests).toHaveLength(1);
    await session.expectUsable();
  });

  test("leaves an idle session alone", async () => {
    const session = await rig.session(steps());
    await session.send(interrupt);
    await session.expectUsable();
    expect(typesOf(await session.history()).slice(0, 2)).toEqual(["user.interrupt", "session.status_running"]);
  });

  test("closes calls that wait on the client, and lets a message through", async () => {
    const session = await rig.session(steps({ calls: [{ name: "ask" }, bash("touch f")] }), {
      agent: { tools: [asking("bash"), customTool("ask")] },
    });
    const [custom] = awaited(await session.turn());
    await session.send(interrupt, userMessage("instead"));
    await session.send(answer(custom, "too late"));
    const events = await session.settled();
    expect(ofType(events, "user.custom_tool_result")).toMatchObject([{ custom_tool_use_id: custom, is_error: true }]);
    expect(session.requests[1].messages.slice(2).map(({ isError }) => isError)).toEqual([true, true, undefined]);
    expect(session.file("f")).toBeUndefined();
  });
});

describe("waiting on the client", () => {
  const custom = { agent: { tools: [toolset, customTool("ask")] } };

  test("custom calls are answered one by one, and the last answer resumes the turn", async () => {
    const session = await rig.session(
      steps({ calls: [{ name: "ask", input: { n: 1 } }, { name: "ask" }, bash("echo free")] }),
      custom,
    );
    const first = await session.turn();
    const [a, b] = awaited(first);
    expect(ofType(first, "agent.custom_tool_use")).toMatchObject([
      { id: a, input: { n: 1 }, evaluated_permission: "allow" },
      { id: b },
    ]);
    expect(resultsOf(first)).toEqual(["free\n"]);
    await expect(session.send(userMessage("hello?"))).rejects.toThrow(`waiting on responses to events [${a}, ${b}]`);
    await expect(session.send(answer("sevt_unknown", "x"))).rejects.toThrow(/custom_tool_use_id/);
    await expect(session.send(answer(b, "B"), confirm(a, "allow"))).rejects.toThrow(/events\[1\]: tool_use_id/);

    const partial = await session.exchange([answer(b, "B")]);
    expect([typesOf(partial).includes("session.status_running"), awaited(partial)]).toEqual([false, [a]]);
    expect(typesOf(await session.exchange([answer(b, "again"), answer(a, "A")]))).toContain("session.status_running");
    expect(session.requests[1].messages.slice(2).map(({ text }) => unfenced(text))).toEqual(["A", "B", "free\n"]);
  });

  test("an answer is accepted before any idle", async () => {
    const session = await rig.session(steps({ calls: [{ name: "ask" }, bash("sleep 600")] }), custom);
    await session.send(userMessage("go"));
    const use = await until(async () => ofType(await session.history(), "agent.custom_tool_use")[0]);
    expect((await session.send(answer(use.id, "early")))[0].processed_at).not.toBeNull();
    await session.exchange([interrupt]);
    await session.expectUsable();
    expect(unfenced(session.requests[1].messages[2].text)).toBe("early");
  });

  test("a denial reaches the model with its message, and later calls wait their turn", async () => {
    const calls = [bash("touch denied"), bash("echo 1 > f"), { name: "read", input: { file_path: "f" } }];
    const session = await rig.session(steps({ calls }), { agent: { tools: [asking("bash")] } });
    const first = await session.turn();
    expect(ofType(first, "agent.tool_use").map((use) => use.evaluation.type)).toEqual([
      "always_ask",
      "always_ask",
      "always_allow",
    ]);
    const [a, b] = awaited(first);
    await expect(session.send(confirm(a, "allow", "why"))).rejects.toThrow(/deny_message/);
    const events = await session.exchange([confirm(a, "deny", "not that"), confirm(b, "allow")]);
    expect(resultsOf(events)).toEqual(["The user denied this call: not that", "(no output)", "1\n"]);
    expect(session.file("denied")).toBeUndefined();
  });

  test("a custom tool under always_ask takes a confirmation and then a result", async () => {
    const tools = [customTool("ask", { permission_policy: { type: "always_ask" } })];
    const session = await rig.session(steps({ name: "ask" }), { agent: { tools } });
    const [id] = awaited(await session.turn());
    await expect(session.send(answer(id, "early"))).rejects.toThrow(/needs a user.tool_confirmation/);
    expect(awaited(await session.exchange([confirm(id, "allow")]))).toEqual([id]);
    await session.exchange([answer(id, "result")]);
    expect(unfenced(session.requests[1].messages.at(-1).text)).toBe("result");
  });

  test("the SDK's own tool runner can drive a session", async () => {
    const session = await rig.session(steps({ name: "ask", input: { n: 20 } }), custom);
    await session.send(userMessage("go"));
    const tool = { ...customTool("ask"), parse: (input) => input, run: ({ n }) => `${n + 1}` };
    for await (const call of rig.client.beta.sessions.events.toolRunner(session.id, { tools: [tool], maxIdleMs: 50 })) {
      expect(call.name).toBe("ask");
    }
    expect(unfenced(session.requests[1].messages.at(-1).text)).toBe("21");
  });
});

describe("the end of a session", () => {
  test("is refused while it runs, as is a change of tools", async () => {
    const { session, release } = await held();
    const { sessions } = rig.client.beta;
    const newTools = { agent: { tools: [customTool("new")] } };
    for (const act of [
      () => sessions.archive(session.id),
      () => sessions.delete(session.id),
      () => sessions.update(session.id, newTools),
    ]) {
      await expect(act()).rejects.toMatchObject({ status: 400, message: expect.stringContaining("is running") });
    }
    expect((await sessions.update(session.id, { title: "fine" })).title).toBe("fine");
    release();
    await session.settled();
    await sessions.update(session.id, newTools);
    await session.expectUsable();
    expect(session.requests.at(-1).tools).toEqual(["new"]);
  });

  test("by archiving keeps its history and frees its sandbox", async () => {
    const session = await rig.session(steps(bash("echo x > f")));
    const events = await session.turn();
    expect(await rig.client.beta.sessions.archive(session.id)).toMatchObject({
      status: "terminated",
      archived_at: expect.any(String),
    });
    await expect(session.send(userMessage("x"))).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining("Cannot send events to archived session"),
    });
    expect(await session.history()).toEqual([
      ...events,
      expect.objectContaining({ type: "session.status_terminated" }),
    ]);
    await until(() => session.file("f") === undefined);
  });

  test("by deleting ends its streams, and leaves no row or blob with its content", async () => {
    const worker = await member(rig, "worker", steps({ text: "canary-report" }));
    const script = steps(bash("echo canary-output | tee f"), { calls: [start("worker", "canary-task"), wait] });
    const session = await coordinator(rig, script, [worker], { agent: { tools: [toolset] } });
    const events = [userMessage(`canary-message ${"x".repeat(300_000)}`)];
    await rig.http("POST", `/v1/sessions/${session.id}/events`, { events }, { "idempotency-key": "doomed" });
    await session.settled();
    const { stored } = rig.server;
    const holders = async () => [
      ...(await stored.tablesHolding("canary-")),
      ...(await stored.blobsHolding("canary-")).map(() => "blob"),
    ];
    expect(await holders()).toEqual(["entries", "idempotency_keys", "blob", "blob"]);

    const stream = await rig.client.beta.sessions.events.stream(session.id);
    await rig.client.beta.sessions.delete(session.id);
    expect(typesOf(await Array.fromAsync(stream))).toEqual(["session.deleted"]);
    await until(() => !existsSync(session.folder));
    await expect.poll(holders, { timeout: 20_000 }).toEqual([]);
    await expect(session.retrieve()).rejects.toMatchObject({ status: 404 });
  });
});
