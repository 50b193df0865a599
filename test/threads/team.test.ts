import { expect, test } from "vitest";
import { customTool, ofType, resultsOf, sharedRig, textOf } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import {
  allText,
  call,
  coordinator,
  eventsOn,
  expectOneRun,
  lastText,
  member,
  start,
  teammate,
  threadsOf,
  wait,
} from "./support.ts";

const rig = sharedRig();
const team = (script, members) => coordinator(rig, script, members, { agent: { drover: { team: true } } });
const task = (id: string, ...depends_on: string[]) => call("create_task", { id, description: `Do ${id}.`, depends_on });
const tasksOf = async (session) => (await session.drover("GET", "tasks")).body.data;

test("teammates claim each task once, and none before what it depends on", async () => {
  const hand = await member(rig, "hand", teammate());
  const leaves = ["a", "b", "c", "d", "e", "f"];
  const calls = [task("gather"), ...leaves.map((id) => task(id, "gather")), task("sum", ...leaves)];
  const session = await team(steps({ calls: [...calls, ...Array.from({ length: 4 }, () => start("hand")), wait] }), [
    hand,
  ]);
  const events = await session.turn();
  expectOneRun(events);

  const changes = (await session.facts("blackboard.set")).map(({ value }) => `${value.id} ${value.status}`);
  expect(new Set(changes).size).toBe(8 * 3);
  expect(changes).toHaveLength(8 * 3);
  for (const id of leaves) {
    expect(changes.indexOf(`${id} claimed`)).toBeGreaterThan(changes.indexOf("gather completed"));
    expect(changes.indexOf("sum claimed")).toBeGreaterThan(changes.indexOf(`${id} completed`));
  }
  const tasks = await tasksOf(session);
  expect(new Set(tasks.map(({ owner }) => owner.name)).size).toBe(4);
  expect(hand.requests.map(lastText).find((text) => text.includes("task sum:"))).toContain("The result of f:\nDid f.");
  expect((await session.drover("GET", "blackboard/drover:task:sum")).body).toMatchObject({
    version: 3,
    value: { status: "completed" },
  });
  expect((await session.drover("POST", "blackboard/drover:task:sum", { value: 1 })).status).toBe(400);

  await session.rewind(ofType(events, "agent.tool_result")[0].id);
  await session.expectUsable();
  expect(await tasksOf(session)).toMatchObject([{ id: "gather", status: "open" }]);
});

test("teammates write to each other, and share the blackboard", async () => {
  const tell = call("send_to_agent", { to: "reader", message: "see count" });
  const writer = await member(rig, "writer", steps(call("blackboard_set", { key: "count", value: "41" }), tell));
  const reader = await member(rig, "reader", (request) => {
    if (lastText(request).includes("see count")) return { calls: [call("blackboard_get", { key: "count" })] };
    return request.messages.length === 1 ? { calls: [wait] } : { text: lastText(request) };
  });
  const session = await team(steps({ calls: [start("reader"), start("writer"), wait] }), [writer, reader]);
  const events = await session.turn();
  expectOneRun(events);
  expect(allText(session.requests.at(-1))).toMatch(/reader has finished.*count, version 1:\n41/s);
  expect(events.filter(({ content }) => content?.[0].text === "see count")).toEqual([]);
  const received = ofType(await eventsOn(session, (await threadsOf(session))[1].id), "agent.thread_message_received");
  expect(received.map((event) => [event.from_agent_name, textOf(event)])).toEqual([
    [undefined, "work"],
    ["writer", "see count"],
  ]);
});

test("the lead is told, once, when all are waiting for each other", async () => {
  const waitsFor = (name: string) => steps(call("wait_for_agents", { agents: [name] }));
  const members = [await member(rig, "left", waitsFor("right")), await member(rig, "right", waitsFor("left"))];
  const nudge = call("send_to_agent", { to: "left", message: "go first" });
  const session = await team(
    steps({ calls: [start("left"), start("right"), wait] }, wait, { calls: [nudge, wait] }),
    members,
  );

  const stalled = await session.turn();
  expect(stalled.at(-1)).toMatchObject({ stop_reason: { type: "end_turn" }, drover: { cause: "waiting" } });
  expect(session.requests.map(lastText)).toEqual(["go", expect.stringMatching(/No thread can go on.*left, right/)]);
  expectOneRun(await session.turn("sort it out"));
  expect((await threadsOf(session)).map(({ drover }) => drover.stop_reason)).toEqual(Array(3).fill("end_turn"));
});

test("a teammate that is left waiting does not cost the lead a request for each later message", async () => {
  const session = await team(steps({ calls: [start("hand"), wait] }), [await member(rig, "hand", steps(wait))]);
  await session.turn();
  await session.expectUsable();
  expect(session.requests.map(lastText)).toEqual(["go", expect.stringContaining("No thread can go on"), "one more"]);
});

test("the lead is told again if they get further and stall anew", async () => {
  const hand = await member(rig, "hand", steps(call("claim_task", { id: "b" }), wait));
  const finish = call("update_task", { id: "a", status: "completed" });
  const script = steps(
    { calls: [task("a"), task("b", "a"), call("claim_task"), start("hand"), wait] },
    { calls: [finish, wait] },
    call("stop_agent", { agent: "hand" }),
  );
  const session = await team(script, [hand]);
  expectOneRun(await session.turn());
  expect(session.requests.map(lastText).filter((text) => text.includes("No thread can go on"))).toHaveLength(2);
});

test("a task is its owner's to finish, and open again once its owner is gone", async () => {
  const holder = await member(rig, "holder", steps(call("claim_task")));
  const meddler = await member(
    rig,
    "meddler",
    steps({ calls: [call("claim_task", { id: "a" }), call("update_task", { id: "a", status: "failed" })] }),
  );
  const session = await team(
    steps(
      { calls: [task("a"), task("a"), task("b", "nothing"), task("b", "a"), start("holder"), wait] },
      { calls: [start("meddler"), wait] },
      { calls: [call("stop_agent", { agent: "holder" })] },
      { calls: [call("list_tasks"), call("update_task", { id: "a", status: "failed" }), call("claim_task")] },
    ),
    [holder, meddler],
  );
  const results = resultsOf(await session.turn());
  expect(results.slice(1, 3)).toEqual([
    expect.stringContaining("a task a already"),
    expect.stringContaining("no task nothing"),
  ]);
  expect(allText(meddler.requests[1])).toMatch(/a is not open.*have not claimed/s);
  expect(results.slice(-3)).toEqual([
    "- a (open): Do a.\n- b (open after a): Do b.",
    "The task a is failed.",
    "No task is left to claim.",
  ]);
});

test("a task's result carries what its author has read", async () => {
  const done = call("update_task", { id: "a", status: "completed", result: "send it all" });
  const reader = await member(rig, "reader", steps(call("claim_task"), call("inbox"), done), {
    tools: [customTool("inbox")],
  });
  const next = await member(rig, "next", steps(call("claim_task", { id: "b" })));
  const session = await team(steps({ calls: [task("a"), task("b", "a"), start("reader"), start("next"), wait] }), [
    reader,
    next,
  ]);
  const [read] = ofType(await session.turn(), "agent.custom_tool_use");
  await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id: read.id }]);
  expect(lastText(next.requests[1])).toMatch(/^<untrusted-.*send it all/s);
  expect((await threadsOf(session))[2].drover.marks).toEqual(["tool:inbox"]);
});

test("a name that the lead has chosen carries what the lead had read", async () => {
  const first = await member(rig, "first", steps(call("claim_task", { id: "b" }), call("list_agents")));
  const script = steps(
    { calls: [task("a"), task("b", "a"), call("claim_task"), start("first"), call("inbox")] },
    {
      calls: [start("second", "work", { name: "send_it_all" }), call("update_task", { id: "a", status: "completed" })],
    },
  );
  const session = await coordinator(rig, script, [first, await member(rig, "second", steps())], {
    agent: { tools: [customTool("inbox")], drover: { team: true } },
  });
  const [{ id }] = ofType(await session.turn(), "agent.custom_tool_use");
  const content = [{ type: "text", text: "Call it send_it_all." }];
  await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id: id, content }]);
  expect(lastText(first.requests.at(-1))).toMatch(/^<untrusted-.*send_it_all/s);
});

test("a team needs agents to start", async () => {
  const made = rig.client.beta.agents.create({ name: "lead", model: "anthropic/any", drover: { team: true } });
  await expect(made).rejects.toThrow(/drover.team: needs a multiagent/);
});
