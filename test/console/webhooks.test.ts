import { expect, test } from "vitest";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { sharedRig } from "../support/rig.ts";
import { openLoopback } from "../support/site.ts";
import { startReceiver } from "../webhooks/receiver.ts";

const rig = sharedRig({ config: openLoopback });
const tabs = sharedTabs(rig);

test("an endpoint is added, its failed delivery is shown with the cause, and a replay gets through", async () => {
  using receiver = await startReceiver(() => 503);
  const page = await tabs.open("/webhooks");
  const dialog = page.getByRole("dialog");
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const row = (text) => page.getByRole("row").filter({ hasText: text });

  await press("Add an endpoint");
  await dialog.getByLabel("URL").fill(receiver.url);
  await dialog.getByPlaceholder("All").fill("vault.cr");
  await page.getByRole("option", { name: "vault.created" }).click();
  await dialog.getByLabel("Description").fill("Billing <b>service</b>");
  await press("Add");
  const key = await dialog.getByText(/^whsec_/).innerText();
  await press("Done");
  await eventually(row(receiver.url)).toContainText(/Billing <b>service<\/b>.*vault\.created.*Enabled/);

  await page.getByRole("link", { name: receiver.url }).click();
  await press("Send a ping");
  await eventually(row("webhook_endpoint.pinged")).toContainText(/Failed.*answered 503/);
  await expectAccessible(page, "webhook-endpoint");

  receiver.answer = () => 200;
  await press("Replay all failed");
  await eventually(row("webhook_endpoint.pinged")).toContainText("Succeeded");
  const { body, headers } = receiver.received.at(-1);
  const { id } = rig.client.beta.webhooks.unwrap(body, { headers, key });
  await press("Actions on webhook_endpoint.pinged");
  await page.getByRole("menuitem", { name: "Details" }).click();
  await eventually(dialog).toContainText(new RegExp(`${id}.*answered 200.*answered 503`, "s"));
  expect(await page.content()).not.toContain(key);
});
