import { expect, test } from "vitest";
import { runExample, servingExamples } from "../support/examples.ts";
import { sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { call, lastText } from "../threads/support.ts";
import { broken, grade, inTurn, modelOf, plan, report } from "./support.ts";

const rig = sharedRig(servingExamples);

test("the outcome example prints each verdict and the revised work", async () => {
  const file_path = "/mnt/session/outputs/feeding.md";
  const writer = steps(bash(`echo Hay > ${file_path}`), { text: "Done." }, bash(`echo 20 kg of hay > ${file_path}`));
  const grader = steps(call("read", { file_path }), (request) =>
    lastText(request).includes("kg") ? grade("satisfied", "Good.") : grade("needs_revision", "No units."),
  );
  const script = (request) => (request.tools.includes("answer") ? grader : writer)(request, []);
  expect(await runExample(rig, "outcome.ts", script).ended).toMatchObject({
    code: 0,
    stdout: "Evaluation 1: needs_revision. No units.\nEvaluation 2: satisfied. Good.\n20 kg of hay\n\n",
  });
});

test("the advisor example prints the advice between the agent's replies", async () => {
  const { model } = modelOf(rig, () => ({ text: "Seven does not divide 61." }));
  const script = steps({ text: "61, I think.", calls: [call("advisor")] }, { text: "91." });
  expect(await runExample(rig, "advisor.ts", script, model).ended).toMatchObject({
    code: 0,
    stdout: "Agent: 61, I think.\nAdvisor: Seven does not divide 61.\nAgent: 91.\n",
  });
});

test("the planner example prints the steps, or why there are none", async () => {
  const { model } = modelOf(rig, inTurn(plan("Use Python"), plan("Use date"), broken));
  const script = steps(report(1, "failed", "It is missing."), report(2, "completed", "It works."));
  expect(await runExample(rig, "planner.ts", script, model).ended).toMatchObject({
    code: 0,
    stdout: "Planning…\nPlanning…\n1. Use Python (failed): It is missing.\n2. Use date (completed): It works.\n",
  });
  expect(await runExample(rig, "planner.ts", script, model).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no such key"),
  });
});
