import { describe, expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { asking, customTool, ofType, resultsOf, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

// A dollar for 10,000 input tokens, and output is free.
const priced = (id) => ({ provider: "anthropic", id, price: { input: 100, output: 0 } });
const rig = sharedRig((url) => ({
  config: {
    models: {
      priced: priced("priced"),
      uncounted: { ...priced("uncounted"), provider: "openai-compatible", base_url: `${url}/v1` },
    },
  },
}));

const cents = (amount) => ({ type: "limit", max_list_cost: { amount: `${amount}`, currency: "USD" } });
const busy = (count, usage = { input: 100, output: 5 }) =>
  steps(...Array.from({ length: count }, (_, n) => ({ calls: [bash(`echo ${n} >> n`)], usage })));
const update = (session, params) => rig.client.beta.sessions.update(session.id, params);
const control = async (session, verb) => (await session.drover("POST", verb)).body;
const phase = async (session) => (await session.retrieve()).drover.phase;

async function budgeted(script, budget, model = "priced") {
  const { requests } = rig.model.add(script, model);
  return Object.assign(await rig.session(steps(), { agent: { model }, session: { budget } }), { requests });
}

describe("a cost budget", () => {
  test("stops before the request that it does not cover, and the turn goes on when it is raised", async () => {
    const session = await budgeted(busy(3), cents(2));
    const events = await session.turn();
    expect(session.requests).toHaveLength(2);
    expect(events.slice(-2)).toMatchObject([
      { usage: { list_cost: { amount: "2", currency: "USD" } }, budget: cents(2) },
      { stop_reason: { type: "budget_reached" } },
    ]);
    await expect(session.send(userMessage("more"))).rejects.toThrow(/reached its budget/);
    await session.send({ type: "user.interrupt" });
    await expect(update(session, { budget: cents(2) })).rejects.toThrow(/budget_not_raised/);

    await rig.server.restart();
    expect(await phase(session)).toBe("suspended");
    expect((await update(session, { budget: cents(3) })).status).toBe("running");
    await session.settled();
    expect(session.requests).toHaveLength(3);
    await update(session, { budget: null });
    expect((await session.settled()).at(-1).stop_reason).toEqual({ type: "end_turn" });
    await expect(update(session, { budget: cents(900) })).rejects.toThrow(/budget_create_only/);
    expect(session.file("n")).toBe("0\n1\n2\n");
    await session.expectUsable();
  });

  test.each([
    ["grader", { drover: { grader_model: "anthropic/dear" } }],
    ["planner", { drover: { planner: { model: "anthropic/dear" } } }],
    ["advisor", { multiagent: { type: "coordinator", agents: [{ type: "advisor", model: "anthropic/dear" }] } }],
  ])("needs a price for the %s's model", async (_name, more) => {
    const options = { agent: { model: "priced", ...more }, session: { budget: cents(1) } };
    await expect(rig.session(steps(), options)).rejects.toThrow(/anthropic\/dear/);
  });

  test("of zero admits no request", async () => {
    const session = await budgeted(busy(1), cents(0));
    expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "budget_reached" });
    expect(session.requests).toEqual([]);
  });

  test("counts replies that come without usage by an estimate", async () => {
    const session = await budgeted(busy(20, null), cents(10), "uncounted");
    expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "budget_reached" });
    expect((await session.facts("model.replied")).map((fact) => fact.estimated)).toEqual([true, true]);
  });

  test("takes prices from the catalogue, and is refused for a model that has none", async () => {
    const session = await budgeted(
      steps({ text: "ok", usage: { input: 100_000, output: 10_000, cached: 50_000 } }),
      cents(500),
      "claude-haiku-4-5",
    );
    // $1 a million in, $0.10 from the cache, and $5 out.
    await session.turn();
    expect((await session.facts("model.replied"))[0].cost).toBeCloseTo(0.105);
    await expect(rig.session(steps(), { session: { budget: cents(1) } })).rejects.toThrow(/model_not_budgetable/);
    const unpriced = await rig.session(steps());
    expect(ofType(await unpriced.turn(), "session.usage")[0].usage).not.toHaveProperty("list_cost");
  });

  test("counts what Anthropic adds for speed and for a region", async () => {
    rig.model.add(steps({ text: "ok", usage: { input: 10_000, output: 1 } }), "priced");
    const model = { id: "priced", speed: "fast", inference_geo: "us" };
    const session = await rig.session(steps(), { agent: { model } });
    await session.turn();
    expect((await session.facts("model.replied"))[0].cost).toBeCloseTo(2.2);
  });
});

test.each([
  ["steps", 2, 2],
  ["tokens", 200, 2],
  ["tool_calls", 2, 3],
  ["active_seconds", 0, 0],
])("a limit on %s idles the session with that reason until it is lifted", async (limit, value, requests) => {
  const session = await rig.session(busy(4), { session: { drover: { limits: { [limit]: value } } } });
  expect((await session.turn()).at(-1)).toMatchObject({
    stop_reason: { type: "budget_reached" },
    drover: { cause: limit },
  });
  expect([session.requests.length, session.file("n")]).toEqual([requests, value ? "0\n1\n" : undefined]);
  await update(session, { drover: { limits: { [limit]: null } } });
  await session.settled();
  expect(session.file("n")).toBe("0\n1\n2\n3\n");
  await session.expectUsable();
});

test("lifting one of two limits says which still holds, and a client's calls count too", async () => {
  const limits = { steps: 1, tool_calls: 1 };
  const session = await rig.session(steps({ calls: [{ name: "ask" }, { name: "ask" }] }), {
    agent: { tools: [customTool("ask")] },
    session: { drover: { limits } },
  });
  const answers = (await session.turn())
    .at(-1)
    .stop_reason.event_ids.map((custom_tool_use_id) => ({ type: "user.custom_tool_result", custom_tool_use_id }));
  expect((await session.exchange(answers)).at(-1).drover).toEqual({ cause: "steps" });
  await update(session, { drover: { limits: { steps: null } } });
  expect((await session.settled()).at(-1).drover).toEqual({ cause: "tool_calls" });
});

test("running time counts commands, and not the time spent idle", async () => {
  const session = await rig.session(steps(bash("sleep 1.1")), {
    session: { drover: { limits: { active_seconds: 1 } } },
  });
  expect((await session.turn()).at(-1).drover).toEqual({ cause: "active_seconds" });
  const { usage } = await session.retrieve();
  await update(session, { title: "later" });
  expect((await session.retrieve()).usage).toEqual(usage);
});

describe("a loop", () => {
  const looping = (commands) => (request, earlier) =>
    request.messages.at(-1).text.endsWith("one more")
      ? { text: "ok" }
      : { calls: [bash(commands[earlier.length % commands.length])] };

  test.each([[["echo same"]], [["echo a", "echo b"]]])(
    "of %j gets a notice, and then ends the turn",
    async (commands) => {
      const session = await rig.session(looping(commands));
      expect((await session.turn()).at(-1)).toMatchObject({
        stop_reason: { type: "retries_exhausted" },
        drover: { cause: "loop" },
      });
      expect(session.requests.map(({ messages }) => messages.at(-1).text.includes("You are repeating"))).toEqual(
        Array.from({ length: 10 }, (_, n) => n === 5),
      );
      expect(await phase(session)).toBe("failed");
      await session.expectUsable();
    },
  );

  test("is not polling whose results change", async () => {
    const session = await rig.session(steps(...Array(15).fill(bash("echo >> n; wc -l < n"))));
    expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "end_turn" });
    expect(await session.facts("loop.noticed")).toEqual([]);
  });
});

describe("controls", () => {
  test("the phase follows the log", async () => {
    const { promise, resolve } = Promise.withResolvers();
    const session = await rig.session(
      steps(() => promise, { name: "ask" }),
      { agent: { tools: [toolset, customTool("ask")] } },
    );
    expect(await phase(session)).toBe("init");
    await session.send(userMessage("go"));
    expect(await phase(session)).toBe("planning");
    resolve({ calls: [bash("sleep 1")] });
    await until(async () => (await phase(session)) === "executing");
    await session.settled();
    expect(await phase(session)).toBe("waiting_tool");
    await session.exchange([{ type: "user.interrupt" }]);
    expect(await phase(session)).toBe("completed");
  });

  test("pause lets the request under way end, step takes one round, and resume the rest", async () => {
    const { promise, resolve } = Promise.withResolvers();
    const session = await rig.session(
      steps(() => promise, bash("echo 1 >> n"), bash("echo 2 >> n"), bash("echo 3 >> n")),
    );
    await session.send(userMessage("go"));
    await until(() => session.requests.length);
    await control(session, "pause");
    resolve({ calls: [bash("echo 0 >> n")] });
    expect((await session.settled()).at(-1)).toMatchObject({
      stop_reason: { type: "requires_action", event_ids: [] },
      drover: { cause: "paused" },
    });
    await rig.server.restart();

    const seen = [[await phase(session), session.requests.length, session.file("n")]];
    for (const verb of ["step", "step", "resume"]) {
      expect((await control(session, verb)).status).toBe("running");
      await session.settled();
      seen.push([await phase(session), session.requests.length, session.file("n")]);
    }
    expect(seen).toEqual([
      ["suspended", 1, undefined],
      ["suspended", 1, "0\n"],
      ["suspended", 2, "0\n1\n"],
      ["completed", 5, "0\n1\n2\n3\n"],
    ]);
  });

  test("step goes on after a denial", async () => {
    const session = await rig.session(steps(bash("true")), { agent: { tools: [asking("bash")] } });
    const [tool_use_id] = (await session.turn()).at(-1).stop_reason.event_ids;
    await control(session, "pause");
    await session.exchange([{ type: "user.tool_confirmation", tool_use_id, result: "deny" }]);
    await control(session, "step");
    await session.settled();
    expect(session.requests).toHaveLength(2);
  });

  test("a message to a paused session waits for it", async () => {
    const session = await rig.session(steps());
    await control(session, "pause");
    expect((await session.turn()).at(-1).drover).toEqual({ cause: "paused" });
    await session.send(userMessage("and this"));
    expect([(await session.retrieve()).status, session.requests]).toEqual(["idle", []]);
    await control(session, "resume");
    await session.settled();
    expect(session.requests.map(({ messages }) => messages[0].text)).toEqual(["go\nand this"]);
  });

  test("terminate stops a running command, closes the turn and frees the sandbox", async () => {
    const session = await rig.session(steps(bash("echo x > n; sleep 600")));
    await session.send(userMessage("go"));
    await until(() => session.file("n"));
    expect(await control(session, "terminate")).toMatchObject({ status: "terminated", drover: { phase: "completed" } });
    await until(() => session.file("n") === undefined);
    const events = await session.history();
    expect([resultsOf(events), events.at(-1).type]).toEqual([
      ["[The user interrupted this command.]"],
      "session.status_terminated",
    ]);
    expect([(await session.retrieve()).status, (await session.drover("POST", "resume")).status]).toEqual([
      "terminated",
      400,
    ]);
  });
});
