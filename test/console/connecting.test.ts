import { expect, test } from "vitest";
import { shear, slowPeer, withPeer } from "../delegation/peer.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback } from "../support/site.ts";
import { member } from "../threads/support.ts";

const rig = sharedRig({ config: openLoopback });
const tabs = sharedTabs(rig);

test("an agent is published and deployed, and its caller's work shows", async () => {
  const { id } = await member(rig, "Counter", steps({ text: "<b>41</b> ewes." }), { description: "Counts sheep." });
  const page = await tabs.open(`/agents/${id}`);
  const dialog = page.getByRole("dialog");
  const go = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
  await page.getByRole("button", { name: "Publish Counter" }).click();
  await dialog.getByRole("button", { name: "Publish" }).click();
  await eventually(page.getByRole("link", { name: "See its card" })).toBeVisible();

  await go("Instances");
  await page.getByRole("button", { name: "Deploy an instance" }).click();
  await dialog.getByLabel("Agent").selectOption({ label: "Counter" });
  await dialog.getByLabel("Invocations at once").fill("3");
  await dialog.getByRole("button", { name: "Deploy" }).click();
  const key = { "x-api-key": await dialog.getByText(/^drv_/).textContent() };
  await dialog.getByRole("button", { name: "Done" }).click();
  const instance = page.getByRole("row", { name: /Counter/ });
  await eventually(instance).toContainText(/version 2.*0 of 3 open.*1 of 1 warm/);
  await expectAccessible(page, "instances");
  const invoke = () => rig.http("POST", `/drover/v1/agents/${id}/invoke`, { message: "How many?" }, key);
  expect((await invoke()).body.state).toBe("completed");

  await page.getByRole("button", { name: "Terminate Counter" }).click();
  await dialog.getByRole("button", { name: "Terminate" }).click();
  await eventually(instance).toHaveCount(0);
  expect((await invoke()).status).toBe(401);

  await go("Published");
  await eventually(page.getByRole("region", { name: "Counter" })).toContainText(
    new RegExp(`Needs a key.*Counts sheep.*/a2a/${id}/`),
  );
  await eventually(page.getByRole("region", { name: "Invocations" })).toContainText(/Completed.*<b>41<\/b> ewes/);
  await expectAccessible(page, "published");
});

test("a delegation shows its progress, across sessions and in its own", async () => {
  using shearer = await slowPeer();
  const session = await rig.session(steps(shear()), withPeer(shearer));
  const turn = session.turn();
  const page = await tabs.open("/delegations");
  const list = page.getByRole("region", { name: "Delegations" });
  await eventually(list).toContainText(/Working.*catching them/);
  await expectAccessible(page, "delegations");

  await list.getByRole("link").click();
  await eventually(page.getByRole("region", { name: "Conversation" })).toContainText("shearer says: catching them");
  shearer.goOn();
  await turn;
  await page.getByRole("tab", { name: "Progress" }).click();
  await eventually(list).toContainText("Completed");
});
