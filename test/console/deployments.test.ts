/** @module-tag slow */
import { expect, test } from "vitest";
import { cron, deploy } from "../deployments/support.ts";
import { Holder } from "../identity/support.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";

const rig = sharedRig();
const tabs = sharedTabs(rig);
const admin = new Holder(rig);

test("a deployment is made, run, edited, paused and archived", async () => {
  const agent = await admin.agent(steps(), { name: "Reporter" });
  const environment = await admin.post("/v1/environments", { name: "Reports" });
  await deploy(admin, { name: "<b>Weekly</b> review", description: "Reads the week.", schedule: cron("0 8 * * mon") });
  const page = await tabs.open("/deployments");
  const press = (name: string) => page.getByRole("button", { name, exact: true }).last().click();
  const field = (name: string) => page.getByLabel(new RegExp(`^${name}( \\*)?$`)).and(page.locator("input, textarea"));
  const act = async (name: string) => {
    await press("Actions on Orders");
    await page.getByRole("menuitem", { name }).click();
  };

  await press("New deployment");
  for (const [label, name] of Object.entries({ Agent: "Reporter", Environment: "Reports" })) {
    await field(label).click();
    await page.getByRole("option", { name }).click();
  }
  const typed = { Name: "Orders", Schedule: "0 25 * * *", "Time zone": "Asia/Tokyo", Message: "Sum up the orders." };
  for (const [name, value] of Object.entries(typed)) await field(name).fill(value);
  await press("Create");
  await eventually(page.getByRole("alert")).toContainText('the hour "25" is outside 0-23');
  await field("Schedule").fill("0 9 29 2 *");
  await expectAccessible(page, "deployment-new");
  await press("Create");
  await eventually(page.getByRole("heading", { level: 1 })).toHaveText("Orders");
  const stored = () => admin.get(`/v1/deployments/${page.url().split("/").at(-1)}`);
  expect(await stored()).toMatchObject({
    agent: { id: agent, version: 1 },
    environment_id: environment.id,
    initial_events: [userMessage(typed.Message)],
    schedule: cron("0 9 29 2 *", "Asia/Tokyo"),
  });

  await page.getByRole("link", { name: "Edit" }).click();
  for (const line of ["", "0 7 29 2 *"]) await field("Schedule").fill(line);
  await field("Description").fill("For the morning meeting.");
  await press("Save");
  await press("Run now");
  const runs = page.getByRole("region", { name: "Runs" });
  await eventually(runs.getByRole("link")).toHaveAttribute("href", /#\/sessions\/sesn_/);
  expect(await stored()).toMatchObject({
    description: "For the morning meeting.",
    schedule: cron("0 7 29 2 *", "Asia/Tokyo"),
  });
  await admin.sdk.environments.archive(environment.id);
  await press("Run now");
  await eventually(runs).toContainText(`Environment ${environment.id} is archived.`);
  await expectAccessible(page, "deployment");

  await act("Pause");
  await page.getByRole("main").getByRole("link", { name: "Deployments" }).click();
  await eventually(page.getByRole("row", { name: /Orders/ })).toContainText("Paused");
  await eventually(page.getByRole("row", { name: "<b>Weekly</b>" }).locator("time")).toHaveText(/^in /);
  await expectAccessible(page, "deployments");
  await page.getByRole("link", { name: "Orders" }).click();
  await act("Unpause");
  await eventually.poll(async () => (await stored()).status).toBe("active");
  await act("Archive");
  await press("Archive");
  await eventually(page.getByRole("button", { name: "Run now" })).toHaveCount(0);
  expect((await stored()).archived_at).not.toBeNull();
});
