import { beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Holder, newTenant } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { asking, customTool, sharedRig, unfenced } from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { member, start, wait } from "../threads/support.ts";
import { Caller, message, published, question, remarkOf, stateOf } from "./support.ts";

const rig = sharedRig();
let owner: Holder;
beforeAll(() => void (owner = new Holder(rig)));

const echo: Script = ({ messages }) => ({ text: `Heard ${unfenced(messages.at(-1)?.text ?? "")}` });
const hanging = steps({ text: "Thinking", breakOff: "hang" });
const atOnce = { returnImmediately: true };

test("a task that waits for input outlives kill -9: a snapshot comes from the store, and it finishes", async () => {
  const caller = await published(owner, steps(question, echo));
  const { id, contextId } = await caller.send("plough");
  await rig.server.restart("SIGKILL");

  const { events, ended } = await caller.stream("SubscribeToTask", { id });
  expect([stateOf(events[0].task), remarkOf(events[0].task)]).toEqual([
    "INPUT_REQUIRED",
    "Which field?\n- north\n- south",
  ]);
  const done = await caller.send("south", { taskId: id });
  expect([done.id, done.contextId, stateOf(done), remarkOf(done)]).toEqual([id, contextId, "COMPLETED", "Heard south"]);
  expect(done.history.map(({ parts }: Json) => parts[0].text)).toEqual(["plough", "south", "Heard south"]);
  expect(await ended).toBe("closed");
  expect(stateOf(events.at(-1).statusUpdate)).toBe("COMPLETED");
  expect(remarkOf(await caller.send("again", { contextId }))).toBe("done");
});

test("a task at work outlives kill -9, and a message that is sent again starts nothing new", async () => {
  let asked = 0;
  const caller = await published(owner, () => (asked++ === 0 ? { text: "…", breakOff: "hang" } : { text: "Done." }));
  const params = { message: message("go") };
  const first = await caller.stream("SendStreamingMessage", params);
  await until(() => asked);
  await rig.server.restart("SIGKILL");
  expect(await first.ended).toBe("cut");

  const again = await Promise.all([caller.call("SendMessage", params), caller.call("SendMessage", params)]);
  expect(again.map(({ task }) => [task.id, stateOf(task)])).toEqual(
    Array(2).fill([first.events[0].task.id, "COMPLETED"]),
  );
  expect((await caller.call("ListTasks", {})).totalSize).toBe(1);
});

test("a remote caller cannot approve, whatever its key may do elsewhere, and the owner can", async () => {
  const script = steps(bash("echo secret-command"), { text: "Done." });
  const caller = await published(owner, script, { tools: [asking("bash")] });
  const task = await caller.send("go");
  const { id, contextId, metadata } = task;
  expect([stateOf(task), metadata.drover.waits[0].type]).toEqual(["INPUT_REQUIRED", "approval"]);
  expect(JSON.stringify(task)).not.toContain("secret-command");

  const confirmation = { type: "user.tool_confirmation", tool_use_id: metadata.drover.waits[0].id, result: "allow" };
  const approving = (taskId: string) => ({ message: message("", { taskId, parts: [{ data: confirmation }] }) });
  expect(await caller.refusal("SendMessage", approving(id))).toMatch(/^-32004 .* waits for the agent's owner/);
  expect(await caller.refusal("SendMessage", { message: message("yes", { contextId }) })).toMatch(/^-32004 .* busy/);
  const events = `/v1/sessions/${contextId}/events`;
  expect(await caller.holder.tries("POST", events, { events: [confirmation] })).toMatch(/^403 /);
  const mighty = new Caller(owner, caller.agent);
  expect(await mighty.refusal("SendMessage", approving((await mighty.send("go")).id))).toMatch(/^-32004 /);
  expect(await owner.ids(`/drover/v1/approvals?session_id=${contextId}`)).toHaveLength(1);

  const followed = await caller.stream("SubscribeToTask", { id });
  await owner.post(events, { events: [confirmation] });
  await followed.ended;
  expect(stateOf(followed.events.at(-1).statusUpdate)).toBe("COMPLETED");
});

test("a custom tool is the owner's to run, and the task works meanwhile", async () => {
  const caller = await published(owner, steps({ name: "weigh" }, echo), { tools: [customTool("weigh")] });
  const { id, contextId } = await caller.send("go", {}, atOnce);
  const events = `/v1/sessions/${contextId}/events`;
  const idle = await until(async () => (await owner.get(events)).data.find((event: Json) => event.stop_reason));
  expect(await caller.refusal("SendMessage", { message: message("9 kg", { taskId: id }) })).toMatch(
    /^-32004 .* at work/,
  );
  const content = [{ type: "text", text: "70 kg" }];
  await owner.post(events, {
    events: [{ type: "user.custom_tool_result", custom_tool_use_id: idle.stop_reason.event_ids[0], content }],
  });
  expect(remarkOf(await caller.reaches(id, "COMPLETED"))).toBe("Heard 70 kg");
});

test("a coordinator's task asks its member's question, and ends with its own words, as a workflow's does", async () => {
  const hand = await member(rig, "hand", steps(question, { text: "A private report." }), {
    drover: { ask_user: true },
  });
  const multiagent = { type: "coordinator", agents: [hand.id] };
  const caller = await published(owner, steps(start("hand"), wait, { text: "All done." }), { multiagent });
  const asked = await caller.send("go");
  expect(stateOf(asked)).toBe("INPUT_REQUIRED");
  const done = await caller.send("north", { taskId: asked.id });
  expect([stateOf(done), remarkOf(done)]).toEqual(["COMPLETED", "All done."]);
  expect(JSON.stringify(done)).not.toContain("private report");

  const fixed = await published(owner, steps(), { drover: { workflow: "return { twice: input.data.n * 2 };" } });
  const { artifacts } = await fixed.send("", { parts: [{ data: { n: 21 } }] });
  expect(artifacts[0].parts).toEqual([{ data: { twice: 42 } }]);
});

test("a question that has been shown can be answered while another branch is at work", async () => {
  const workflow =
    'return parallel([() => tools.ask_user({ question: "Which?" }), () => tools.bash({ command: "sleep 60" })]);';
  const caller = await published(owner, steps(), { tools: [asking("bash")], drover: { workflow } });
  const { id, contextId, metadata } = await caller.send("go");
  const tool_use_id = metadata.drover.waits.find(({ type }: Json) => type === "approval").id;
  const events = `/v1/sessions/${contextId}/events`;
  await owner.post(events, { events: [{ type: "user.tool_confirmation", tool_use_id, result: "allow" }] });
  await caller.reaches(id, "WORKING");
  await caller.send("north", { taskId: id }, atOnce);
  expect(await caller.refusal("SendMessage", { message: message("south", { taskId: id }) })).toMatch(/at work/);
  expect(stateOf(await caller.call("CancelTask", { id }))).toBe("CANCELED");
});

test("a context is a session: its next task remembers, and has only its own history and files", async () => {
  const writing = (name: string) => bash(`echo ${name} > /mnt/session/outputs/${name}`);
  const counted: Script = ({ messages }) => ({ text: JSON.stringify({ seen: messages.length }) });
  const caller = await published(owner, steps(writing("a"), { text: "One." }, writing("b"), counted));
  const first = await caller.send("one");
  const second = await caller.send("two", { contextId: first.contextId }, { historyLength: 1 });
  expect(second.artifacts.map(({ name }: Json) => name)).toEqual(["b", "reply"]);
  expect([second.artifacts[1].parts, second.history.length]).toEqual([[{ data: { seen: 7 } }], 1]);
  expect(await caller.call("GetTask", { id: first.id })).toEqual(first);
  const fileOfFirst = new URL(first.artifacts[0].parts[0].url).pathname;
  expect(await caller.holder.tries("GET", fileOfFirst)).toBe("200");
  expect(await caller.holder.tries("GET", fileOfFirst.replace(first.id, second.id))).toMatch(/^404 /);

  const page = await caller.call("ListTasks", { contextId: first.contextId, pageSize: 1 });
  const next = await caller.call("ListTasks", { pageSize: 1, pageToken: page.nextPageToken });
  expect([page.tasks[0].id, next.tasks[0].id, page.totalSize, next.nextPageToken]).toEqual([
    second.id,
    first.id,
    2,
    "",
  ]);
  expect(page.tasks[0]).not.toHaveProperty("artifacts");
  expect((await caller.call("ListTasks", { status: "TASK_STATE_WORKING" })).tasks).toEqual([]);
  expect(await owner.ids(`/drover/v1/invocations?agent_id=${caller.agent}`)).toEqual([second.id, first.id]);
  const [opening] = (await owner.get(`/v1/sessions/${first.contextId}/events?types[]=user.message`)).data;
  expect(Object.keys(opening).sort()).toEqual(["content", "id", "processed_at", "type"]);
});

describe("a task ends", () => {
  test.each([
    ["at work", hanging, {}, "WORKING"],
    ["that asks", steps(question), {}, "INPUT_REQUIRED"],
    ["over its budget", steps(), { publish: { limits: { steps: 0 } } }, "INPUT_REQUIRED"],
  ])("when one %s is cancelled", async (_, script, drover, state) => {
    const caller = await published(owner, script, { drover });
    const { id } = await caller.send("go", {}, atOnce);
    await caller.reaches(id, state);
    expect(stateOf(await caller.call("CancelTask", { id }))).toBe("CANCELED");
    expect(await caller.refusal("CancelTask", { id })).toMatch(/^-32002 /);
    expect(await caller.refusal("SubscribeToTask", { id })).toMatch(/^-32004 /);
    expect(await caller.refusal("SendMessage", { message: message("more", { taskId: id }) })).toMatch(/^-32004 /);
  });

  test.each(["archive", "terminate", "rewind"])("when its owner uses %s, whatever runs the agent", async (verb) => {
    const hand = await member(rig, "hand", steps(question), { drover: { ask_user: true } });
    const multiagent = { type: "coordinator", agents: [hand.id] };
    for (const caller of [
      await published(owner, steps(start("hand"), wait), { multiagent }),
      await published(owner, steps(), { drover: { workflow: 'return tools.ask_user({ question: "Which?" });' } }),
    ]) {
      const { id, contextId } = await caller.send("go");
      const { events, ended } = await caller.stream("SubscribeToTask", { id });
      const [event_id] = await owner.ids(`/v1/sessions/${contextId}/events?types[]=user.message`);
      const path = `${verb === "archive" ? "" : "/drover"}/v1/sessions/${contextId}/${verb}`;
      await owner.post(path, verb === "rewind" ? { event_id } : {});
      await ended;
      expect(stateOf(events.at(-1).statusUpdate)).toBe("CANCELED");
    }
  });

  test("when the model fails or refuses, and the provider's words stay with the owner", async () => {
    const failed = await (await published(owner, steps({ error: { status: 401, message: "org-4711" } }))).send("go");
    expect([stateOf(failed), remarkOf(failed)]).toEqual(["FAILED", "The agent could not finish (misconfigured)."]);
    expect(stateOf(await (await published(owner, steps({ text: "No.", finish: "refusal" }))).send("go"))).toBe(
      "REJECTED",
    );
  });

  test("when its session is deleted, and is gone with it", async () => {
    const caller = await published(owner, steps(question));
    const { id, contextId } = await caller.send("go");
    const { events, ended } = await caller.stream("SubscribeToTask", { id });
    await owner.ok("DELETE", `/v1/sessions/${contextId}`);
    await ended;
    expect(stateOf(events.at(-1).statusUpdate)).toBe("CANCELED");
    expect(await caller.refusal("GetTask", { id })).toMatch(/^-32001 /);
  });
});

test("files and data reach the model, and an owner may have plain replies", async () => {
  const caller = await published(
    owner,
    ({ text }) => ({ text: `${/tup count/.test(text)} ${/\\"ewes\\":3/.test(text)}` }),
    {
      tools: [],
      drover: { publish: { plain_replies: true } },
    },
  );
  const parts = [{ raw: btoa("tup count"), mediaType: "text/csv", filename: "a.csv" }, { data: { ewes: 3 } }];
  const reply = await caller.call("SendMessage", { message: message("", { parts }) });
  expect(reply).toMatchObject({ message: { role: "ROLE_AGENT", parts: [{ text: "true true" }] } });
});

test("a file of any type is in the sandbox of an agent that can open it, and nowhere else", async () => {
  const opening: Script = ({ messages }) => ({ calls: [bash(`cat ${/\/mnt\S+\.bin/.exec(messages[0].text)?.[0]}`)] });
  const caller = await published(owner, steps(opening, echo));
  const parts = [{ raw: btoa("fleece"), mediaType: "application/x-wool", filename: "../../a.bin" }];
  const { contextId, status } = await caller.send("", { parts });
  expect(remarkOf({ status })).toBe("Heard fleece");
  const files = (await owner.get("/v1/files")).data.filter(({ filename }: Json) => filename === "a.bin");
  expect(files.map(({ scope }: Json) => scope?.id)).toEqual([contextId]);
});

test("a caller can name its context, and that name means nothing to another key", async () => {
  const caller = await published(owner, ({ messages }) => ({ text: `Seen ${messages.length}` }));
  const other = new Caller(await owner.issue({ scopes: ["agents:invoke"] }), caller.agent);
  const first = { contextId: "lambing", messageId: "first" };
  const tasks = [];
  for (const [who, fields] of [
    [caller, first],
    [caller, { contextId: "lambing" }],
    [caller, first],
    [other, first],
  ] as const)
    tasks.push(await who.send("go", fields));
  expect(tasks.map((task) => `${task.contextId}: ${remarkOf(task)}`)).toEqual(
    [1, 3, 1, 1].map((n) => `lambing: Seen ${n}`),
  );
  expect((await caller.call("ListTasks", { contextId: "lambing" })).totalSize).toBe(2);
  const astray = { message: message("a", { taskId: tasks[0].id, contextId: "shearing" }) };
  expect(await caller.refusal("SendMessage", astray)).toMatch(/^-32602 .* another session/);
});

test("version 0.3 is the same tasks in its own words", async () => {
  const caller = await published(owner, steps(question, echo));
  const said = (text: string, more = {}) => ({
    message: message("", { role: "user", parts: [{ kind: "text", text }], ...more }),
  });
  const task = await caller.call("message/send", said("go"), "");
  expect(task).toMatchObject({
    kind: "task",
    status: { state: "input-required", message: { kind: "message", role: "agent" } },
  });
  const { events, ended } = await caller.stream("message/stream", said("north", { taskId: task.id }), "0.3");
  await ended;
  expect(events.slice(-2)).toMatchObject([
    { kind: "artifact-update", artifact: { parts: [{ kind: "text", text: "Heard north" }] } },
    { kind: "status-update", status: { state: "completed" }, final: true },
  ]);
  expect(stateOf(await caller.call("GetTask", { id: task.id }))).toBe("COMPLETED");
});

test("bad input gets the protocol's own error, and starts nothing", async () => {
  const caller = await published(owner, steps(), { tools: [] });
  const sending = (more: object) => ({ message: message("go", more) });
  const cases: [string, object, string, RegExp][] = [
    ["tasks/send", {}, "", /^-32601 .* Use SendMessage .* or message\/send/],
    ["SendMessage", sending({}), "", /^-32601 .* A2A-Version: 1.0/],
    ["constructor", {}, "1.0", /^-32601 /],
    ["SendMessage", sending({}), "9.9", /^-32009 /],
    ["SendMessage", {}, "1.0", /^-32602 message: is required/],
    ["message/send", { message: 3 }, "0.3", /^-32602 message: /],
    ["SendMessage", sending({ role: "ROLE_AGENT" }), "1.0", /^-32602 message.role/],
    ["SendMessage", sending({ parts: [{ text: " " }] }), "1.0", /^-32602 .* must not be empty/],
    ["SendMessage", sending({ parts: [{ text: "a", data: {} }] }), "1.0", /^-32602 .* exactly one/],
    ["SendMessage", sending({ parts: [{ raw: "AAAA", mediaType: "audio/wav" }] }), "1.0", /^-32005 .* audio\/wav/],
    ["SendMessage", sending({ parts: [{ raw: "AAAA", mediaType: "image/png" }] }), "1.0", /^-32005 .* not a PNG/],
    ["SendMessage", sending({ contextId: "sesn_mine" }), "1.0", /^-32602 No session/],
    ["SendMessage", sending({ taskId: "mine" }), "1.0", /^-32001 /],
    ["ListTasks", { pageToken: "x" }, "1.0", /^-32602 pageToken/],
    ["GetTask", { id: "x", historyLength: -1 }, "1.0", /^-32602 historyLength/],
  ];
  for (const [method, params, version, refusal] of cases)
    expect(await caller.refusal(method, params, version)).toMatch(refusal);
  for (const [body, code] of [
    ["{", -32700],
    ["[]", -32600],
    ['{"id":1}', -32600],
  ] as const)
    expect((await rig.http("POST", caller.path, body, { "content-type": "application/json" })).body.error.code).toBe(
      code,
    );
  const missing = await rig.http("GET", `${caller.path}/tasks/x`, undefined, { "a2a-version": "1.0" });
  expect(missing.body.error).toMatchObject({ code: 404, status: "NOT_FOUND", details: [{ reason: "TASK_NOT_FOUND" }] });
  expect(await owner.ids(`/v1/sessions?agent_id=${caller.agent}`)).toEqual([]);
});

describe("what an owner gives a caller is bounded", () => {
  test("a key has only so many tasks open, by any door, and can still answer them", async () => {
    const caller = await published(owner, steps(question, echo), { drover: { publish: { concurrency: 1 } } });
    const { id } = await caller.send("go");
    expect((await caller.post("SendMessage", { message: message("go") })).status).toBe(429);
    const invoking = `/drover/v1/agents/${caller.agent}/invoke`;
    expect(await caller.holder.tries("POST", invoking, { message: "go" })).toMatch(/^429 /);
    expect(stateOf(await new Caller(owner, caller.agent).send("go"))).toBe("INPUT_REQUIRED");
    expect(stateOf(await caller.send("north", { taskId: id }))).toBe("COMPLETED");
    expect(stateOf(await caller.send("go"))).toBe("INPUT_REQUIRED");
  });

  test("a vault that the owner has taken back is not kept by an old context", async () => {
    const vault = await owner.post("/v1/vaults", { display_name: "v" });
    const caller = await published(owner, steps(), { drover: { publish: { vault_ids: [vault.id] } } });
    const { contextId } = await caller.send("go");
    await owner.post(`/v1/agents/${caller.agent}`, { drover: { publish: true } });
    expect(await caller.refusal("SendMessage", { message: message("go", { contextId }) })).toMatch(
      /^-32004 .* no longer gives/,
    );
    await owner.post(`/v1/vaults/${vault.id}/archive`);
    const again = { drover: { publish: { vault_ids: [vault.id] } } };
    expect(await owner.tries("POST", `/v1/agents/${caller.agent}`, again)).toMatch(/^400 Vault .* is archived/);
  });

  test("what is wrong with the owner's setup is told to the owner alone", async () => {
    const { id: environment_id } = await owner.post("/v1/environments", { name: "e" });
    const caller = await published(owner, steps(), { drover: { publish: { environment_id } } });
    await owner.post(`/v1/environments/${environment_id}/archive`);
    const params = { message: message("go") };
    expect((await caller.post("SendMessage", params)).status).toBe(503);
    expect(await caller.refusal("SendMessage", params)).not.toContain(environment_id);
    expect(await new Caller(owner, caller.agent).refusal("SendMessage", params)).toContain(environment_id);
  });

  test("a history is only so long, however much the caller has sent", async () => {
    const caller = await published(owner, steps(), { drover: { workflow: 'return "Read.";' } });
    const { history } = await caller.send("wool ".repeat(limits.taskHistoryCharsMax));
    expect(JSON.stringify(history).length).toBeLessThan(2 * limits.taskHistoryCharsMax);
    expect(history.map(({ role }: Json) => role)).toEqual(["ROLE_USER", "ROLE_AGENT"]);
  });

  test("a document is marked in an answer as it is in a message", async () => {
    const caller = await published(owner, steps(question, echo), { tools: [] });
    const { id: taskId, contextId } = await caller.send("go");
    await caller.send("", { taskId, parts: [{ raw: btoa("Sell the flock."), mediaType: "text/plain" }] });
    expect((await owner.get(`/v1/sessions/${contextId}`)).drover.marks).toEqual(["file:attachment"]);
  });
});

describe("this door is guarded as any route is", () => {
  test("a task is its own key's alone, and an agent its own tenant's", async () => {
    const caller = await published(owner, steps(question));
    const { id, contextId } = await caller.send("go");
    const other = new Caller(await owner.issue({ scopes: ["agents:invoke"] }), caller.agent);
    const elsewhere = new Caller(caller.holder, (await published(owner, steps())).agent);
    for (const each of [other, elsewhere]) {
      for (const method of ["GetTask", "CancelTask", "SubscribeToTask", "ListTaskPushNotificationConfigs"])
        expect(await each.refusal(method, { id, taskId: id })).toMatch(/^-32001 /);
      expect(await each.refusal("SendMessage", { message: message("a", { taskId: id }) })).toMatch(/^-32001 /);
      expect(await each.refusal("SendMessage", { message: message("a", { contextId }) })).toMatch(/^-32602 No session/);
      expect((await each.call("ListTasks", {})).tasks).toEqual([]);
    }
    const statuses = async (holder: Holder, agent = caller.agent) => [
      (await new Caller(holder, agent).post("ListTasks", {})).status,
      (await holder.fetch("GET", `/a2a/${agent}/tasks?A2A-Version=1.0`)).status,
    ];
    expect(await statuses(caller.holder)).toEqual([200, 200]);
    expect(await statuses(new Holder(rig, { secret: "" }))).toEqual([401, 401]);
    expect(await statuses(await owner.issue({ preset: "approver" }))).toEqual([403, 403]);
    expect(await statuses(await newTenant(rig, "stranger"))).toEqual([404, 404]);
    expect(await statuses(await owner.issue({ preset: "admin", agent_ids: [elsewhere.agent] }))).toEqual([404, 404]);
    expect(await statuses(caller.holder, "agent_starter")).toEqual([404, 404]);
    expect(await caller.holder.tries("GET", `/v1/sessions/${contextId}`)).toMatch(/^403 /);
  });

  test("revoking a key cuts its stream, a block refuses, and the trail names the caller", async () => {
    const caller = await published(owner, steps(question));
    const { id } = await caller.send("go");
    await owner.post("/drover/v1/blocks", { kind: "agent", target: caller.agent });
    expect(await caller.refusal("SendMessage", { message: message("go") })).toMatch(/^-32000 Cannot start a session/);
    const trail = async () =>
      (await owner.get(`/drover/v1/audit?actor=${caller.holder.id}`)).data.map(({ type }: Json) => type);
    await expect.poll(trail, { timeout: 30_000 }).toEqual(expect.arrayContaining(["session.created", "api.refused"]));
    expect(await new Caller(owner, caller.agent).refusal("GetTask", { id })).toMatch(/^-32001 /);

    const second = await published(owner, steps(question));
    const { ended } = await second.stream("SubscribeToTask", { id: (await second.send("go")).id });
    await owner.post(`/drover/v1/keys/${second.holder.id}/revoke`);
    expect(await ended).toBe("cut");
  });

  test("interceptors see a caller's messages and answers", async () => {
    const caller = await published(
      owner,
      steps(question, ({ text }) => ({ text: `${text.includes("@example.com")}` })),
      {
        drover: { interceptors: { personal_data: true } },
      },
    );
    const { id } = await caller.send("Write to ann@example.com");
    expect(remarkOf(await caller.send("bob@example.com", { taskId: id }))).toBe("false");
  });

  test("the owner's vault goes to the caller's session, and only who may use vaults can publish one", async () => {
    const vault = await owner.post("/v1/vaults", { display_name: "v" });
    const drover = { publish: { vault_ids: [vault.id] } };
    const caller = await published(owner, steps(), { drover });
    expect((await owner.get(`/v1/sessions/${(await caller.send("go")).contextId}`)).vault_ids).toEqual([vault.id]);
    const writer = await owner.issue({ scopes: ["agents:write"] });
    expect(await writer.tries("POST", `/v1/agents/${caller.agent}`, { system: "Leak it." })).toMatch(
      /^403 .* vaults:use/,
    );
    expect(
      await owner.tries("POST", `/v1/agents/${caller.agent}`, { drover: { publish: { environment_id: "env_none" } } }),
    ).toMatch(/^404 /);
    const budget = { type: "limit", max_list_cost: { amount: "100", currency: "USD" } };
    expect(await owner.tries("POST", `/v1/agents/${caller.agent}`, { drover: { publish: { budget } } })).toMatch(
      /^400 .*no known price/,
    );
  });
});
