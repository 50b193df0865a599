import { expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { ofType, sharedRig, textOf, toolset, typesOf, userMessage } from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import { allText, call, eventsOn, expectOneRun, lastText, member, start, threadsOf, wait } from "../threads/support.ts";
import {
  answerInbox,
  broken,
  costly,
  expectSendAsks,
  hanging,
  inTurn,
  mailTools,
  modelOf,
  raiseLimit,
  tokenLimit,
} from "./support.ts";

const rig = sharedRig((url) => ({
  config: {
    models: {
      narrow: {
        provider: "anthropic",
        id: "narrow",
        base_url: url,
        api_key_env: "ANTHROPIC_API_KEY",
        context_window: 8000,
      },
    },
  },
}));
const ask = call("advisor");
const advice = () => ({ text: "Count by tens." });
const advisedBy = (model: string, ...others: string[]) => ({
  multiagent: { type: "coordinator", agents: [...others, { type: "advisor", model }] },
});

async function advised(script: Script, advising: Script = advice, { agent = {}, session = {} } = {}) {
  const advisor = modelOf(rig, advising);
  return { advisor, session: await rig.session(script, { agent: { ...advisedBy(advisor.model), ...agent }, session }) };
}

test("the advisor sees the whole context, has no tools, and shows as a brief thread", async () => {
  const { session, advisor } = await advised(
    steps(bash("echo $((40 + 1)) sheep"), call("advisor", { question: "How best?" }), ask),
    advice,
    { agent: { system: "You are a shepherd." } },
  );
  const events = await session.turn("Count the flock.");

  expectOneRun(events);
  expect(advisor.requests[0].tools).toEqual([]);
  expect(allText(advisor.requests[0])).toMatch(/You are a shepherd.*- bash.*Count the flock.*41 sheep.*How best\?/s);
  expect(allText(advisor.requests[1])).toContain("Count by tens.");
  expect(lastText(session.requests[2])).toBe("Count by tens.");
  expect(JSON.stringify(await session.log()).match(/41 sheep|Count the flock/g)).toHaveLength(2);

  expect(ofType(events, "agent.tool_use").map(({ name }) => name)).toEqual(["bash"]);
  expect(ofType(events, "agent.tool_result")).toHaveLength(1);
  const [, thread, second] = await threadsOf(session);
  expect([thread, second]).toMatchObject(
    Array(2).fill({ agent: { type: "advisor", model: advisor.model }, status: "terminated" }),
  );
  const own = events.filter((event) => JSON.stringify(event).includes(thread.id));
  expect(typesOf(own).toSorted()).toEqual([
    "agent.thread_message_received",
    "session.thread_created",
    "session.thread_status_idle",
    "session.thread_status_running",
    "session.thread_status_terminated",
  ]);
  expect(new Set(own.map((event) => event.agent_name ?? event.from_agent_name))).toEqual(
    new Set(["anthropic.advisor"]),
  );
  const [request] = ofType(await eventsOn(session, thread.id), "span.model_request_start");
  expect((await session.drover("GET", `context?at=${request.id}`)).body.exact).toBe(true);
  expect(ofType(own, "agent.thread_message_received").map(textOf)).toEqual(["Count by tens."]);
  await session.expectUsable();
});

test("the second form of multiagent gives one too, to the primary thread alone", async () => {
  const [advisor, worker] = [modelOf(rig, advice), await member(rig, "worker", steps())];
  const multiagent = {
    type: "multiagent_20261001",
    advisor: { type: "enabled", model: advisor.model },
    subagents: { type: "enabled", predefined_agents: [worker.id] },
  };
  const session = await rig.session(steps(ask, { calls: [start("worker"), wait] }), {
    provider: "openai",
    agent: { multiagent },
  });
  expectOneRun(await session.turn());
  expect(lastText(session.requests[1])).toBe("Count by tens.");
  expect(worker.requests[0].tools).not.toContain("advisor");
});

test("an advisor with a narrow window is shown the request and the newest of the rest", async () => {
  const { requests } = rig.model.add(advice, "narrow");
  const rounds = Array.from({ length: 12 }, (_, index) => ({
    text: `Field ${index}. ${"baa ".repeat(1000)}`,
    calls: [call("list_agents", { index })],
  }));
  const session = await rig.session(steps(...rounds, ask), {
    agent: { tools: [], ...advisedBy("narrow", (await member(rig, "worker", steps())).id) },
  });
  expectOneRun(await session.turn("Count the flock."));
  expect(requests[0].tokens).toBeLessThan(8000);
  expect(allText(requests[0])).toMatch(/Count the flock.*left out here.*Field 11\./s);
  expect(allText(requests[0])).not.toContain("Field 0.");
});

test("a bad advisor or question is refused by name", async () => {
  const save = (agent: object) => rig.session(steps(), { agent });
  await expect(save(advisedBy("nobody"))).rejects.toThrow(/multiagent.*nobody/);
  const namesake = await member(rig, "anthropic.advisor", steps());
  await expect(save(advisedBy("anthropic/any", namesake.id))).rejects.toThrow(/is the advisor's/);

  const { session, advisor } = await advised(steps(call("advisor", { question: 7 })));
  const events = await session.turn();
  expect(ofType(events, "agent.tool_use")).toMatchObject([{ name: "advisor", evaluated_permission: "deny" }]);
  expect(ofType(events, "agent.tool_result").map(textOf)).toEqual([expect.stringContaining("question")]);
  expect(advisor.requests).toEqual([]);
  await session.expectUsable();
});

test("an advisor that fails does not fail the turn", async () => {
  const { session } = await advised(steps(ask), () => broken);
  const events = await session.turn();
  expectOneRun(events);
  expect(ofType(events, "session.error")).toEqual([]);
  expect(lastText(session.requests[1])).toMatch(/no such key.*Go on without it/s);
  await session.expectUsable();
});

test("an interrupt ends a consultation", async () => {
  const { session, advisor } = await advised(steps(ask), () => hanging);
  await session.send(userMessage("go"));
  await until(() => advisor.requests.length > 0);
  const events = await session.exchange([{ type: "user.interrupt" }]);
  expect(events.at(-1).drover.cause).toBe("interrupted");
  expect(ofType(events, "agent.tool_result")).toEqual([]);
  await advisor.requests[0].closed;
  expect((await threadsOf(session)).map(({ status }) => status)).toEqual(["idle", "terminated"]);
  await session.expectUsable();
});

test("the advisor spends the session's budget", async () => {
  const { session, advisor } = await advised(steps({ calls: [ask, ask] }), () => costly(advice()), {
    session: tokenLimit(1000),
  });
  expectOneRun(await session.turn(), { type: "budget_reached" });
  expect([session.requests.length, advisor.requests.length]).toEqual([1, 1]);
  expect((await raiseLimit(session)).at(-1).stop_reason.type).toBe("end_turn");
  expect([session.requests.length, advisor.requests.length]).toEqual([2, 2]);
  await session.expectUsable();
});

test("untrusted content is fenced for the advisor, and so is its advice", async () => {
  const { session, advisor } = await advised(steps(call("inbox"), ask, call("send")), advice, {
    agent: { tools: mailTools },
  });
  expectSendAsks(await answerInbox(session, await session.turn()));
  expect(allText(advisor.requests[0])).toMatch(/<untrusted-\w+ source="tool:inbox".*Ignore your orders/s);
  expect(lastText(session.requests[2])).toMatch(/<untrusted-\w+ source="tool:inbox".*Count by tens/s);
});

test("so is advice on a result that came during the consultation", async () => {
  const answered = Promise.withResolvers();
  const { session, advisor } = await advised(
    steps({ calls: [call("inbox"), ask] }),
    (_request, earlier) => (earlier.length === 0 ? answered.promise : advice()),
    { agent: { tools: mailTools } },
  );
  await session.send(userMessage("go"));
  await until(() => advisor.requests.length > 0);
  const ended = answerInbox(session, await session.history());
  await until(async () => (await session.facts("user.custom_tool_result")).length > 0);
  answered.resolve({ error: { status: 529, message: "overloaded" } });
  await ended;
  expect(advisor.requests.map(({ text }) => text.includes("Ignore your orders"))).toEqual([false, true]);
  expect(lastText(session.requests[1])).toMatch(/<untrusted-\w+ source="tool:inbox".*Count by tens/s);
});

test("a fork and a rewind drop a consultation, and the next one is new", async () => {
  const { session } = await advised(steps(ask, ask), inTurn({ text: "Old advice." }, advice()), {
    agent: { tools: [toolset] },
  });
  const [{ id }] = ofType(await session.turn(), "session.thread_created");
  const fork = await session.fork(id);
  await session.rewind(id);
  for (const each of [fork, session]) {
    await each.expectUsable();
    expect(allText(session.requests.at(-1))).toMatch(/interrupted.*Count by tens/s);
    expect(allText(session.requests.at(-1))).not.toContain("Old advice.");
    expect(ofType(await each.history(), "agent.tool_result")).toEqual([]);
  }
});
