import { expect, test } from "vitest";
import { grade, inTurn, modelOf, outcome, plan, report } from "../modes/support.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { sharedRig, toolset, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { workflow } from "../workflows/support.ts";

const rig = sharedRig();
const tabs = sharedTabs(rig);

test("a plan's steps and an outcome's verdict show as they change", async () => {
  const shorn = Promise.withResolvers();
  const planner = modelOf(rig, inTurn(plan("Gather", "Shear"), plan("Borrow <b>shears</b>", "Shear again")));
  const grader = modelOf(rig, inTurn(grade("satisfied", "Every fleece is off.")));
  const script = steps(report(1), report(2, "failed", "The shears are blunt."), () => shorn.promise, report(4));
  const session = await rig.session(script, {
    agent: { drover: { planner: { model: planner.model }, grader_model: grader.model } },
  });
  await session.send(outcome({ description: "Get the wool." }));
  const page = await tabs.open(`/sessions/${session.id}/progress`);
  const rows = page.getByRole("region", { name: "Plan" }).getByRole("row");
  await eventually(rows).toHaveText([
    /Step/,
    /Gather.*Completed/,
    /Shear.*Failed.*blunt/,
    /<b>shears.*In progress/,
    /Pending/,
  ]);
  await eventually(page.getByRole("progressbar")).toHaveAccessibleName("1 of 3 completed");
  await expectAccessible(page, "plan");

  shorn.resolve({ calls: [report(3)] });
  await eventually(page.getByRole("region", { name: "Outcomes" })).toContainText(
    /Get the wool.*Satisfied.*Every fleece/,
  );
  await page.getByRole("tab", { name: "Conversation" }).click();
  await eventually(page.getByRole("region", { name: "Conversation" })).toContainText(
    /Get the wool.*The grader's verdict: satisfied/s,
  );
});

test("a workflow's run shows its phases, what it waits for, and where it failed", async () => {
  const source = `phase("Count", () => tools.bash({ command: "echo 41" }));
if (input.text === "fail") throw "no sheep";
phase("Rest", () => sleep(86400000));`;
  const session = await workflow(rig, source, { tools: [toolset] });
  await session.turn("fail");
  const page = await tabs.open(`/sessions/${session.id}/progress`);
  await eventually(page.getByRole("alert")).toContainText(/Line 2.*no sheep/);

  await session.send(userMessage("go"));
  const rows = page.getByRole("region", { name: "Steps" }).getByRole("row");
  await eventually(rows).toHaveText([/Step/, /bash.*Count, line 1.*Completed.*echo 41/, /sleep.*Sleeping.*until/]);
  expect(await page.getByRole("list", { name: "Phases" }).textContent()).toBe("CountEndedRestRunning");
  await expectAccessible(page, "workflow");
});
