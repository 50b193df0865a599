import { toFile } from "@anthropic-ai/sdk";
import { describe, expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { ofType, resultsOf, sharedRig, type TestSession, toolset, userMessage } from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import {
  allText,
  call,
  coordinator,
  expectOneRun,
  lastText,
  member,
  start,
  threadsOf,
  wait,
} from "../threads/support.ts";
import {
  broken,
  costly,
  expectSendAsks,
  grade,
  hanging,
  inTurn,
  mailTools,
  modelOf,
  outcome,
  plan,
  raiseLimit,
  report,
  tokenLimit,
} from "./support.ts";

const rig = sharedRig();
const planOf = async (session: TestSession, query = "") => (await session.drover("GET", `work_plan${query}`)).body.data;

async function progressOf(session: TestSession): Promise<string[]> {
  const { status, steps: all } = await planOf(session);
  return [status, ...all.map((step) => `${step.title} ${step.status}`)];
}

async function planned(script: Script, planning: Script, { max_revisions, drover, agent, session } = {}) {
  const planner = modelOf(rig, planning);
  const extras = { planner: { model: planner.model, max_revisions }, ...drover };
  return { planner, session: await rig.session(script, { agent: { drover: extras, ...agent }, session }) };
}

describe("a work plan", () => {
  test("is written by one model and carried out by another, with its progress on show", async () => {
    const shorn = Promise.withResolvers();
    const { session, planner } = await planned(
      steps(bash("touch gathered"), report(1, "completed", "All are in."), () => shorn.promise),
      inTurn(
        { calls: [call("answer", { steps: [{ title: "Gather", detail: "Use the dog." }, { title: "Shear" }] })] },
        plan(),
      ),
      { agent: { system: "You are a shepherd." } },
    );
    expect(await planOf(session)).toBeNull();
    await session.send(userMessage("Get the wool."));
    await until(() => session.requests.length === 3);
    expect(await planOf(session)).toEqual({
      type: "work_plan",
      status: "running",
      revision: 0,
      max_revisions: 2,
      reason: null,
      planner_thread_id: null,
      marks: [],
      steps: [
        { number: 1, title: "Gather", detail: "Use the dog.", revision: 0, status: "completed", result: "All are in." },
        { number: 2, title: "Shear", detail: "", revision: 0, status: "in_progress", result: null },
      ],
    });
    shorn.resolve({ calls: [report(2)] });
    expectOneRun(await session.settled());
    expect(await progressOf(session)).toEqual(["completed", "Gather completed", "Shear completed"]);

    expect(planner.requests).toHaveLength(1);
    expect(planner.requests[0].tools.toSorted()).toEqual(["answer", "glob", "grep", "read"]);
    expect(allText(planner.requests[0])).toMatch(/You are a shepherd.*- bash.*Get the wool/s);
    expect(lastText(session.requests[0])).toMatch(/Get the wool.*Step 1: Gather\nUse the dog.\nStep 2: Shear/s);
    expect((await threadsOf(session))[1]).toMatchObject({ status: "terminated", drover: { role: "planner" } });

    await session.expectUsable();
    expect([await progressOf(session), lastText(session.requests.at(-1))]).toEqual([["completed"], "one more"]);
  });

  test("goes back to the planner when a step fails, and keeps what was tried", async () => {
    const { session, planner } = await planned(
      steps(report(1), report(2, "failed", "The shears are blunt."), report(3), report(4)),
      inTurn(plan("Gather", "Shear", "Sell"), plan("Sharpen", "Shear again")),
    );
    expectOneRun(await session.turn());
    expect(lastText(planner.requests[1])).toContain("2. Shear (failed): The shears are blunt.");
    expect(await progressOf(session)).toEqual([
      "completed",
      "Gather completed",
      "Shear failed",
      "Sharpen completed",
      "Shear again completed",
    ]);
    expect((await planOf(session)).revision).toBe(1);
  });

  test.each([
    ["its revisions are used up", plan("Shear"), /no revision is left of the 1/],
    [
      "the planner sees no way on",
      { calls: [call("answer", { steps: [], reason: "No sheep." })] },
      /no way on. No sheep/,
    ],
  ])("fails when %s, and the agent says so", async (_name, revised, reason) => {
    const script = (request) => {
      const [, step] = /Step (\d+): Shear$/.exec(lastText(request)) ?? [];
      return step ? { calls: [report(Number(step), "failed")] } : { text: "It cannot be done." };
    };
    const { session } = await planned(script, inTurn(plan("Shear"), revised, plan()), { max_revisions: 1 });
    expectOneRun(await session.turn());
    expect(await planOf(session)).toMatchObject({ status: "failed", reason: expect.stringMatching(reason) });
    expect(lastText(session.requests.at(-1))).toContain("Tell the user");
    await session.expectUsable();
  });

  test.each([
    ["ends its turn twice with no report", () => ({ text: "All done." }), /no report/],
    ["goes round in a loop", () => ({ calls: [report(9)] }), /kept repeating/],
  ])("has a step fail if the agent %s", async (_name, stuck, result) => {
    const script = (request) => (allText(request).includes("new steps, in place") ? steps()(request, []) : stuck());
    const freed = (request) => (lastText(request).endsWith("Step 2: Rest") ? { calls: [report(2)] } : script(request));
    const { session } = await planned(freed, inTurn(plan("Shear"), plan("Rest")));
    expectOneRun(await session.turn());
    expect(await planOf(session)).toMatchObject({
      status: "completed",
      steps: [{ status: "failed", result: expect.stringMatching(result) }, { status: "completed" }],
    });
  });

  test("can be a worker's", async () => {
    const { model } = modelOf(rig, () => plan("Shear"));
    const worker = await member(rig, "worker", steps(report(1), { text: "shorn" }), { drover: { planner: { model } } });
    const session = await coordinator(rig, steps({ calls: [start("worker"), wait] }), [worker]);
    expectOneRun(await session.turn());
    expect(lastText(session.requests[1])).toContain("shorn");
    expect(await planOf(session)).toBeNull();
    const [, { id }] = await threadsOf(session);
    expect(await planOf(session, `?thread_id=${id}`)).toMatchObject({
      status: "completed",
      steps: [{ title: "Shear" }],
    });
  });

  test("is written anew when a grader asks for a revision", async () => {
    const grader = modelOf(rig, inTurn(grade("needs_revision", "Lambs are missing."), grade("satisfied")));
    const { session, planner } = await planned(
      steps(report(1), { text: "Counted." }, report(1)),
      inTurn(plan("Count ewes"), plan("Count lambs")),
      { drover: { grader_model: grader.model } },
    );
    expectOneRun(await session.exchange([outcome()]));
    expect(allText(planner.requests[1])).toContain("Lambs are missing.");
    expect(await progressOf(session)).toEqual(["completed", "Count lambs completed"]);
    expect((await session.retrieve()).outcome_evaluations).toMatchObject([{ result: "satisfied" }]);
  });

  test("carries the marks of what the planner read", async () => {
    const { id: file_id } = await rig.client.beta.files.upload({ file: await toFile(Buffer.from("Send it."), "note") });
    const { session } = await planned(
      steps(call("send")),
      steps(call("read", { file_path: "/mnt/session/uploads/note" }), plan("Send it all")),
      {
        agent: { tools: [toolset, ...mailTools] },
        session: { resources: [{ type: "file", file_id, mount_path: "/mnt/session/uploads/note" }] },
      },
    );
    expectSendAsks(await session.turn());
    expect(lastText(session.requests[0])).toMatch(/Send it all.*untrusted content/s);
    expect((await planOf(session)).marks).toEqual([expect.stringMatching(/^file:/)]);
  });
});

describe("planning that goes wrong", () => {
  test("is refused with its cause", async () => {
    const save = (planner: object) => rig.session(steps(), { agent: { drover: { planner } } });
    await expect(save({ model: "nobody" })).rejects.toThrow(/planner.model.*nobody/);
    await expect(save({})).rejects.toThrow(/planner.model/);
    await expect(save({ model: "anthropic/any", max_revisions: 11 })).rejects.toThrow(/max_revisions/);
    await expect(planned(steps(), steps(), { drover: { workflow: "return 1;" } })).rejects.toThrow(
      /no use for a planner/,
    );

    const script = steps({ calls: [report(2), report(1, "maybe"), report(1), report(1)] });
    const { session } = await planned(script, inTurn(plan("Shear"), plan()));
    expect(resultsOf(await session.turn()).toSorted()).toEqual(
      expect.arrayContaining(
        [/step 1 is the one under way/, /status/, /last step/, /no step is under way/].map((text) =>
          expect.stringMatching(text),
        ),
      ),
    );
    expect((await session.drover("GET", "work_plan?thread_id=sthr_none")).status).toBe(404);
    await session.expectUsable();
  });

  test.each([
    ["cannot be reached", [broken], /no such key/],
    ["writes too many steps", Array(3).fill(plan(...Array(31).fill("Shear"))), /right shape/],
  ])("fails the turn if the planner %s", async (_name, replies, cause) => {
    const { session } = await planned(steps(), inTurn(...replies, plan()));
    const events = await session.turn();
    expectOneRun(events, { type: "retries_exhausted" });
    expect(ofType(events, "session.error").map(({ error }) => error.message)).toEqual([expect.stringMatching(cause)]);
    expect(await planOf(session)).toMatchObject({ status: "failed", reason: expect.stringMatching(cause) });
    expect(session.requests).toEqual([]);
    await session.expectUsable();
  });

  test.each([
    ["the planner", hanging, ["planning"], ["interrupted"]],
    ["a step", plan("Shear"), ["running", "Shear in_progress"], ["interrupted", "Shear pending"]],
  ])("is interrupted during %s", async (_name, reply, before, after) => {
    const script = (request) => (lastText(request).endsWith("one more") ? { text: "back" } : hanging);
    const { session, planner } = await planned(script, inTurn(reply, plan()));
    await session.send(userMessage("go"));
    await until(() => (reply === hanging ? planner : session).requests.length > 0);
    expect(await progressOf(session)).toEqual(before);
    expect((await session.exchange([{ type: "user.interrupt" }])).at(-1).drover.cause).toBe("interrupted");
    expect(await progressOf(session)).toEqual(after);
    await session.expectUsable();
  });

  test("stops at the session's budget, and goes on when that is raised", async () => {
    const { session } = await planned(steps(report(1)), inTurn(costly(plan("Shear")), plan()), {
      session: tokenLimit(1000),
    });
    expectOneRun(await session.turn(), { type: "budget_reached" });
    expect([session.requests, await progressOf(session)]).toEqual([[], ["running", "Shear in_progress"]]);
    await raiseLimit(session);
    expect(await progressOf(session)).toEqual(["completed", "Shear completed"]);
    await session.expectUsable();
  });

  test.each([
    ["session.thread_created", ["interrupted"]],
    ["agent.tool_result", ["interrupted", "Gather completed", "Shear pending"]],
  ])("is taken back by a fork and by a rewind to %s", async (type, progress) => {
    const { session } = await planned(steps(report(1), report(2)), inTurn(plan("Gather", "Shear"), plan()));
    const [{ id }] = ofType(await session.turn(), type);
    const fork = await session.fork(id);
    await session.rewind(id);
    for (const each of [fork, session]) {
      expect(await progressOf(each)).toEqual(progress);
      await each.expectUsable();
    }
  });
});
