import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Clock } from "../support/clock.ts";
import { bashServer, runningServer } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { asking, customTool, ofType, sharedRig, TestSession, toolset, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { allText, call, coordinator, lastText, member, start, threadsOf, wait } from "../threads/support.ts";
import {
  answer,
  asleep,
  confirm,
  expectOrderlyRuns,
  roster,
  runsOf,
  runTypes,
  said,
  stepsOf,
  workflow,
} from "./support.ts";

const rig = sharedRig({ config: openLoopback });
const clock = new Clock(rig.server);
const day = 24 * 3_600_000;
const asked = (events) => ofType(events, "agent.custom_tool_use");

describe("a fixed workflow", () => {
  test("calls tools and agents in phases, and its result is the agent's message", async () => {
    const counter = await member(rig, "counter", () => ({ text: "41 sheep" }));
    const source = `
      const [count, stock] = phase("Gather", () => parallel([
        () => agent("counter", "Count " + input.data.flock),
        () => tools.stock({ flock: input.data.flock }),
      ]));
      const { heads } = extract(count, { type: "object", properties: { heads: { type: "integer" } } }, "How many?");
      return phase("Report", () => tools.bash({ command: \`echo \${heads + stock.lambs}\` }).trim());`;
    const session = await workflow(rig, source, {
      tools: [toolset, customTool("stock")],
      multiagent: roster([counter]),
      script: () => ({ calls: [call("answer", { heads: 41 })] }),
    });
    const first = await session.turn('{"flock": "north"}');
    const [stock] = asked(first);
    expect(stock.input).toEqual({ flock: "north" });
    expect(first.at(-1).stop_reason).toEqual({ type: "requires_action", event_ids: [stock.id] });
    expect(allText(counter.requests[0])).toBe("Count north");

    const second = await session.exchange([answer(stock, '{"lambs": 9}')]);
    expect(said(second)).toEqual(["50"]);
    expect(second.at(-1).stop_reason).toEqual({ type: "end_turn" });
    expect(session.requests.map(({ tools }) => tools)).toEqual([["answer"]]);
    expect(allText(session.requests[0])).toBe("How many?\n\nThe data:\n41 sheep");

    const events = await session.history();
    expectOrderlyRuns(events);
    expect(runTypes(events)).toEqual(
      "created status_running phase_started status_idle status_running phase_ended phase_started phase_ended status_ended".split(
        " ",
      ),
    );
    const [{ workflow_run_id, phases }] = ofType(events, "workflow_run.created");
    expect(phases).toMatchObject([{ name: "Gather" }, { name: "Report" }]);
    expect((await threadsOf(session)).slice(1)).toMatchObject([
      { workflow_run_id, status: "terminated", drover: { role: "worker" } },
      { workflow_run_id, status: "terminated", drover: { role: "quarantine" } },
    ]);
  });

  test.each([
    ["let a = 1;\nlet b = ;", {}, "line 2, column 9"],
    ["let a = 1;\n  class B {}", {}, "line 2, column 3"],
    ["\ntools.shear({});", {}, 'line 2, column 1: There is no tool named "shear"'],
    ['agent("nobody", "go");', {}, "line 1, column 7: That agent cannot be run"],
    ["return 1;", { drover: { team: true }, multiagent: roster() }, "cannot lead a team"],
  ])("is refused when it is saved: %j", async (source, { drover, ...more }: Json, message) => {
    const body = { name: "bad", model: "anthropic/none", ...more, drover: { workflow: source, ...drover } };
    const refusal = await rig.http("POST", "/v1/agents", body);
    expect([refusal.status, refusal.body.error.message]).toEqual([400, expect.stringContaining(message)]);
  });

  test("keeps its version, while a new session takes the new one", async () => {
    const old = await workflow(rig, 'return "one " + ask("Go on?");');
    const [question] = asked(await old.turn());
    const { agent } = await old.retrieve();
    const updated = await rig.http("POST", `/v1/agents/${agent.id}`, { drover: { workflow: 'return "two";' } });
    expect(updated.body.version).toBe(2);
    expect(said(await old.exchange([answer(question, "yes")]))).toEqual(["one yes"]);
    const made = await rig.client.beta.sessions.create({ agent: agent.id, environment_id: "env_starter" });
    expect(said(await new TestSession(rig, made, []).turn())).toEqual(["two"]);
  });

  test("goes on with one branch while another waits, and shows its steps", async () => {
    const source = `return phase("Both", () => parallel([
      () => ask("Slow?"),
      () => { sleep(1); return tools.next({ after: tools.first({}) }); },
      () => { try { return ask("Anyone?", { timeout_ms: 1 }); } catch (error) { return error.message; } },
    ]));`;
    const session = await workflow(rig, source, { tools: [customTool("first"), customTool("next")] });
    const named = (name) => until(async () => asked(await session.history()).find((each) => each.name === name));
    await session.send(userMessage("go"));
    await session.send(answer(await named("first"), "1"));
    await session.send(answer(await named("next"), "2"));
    const expected = [
      "ask_user waiting",
      "plan.sleep completed",
      "ask_user failed",
      "first completed",
      "next completed",
    ];
    await expect.poll(async () => stepsOf((await runsOf(session))[0]), { timeout: 60_000 }).toEqual(expected);
    await session.settled();
    const [open] = await runsOf(session);
    expect(open).toMatchObject({ source, language: 1, status: "idle", result: null, phases: [{ status: "running" }] });
    expect(open.steps[4]).toMatchObject({ line: 3, phase: "Both", input: '{"after":"1"}', result: "2" });
    expect(open.steps[4].provenance.arguments.after.marks).toEqual(["tool:first"]);

    await session.exchange([answer(await named("ask_user"), "at last")]);
    expect(await runsOf(session)).toMatchObject([
      { status: "ended", result: { type: "completed" }, output: ["at last", "2", "Nobody answered in time."] },
    ]);
  });

  test("makes a run of each message, and lists them by the page", async () => {
    const session = await workflow(rig, "sleep(20); return input.text.toUpperCase();");
    await session.send(userMessage("a"), userMessage("b"), userMessage("c"));
    await until(async () => said(await session.history()).length === 3);
    const { body } = await session.drover("GET", "workflow_runs?limit=2");
    const runs = [...body.data, ...(await runsOf(session, `?page=${body.next_page}`))];
    expect(runs.map(({ output }) => output)).toEqual(["C", "B", "A"]);
    expectOrderlyRuns(await session.settled());
  });

  test("has each call judged by the gateway, and can catch a denial", async () => {
    const source = `return ["echo a", "echo b", 7].map((command) => {
      try { return tools.bash({ command }); } catch (error) { return error.message; }
    });`;
    const session = await workflow(rig, source, { tools: [asking("bash")] });
    const [first] = ofType(await session.turn(), "agent.tool_use");
    const [second] = ofType(await session.exchange([confirm(first)]), "agent.tool_use");
    const [result] = said(await session.exchange([confirm(second, "deny")]));
    expect(JSON.parse(result)).toEqual([
      "a\n",
      "The user denied this call.",
      expect.stringMatching(/not run.*command/),
    ]);
  });

  test("passes marks to the agents that it gives untrusted text, and takes theirs", async () => {
    using page = await site((response) => response.setHeader("content-type", "text/plain").end("a page"));
    const reader = await member(rig, "reader", () => ({ text: "read" }));
    const source = `const page = tools.web_fetch({ url: input.text });
      agent("reader", "nothing of the page");
      tools.post({ text: agent("reader", page) });`;
    const post = customTool("post", { permission_policy: { type: "auto" } });
    const session = await workflow(rig, source, { tools: [toolset, post], multiagent: roster([reader]) });
    const [posting] = asked(await session.turn(page.url));
    expect(posting).toMatchObject({ evaluated_permission: "ask", drover: { rule: "untrusted" } });
    const marks = ["host:127.0.0.1"];
    expect((await threadsOf(session)).map(({ drover }) => drover.marks)).toEqual([marks, [], marks]);
  });

  test("is held by the session's limits, and goes on when they are raised", async () => {
    const source =
      'return ["a", "b", "c"].map((each) => tools.bash({ command: `printf ${each} >> trail; cat trail` })).at(-1);';
    const session = await workflow(rig, source, {
      tools: [toolset],
      session: { drover: { limits: { tool_calls: 2 } } },
    });
    expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "budget_reached" });
    expect([session.file("trail"), (await runsOf(session))[0].status]).toEqual(["ab", "idle"]);
    await rig.http("POST", `/v1/sessions/${session.id}`, { drover: { limits: { tool_calls: 9 } } });
    expect(await until(async () => said(await session.history())[0])).toBe("abc");
  });

  test("reaches a server in the sandbox, once it has searched for its tools", async () => {
    const source = 'tools.tool_search({ query: "count" }); return [1, 2].map(() => tools.mcp__it__count({}));';
    const session = await workflow(rig, source, runningServer(bashServer));
    expect(said(await session.turn())).toEqual([expect.stringMatching(/1.*2/)]);
  });

  test("can be a coordinator's worker", async () => {
    const doubler = await member(rig, "doubler", steps(), { drover: { workflow: "return input.data.n * 2;" } });
    const session = await coordinator(rig, steps({ calls: [start("doubler", '{"n": 21}'), wait] }), [doubler]);
    expectOrderlyRuns(await session.turn());
    expect(lastText(session.requests.at(-1))).toMatch(/42$/);
  });
});

describe("a run that does not finish", () => {
  test("fails with its line, and the session takes its next message", async () => {
    const session = await workflow(rig, 'if (input.text === "go")\n  throw new Error("No ewes");\nreturn "fine";');
    const events = await session.turn();
    expectOrderlyRuns(events);
    expect(ofType(events, "workflow_run.error")[0].error).toEqual({
      type: "program_error",
      message: "The plan failed at line 2, column 3.",
    });
    expect(ofType(events, "session.error")[0].error.message).toMatch(/line 2, column 3: .*No ewes/);
    expect(await runsOf(session)).toMatchObject([
      { failure: { line: 2, message: expect.stringContaining("No ewes") } },
    ]);
    await session.expectUsable();
  });

  test("is stopped by its limit if it never ends, and the server answers meanwhile", async () => {
    const endless = await workflow(rig, "while (true) try { [3, 1, 2].sort((a, b) => a - b); } catch {}");
    const stream = await rig.client.beta.sessions.events.stream(endless.id);
    await endless.send(userMessage("go"));
    for await (const { type } of stream) if (type === "workflow_run.status_running") break;
    expect(await runsOf(endless)).toMatchObject([{ status: "running" }]);
    const [{ error }] = ofType(await endless.settled(), "session.error");
    expect(error.message).toMatch(/line 1.*plan(Steps|MemoryBytes)Max/);
  });

  test("is stopped by an interrupt, with its agents and its phases", async () => {
    const slow = await member(rig, "slow", () => ({ text: "so", breakOff: "hang" }));
    const source = `phase("Wait", () => parallel([() => sleep(${day}), () => agent("slow", "think")]));`;
    const session = await workflow(rig, source, { multiagent: roster([slow]) });
    await session.send(userMessage("go"));
    await until(() => slow.requests.length > 0);
    await session.exchange([{ type: "user.interrupt" }]);
    expectOrderlyRuns(await session.history());
    const [run] = await runsOf(session);
    expect([run.result, stepsOf(run)]).toEqual([{ type: "stopped" }, ["plan.sleep stopped", "plan.agent stopped"]]);
    expect((await threadsOf(session)).map(({ status }) => status)).toEqual(["idle", "terminated"]);
  });

  test("is stopped in a fork, and gone after a rewind", async () => {
    const session = await workflow(rig, 'return input.text === "go" ? ask("Well?") : "fine";');
    const before = (await session.turn("first")).at(-1);
    const [question] = asked(await session.turn());
    const fork = await session.fork(question.id);
    expect((await runsOf(fork)).map(({ result }) => result.type)).toEqual(["stopped", "completed"]);
    await fork.expectUsable();
    await session.rewind(before.id);
    await session.expectUsable();
    expect((await runsOf(session)).map(({ output }) => output)).toEqual(["fine", "fine"]);
  });
});

test("a workflow sleeps for days and through kill -9, repeats nothing, and ends at its time limit", async () => {
  const source = `
    const began = now();
    tools.bash({ command: "echo before >> trail" });
    sleep(${3 * day});
    tools.bash({ command: "echo during >> trail; until [ -e go ]; do sleep 0.05; done" });
    return [Math.round((now() - began) / ${day}), tools.bash({ command: "cat trail" })];`;
  const session = await workflow(rig, source, { tools: [toolset] });
  const forgotten = await workflow(rig, 'ask("Anyone?");');
  await Promise.all([session.send(userMessage("go")), forgotten.turn()]);
  await asleep(session);
  const [{ steps: slept, status }] = await runsOf(session);
  expect([status, slept[1].status]).toEqual(["idle", "sleeping"]);

  await clock.set(slept[1].until);
  await rig.server.restart();
  await until(() => session.file("trail")?.includes("during"));
  await rig.server.stop("SIGKILL");
  writeFileSync(join(session.workspace, "go"), "");
  await rig.server.start();
  const events = await session.settled();
  expect(said(events)).toEqual([JSON.stringify([3, "before\nduring\n"])]);
  expectOrderlyRuns(events);

  await clock.set(new Date(Date.now() + limits.workflowMsMax).toISOString());
  await rig.server.restart();
  const ended = await until(async () => (await runsOf(forgotten))[0].result);
  expect(ended).toMatchObject({ type: "error", error: { type: "timeout_error" } });
});
