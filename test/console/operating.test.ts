/** @module-tag slow */
import { expect, test } from "vitest";
import { lastingPort } from "../../scripts/cluster/launch.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { cleanEnv, droverBin, launch } from "../support/processes.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const DROVER_HAND_TOKEN = "t".repeat(32);
const rig = sharedRig({ env: { DROVER_HAND_TOKEN }, config: { turns: { running_max: 1, waiting_max: 5 } } });
const tabs = sharedTabs(rig);

test("the operator watches the queue, and drains and forgets a hand", async () => {
  const { home, url } = rig.server;
  const port = await lastingPort();
  const flags = [
    "--join",
    url,
    "--port",
    `${port}`,
    "--label",
    "gpu=a100",
    "--capacity",
    "3",
    "--data",
    `${home}/joined`,
  ];
  const hand = launch(process.execPath, [droverBin, "hand", ...flags], { env: cleanEnv(home, { DROVER_HAND_TOKEN }) });
  using _ = { [Symbol.dispose]: () => void hand.child.kill("SIGKILL") };
  await hand.printed(/joined as/);
  const busy = await rig.sessionIn({ hand_labels: { gpu: "a100" } }, steps(bash("sleep 300")));
  const queued = await rig.session(steps({ text: "Done." }), { session: { drover: { priority: "high" } } });
  await busy.send(userMessage("go"));
  const page = await tabs.open("/nodes");
  const joined = page.getByRole("row", { name: `127.0.0.1:${port}` });
  await eventually(joined).toContainText(/Connected1 of 3gpu=a100/);
  await queued.send(userMessage("go"));

  await eventually(page.getByRole("main")).toContainText(/Running1 of 1Waiting1 of 5.*1 high, 0 normal/);
  await eventually(page.getByRole("region", { name: "Turns by tenant" })).toContainText("default11");
  await eventually(page.getByRole("region", { name: "Servers" })).toContainText(/Readyapi, brain1 of 1/);
  await expectAccessible(page, "nodes");

  await busy.send({ type: "user.interrupt" });
  await eventually(page.getByRole("main")).toContainText("Running0 of 1Waiting0 of 5");
  await joined.getByRole("button", { name: "Drain" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Drain" }).click();
  await eventually(joined).toContainText("Draining0 of 3");
  hand.child.kill("SIGTERM");
  await joined.getByRole("button", { name: "Forget" }).click();
  await eventually(joined).toHaveCount(0);
});

test("an end user's quota is set, and a mistake in it is named", async () => {
  await rig.session(steps(), { session: { drover: { end_user: "<b>ada</b>" } } });
  const page = await tabs.open("/quotas");
  const row = page.getByRole("row", { name: "<b>ada</b>" });
  await row.getByRole("button", { name: "Edit" }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Sessions").fill("1");
  await dialog.getByLabel("Spend a month").fill("ten");
  await dialog.getByRole("button", { name: "Save" }).click();
  await eventually(dialog.getByRole("alert")).toContainText("Spend a month, in dollars: write a number");
  await dialog.getByLabel("Spend a month").fill("12.50");
  await dialog.getByRole("button", { name: "Save" }).click();

  await eventually(row).toContainText(/1 of 1.*\$0\.00 of \$12\.50/);
  await expectAccessible(page, "quotas");
  await expect(rig.session(steps(), { session: { drover: { end_user: "<b>ada</b>" } } })).rejects.toMatchObject({
    status: 429,
  });
});
