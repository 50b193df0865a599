import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { bashServer, runningServer } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { customTool, ofType, resultsOf, sharedRig, userMessage } from "../support/rig.ts";
import { type Script, steps } from "../support/scripted/server.ts";
import { allText, call, expectOneRun, lastText, member, threadsOf } from "../threads/support.ts";
import { answer, asleep, expectOrderlyRuns, roster, runsOf, runTypes, said } from "./support.ts";

const rig = sharedRig();
const author = (script: Script, multiagent: object = roster(), tools: object[] = []) =>
  rig.session(script, { agent: { tools, multiagent } });
const run = (source: string, more = {}) => call("start_workflow", { source, ...more });

describe("a workflow that an agent writes", () => {
  test("runs in a thread of its own, with saved and inline agents, and reports its result", async () => {
    const counter = await member(rig, "counter", (request) => ({ text: `${allText(request).length}` }), {
      description: "Counts letters",
    });
    const source = `
      const counts = phase("Count", () => parallel(input.flocks.map((flock) => () => agent("counter", flock))));
      return agent({ system: "You add.", tools: "none" }, counts.join("+"), { schema: { type: "integer" } });`;
    const lead = steps({ calls: [run(source, { name: "census", input: { flocks: ["ewes", "lambs"] } })] });
    const session = await author(
      (request, earlier) =>
        request.system.startsWith("You add.") ? { calls: [call("answer", { value: 9 })] } : lead(request, earlier),
      roster([counter]),
    );
    const events = await session.turn();
    expectOneRun(events);
    expectOrderlyRuns(events);
    expect(runTypes(events)).toEqual(["created", "status_running", "phase_started", "phase_ended", "status_ended"]);
    expect(session.requests[0].system).toContain('"counter": Counts letters');
    expect(session.requests.map(allText)).toContain("4+5");
    expect(lastText(session.requests.at(-1))).toMatch(/census has finished.*\n9$/);

    const [{ workflow_run_id, name }] = ofType(events, "workflow_run.created");
    const [, runner, ...agents] = await threadsOf(session);
    expect([name, runner.drover.role, runner.status]).toEqual(["census", "workflow", "terminated"]);
    expect(agents).toMatchObject(Array(3).fill({ workflow_run_id, parent_thread_id: runner.id }));
    const [view] = await runsOf(session);
    expect(view).toMatchObject({ id: workflow_run_id, thread_id: runner.id, source, output: 9 });
    expect(view.steps.map((step) => step.thread_id)).toEqual(agents.map(({ id }) => id));
  });

  test("runs more agents than there is room for at once", async () => {
    const echo = await member(rig, "echo", (request) => ({ text: allText(request) }));
    const length = limits.workersMax + 3;
    const source = `return parallel(Array.from({ length: ${length} }, (_, n) => () => agent("echo", "n" + n))).length;`;
    const session = await author(steps({ calls: [run(source)] }), roster([echo]));
    await session.turn();
    expect(await runsOf(session)).toMatchObject([{ output: length }]);
  });

  test("asks the client at the root, after its author's turn has ended", async () => {
    const session = await author(steps({ calls: [run("return tools.weigh({}).kg;")] }), roster(), [
      customTool("weigh"),
    ]);
    const [weigh] = ofType(await session.turn(), "agent.custom_tool_use");
    expect(weigh.session_thread_id).toBe((await threadsOf(session))[1].id);
    await session.exchange([answer(weigh, '{"kg": 70}')]);
    expect(lastText(session.requests.at(-1))).toMatch(/<untrusted-\w+ source="tool:weigh".*\n70\n/);
  });

  test("is refused with line and column, and a failure is reported to its author", async () => {
    const session = await author(steps({ calls: [run("\nvar a;")] }, { calls: [run("return null.size;")] }));
    const events = await session.turn();
    expect(resultsOf(events)[0]).toMatch(/refused at line 2, column 1/);
    expect(ofType(events, "workflow_run.error")).toMatchObject([
      { workflow_run_id: null, error: { type: "program_error" } },
      { workflow_run_id: expect.stringMatching(/^wrun_/), error: { type: "program_error" } },
    ]);
    expect(allText(session.requests.at(-1))).toContain("The workflow failed at line 1");
  });

  test("workflowsOpenMax: can be stopped, while its author takes messages, and only so many are open", async () => {
    const sleeper = run("sleep(1e9);", { name: "nap" });
    const session = await author((request) => {
      if (request.messages.length === 1) return { calls: Array(limits.workflowsOpenMax + 1).fill(sleeper) };
      return lastText(request) === "stop" ? { calls: [call("stop_workflow", { run: "nap" })] } : { text: "ok" };
    });
    await session.send(userMessage("go"));
    await asleep(session);
    await session.send(userMessage("stop"));
    await until(async () => said(await session.history()).length === 2);
    await asleep(session);
    expect((await runsOf(session)).flatMap(({ result }) => result ?? [])).toEqual([{ type: "stopped" }]);

    await session.exchange([{ type: "user.interrupt" }]);
    const events = await session.history();
    expectOrderlyRuns(events);
    expect(ofType(events, "workflow_run.created")).toHaveLength(limits.workflowsOpenMax);
    expect(ofType(events, "workflow_run.error")).toMatchObject([{ error: { type: "max_workflow_runs_error" } }]);
  });

  test("has its author's servers in the sandbox, and its team's blackboard", async () => {
    const source = `tools.tool_search({ query: "count" });
      tools.blackboard_set({ key: "heads", value: "41" });
      return tools.mcp__it__count({});`;
    const { drover, ...rest } = runningServer(bashServer);
    const agent = { ...rest, multiagent: roster(), drover: { ...drover, team: true } };
    const session = await rig.session(steps(run(source)), { agent });
    await session.turn();
    expect((await runsOf(session)).map(({ result }) => result)).toEqual([{ type: "completed" }]);
  });

  test("is not offered where workflows are disabled", async () => {
    const session = await author(steps(), { type: "multiagent_20261001", workflows: { type: "disabled" } });
    await session.turn();
    expect(session.requests[0].tools).not.toContain("start_workflow");
  });
});
