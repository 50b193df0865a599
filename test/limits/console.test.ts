/** @module-tag slow */
import type { Route } from "playwright";
import { expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { eventually, sharedTabs } from "../support/browser.ts";
import { until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";

const rig = sharedRig();
const tabs = sharedTabs(rig);

test.for([
  ["consoleLiveReadMs", "/webhooks", "**/drover/v1/webhook_endpoints", "No endpoints"],
  ["consoleReadMs", "/vaults", "**/v1/vaults?*", "No vaults"],
] as const)("%s: an answer just in time is shown; after a late one the page keeps it, and asks again", async (row) => {
  const [limit, path, url, text] = row;
  const page = await tabs.open("/nowhere");
  await page.clock.install();
  await page.reload();
  await eventually(page.getByText("No such page")).toBeVisible();
  await page.clock.pauseAt(Date.now() + 3_600_000);
  const held: Route[] = [];
  await page.route(url, (route) => void held.push(route));
  /** The page's clock moves only here, and by far less than a second before it is looked at again. */
  const ticking = (look: () => unknown) => until(() => page.clock.runFor(20).then(look));
  const shown = page.getByText(text, { exact: true });

  await page.evaluate(`location.hash = "${path}"`);
  await ticking(() => held[0]);
  await page.clock.fastForward(limits[limit] - 5000);
  expect(held[0].request().failure()).toBeNull();
  await held[0].continue();
  await ticking(() => shown.isVisible());

  await page.evaluate(`document.dispatchEvent(new Event("visibilitychange", { bubbles: true }))`);
  await ticking(() => held[1]);
  await page.clock.fastForward(limits[limit]);
  await until(() => held[1].request().failure());
  await ticking(() => held[2]);
  await eventually(shown).toBeVisible();
});
