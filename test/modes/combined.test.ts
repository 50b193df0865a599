import { expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { customTool, ofType, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { call, coordinator, lastText, member, start, wait } from "../threads/support.ts";
import { asleep, roster, said, workflow } from "../workflows/support.ts";
import { costly, grade, modelOf, outcome, plan, tokenLimit } from "./support.ts";

/** Where one mode meets another, or the rest of a session's life. */

const rig = sharedRig();

test("a session is archived while its grader is held up", async () => {
  const drover = { grader_model: modelOf(rig, () => grade("satisfied")).model };
  const session = await rig.session(steps(costly({ text: "Counted." })), {
    agent: { tools: [], drover },
    session: tokenLimit(1000),
  });
  await session.exchange([outcome()]);
  await rig.client.beta.sessions.archive(session.id);
  await until(async () => (await session.facts("session.archived")).length > 0);
  expect((await session.retrieve()).outcome_evaluations).toMatchObject([{ result: "interrupted" }]);
});

test("a lead that asks its advisor about a deadlock is not told of it again", async () => {
  const advisor = { type: "advisor", model: modelOf(rig, steps()).model };
  const lead = (request, earlier) => {
    if (earlier.length === 0) return { calls: [start("hand")] };
    return lastText(request).includes("No thread can go on") ? { calls: [call("advisor")] } : { text: "So be it." };
  };
  const session = await coordinator(rig, lead, [await member(rig, "hand", steps(wait)), advisor], {
    agent: { drover: { team: true } },
    session: { drover: { limits: { steps: 20 } } },
  });
  expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "end_turn" });
  expect(session.requests.map(lastText).filter((text) => text.includes("No thread can go on"))).toHaveLength(1);
});

test("a worker's planner has the worker's tools, and not the lead's", async () => {
  const toolsOfPlanner = async (own: object[], leads: object[]) => {
    const { model, requests } = modelOf(rig, () => plan());
    const worker = await member(rig, "worker", steps(), { tools: own, drover: { planner: { model } } });
    const script = steps({ calls: [start("worker"), wait] });
    await (await coordinator(rig, script, [worker], { agent: { tools: leads } })).turn();
    return requests[0].tools.toSorted();
  };
  expect(await toolsOfPlanner([], [toolset])).toEqual(["answer"]);
  expect(await toolsOfPlanner([toolset], [])).toEqual(["answer", "glob", "grep", "read"]);
});

test("a run that sleeps does not keep the client from hearing that the budget is spent", async () => {
  const napping = costly({ calls: [call("start_workflow", { source: "sleep(1e9);" })] });
  const session = await rig.session(steps(napping, costly({ text: "Started." })), {
    agent: { tools: [], multiagent: roster() },
    session: tokenLimit(2000),
  });
  await session.send(userMessage("go"));
  await asleep(session);
  await session.send(userMessage("and now?"));
  await until(async () => ofType(await session.history(), "session.status_idle").length > 0);
  expect((await session.history()).at(-1).stop_reason).toEqual({ type: "budget_reached" });
  await rig.http("POST", `/v1/sessions/${session.id}`, tokenLimit(1e6));
  await until(async () => said(await session.history()).length === 2);
  await asleep(session);
});

test("a paused workflow is taken step by step to its end, though a branch waits for its agent", async () => {
  const source = 'return parallel([() => sleep(0), () => agent({ system: "Count." }, "Go")]);';
  const session = await workflow(rig, source, { multiagent: roster(), script: steps() });
  await session.drover("POST", "pause");
  await session.turn();
  for (let step = 0; step < 6 && said(await session.settled()).length === 0; step++)
    expect((await session.drover("POST", "step")).status).toBe(200);
  expect(said(await session.settled())).toEqual(['[null,"done"]']);
});

test("a plan's agent answers to its schema though it has a tool named answer, or the schema has definitions", async () => {
  const schema = { type: "array", items: { $ref: "#/$defs/head" }, $defs: { head: { type: "integer" } } };
  const session = await workflow(
    rig,
    `return agent({ system: "Count." }, "Go", { schema: ${JSON.stringify(schema)} });`,
    {
      tools: [customTool("answer")],
      multiagent: roster(),
      script: steps(call("answer", { value: ["many"] }), call("answer", { value: [41] })),
    },
  );
  expect(said(await session.turn())).toEqual(["[41]"]);
});

test("a tool is refused if it would hide one that a mode needs", async () => {
  const tools = [customTool("create_task")];
  const asTeam = { drover: { team: true } };
  const hand = await member(rig, "hand", steps(), { tools });
  const refusal = /the tool name .*create_task.* is Drover's own/;
  await expect(coordinator(rig, steps(), [{ type: "self" }], { agent: { tools, ...asTeam } })).rejects.toThrow(refusal);
  await expect(coordinator(rig, steps(), [hand], { agent: asTeam })).rejects.toThrow(refusal);
  await coordinator(rig, steps(), [hand], { agent: { tools } });
});
