/** @module-tag slow */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { confirm, usesOf } from "../gateway/support.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { png } from "../support/images.ts";
import { asking, ofType, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();
const tabs = sharedTabs(rig);

const saying = (text, call, cached = 900) => ({ text, calls: [call], usage: { input: 1200, output: 80, cached } });
const planning = () =>
  rig.session(
    steps(
      saying(
        "I will draft the plan.",
        bash("mkdir notes; printf 'Ship on Monday\\nTell support\\n' > notes/plan.txt"),
        0,
      ),
      saying("Monday is a holiday.", bash("sleep 0.2; sed -i s/Monday/Tuesday/ notes/plan.txt")),
      { text: "The release is on Tuesday." },
    ),
    { agent: { system: "You plan releases." }, session: { title: "Plan the release" } },
  );

const heading = (page, name) => eventually(page.getByRole("heading", { name })).toBeVisible();
const button = (page, name) => page.getByRole("button", { name });
const view = (page, name) => page.getByRole("tab", { name, exact: true }).click();
const shownFile = (page) => page.getByRole("region", { name: "The file" });

async function openPlan(page) {
  await button(page, "notes folder").click();
  await page.getByRole("list", { name: "Folder" }).getByText("plan.txt").click();
}

async function saved(page, name) {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, name).click()]);
  return { name: download.suggestedFilename(), path: await download.path() };
}

test("the slider shows an old context and an old file, and a fork has that step's files", async () => {
  const session = await planning();
  await session.turn("Plan the release");
  const page = await tabs.open(`/sessions/${session.id}/timeline`);
  await heading(page, "Step 6: Model");
  await eventually(page.getByLabel("Totals")).toContainText(/Tokens in \/ out.* \/ 165/);
  const slider = page.getByRole("slider", { name: "Step" });
  await slider.press("ArrowLeft");
  await heading(page, "Step 5: bash");
  await eventually(page.getByRole("region", { name: "The step" })).toContainText(/always_allow.*sed -i/s);
  await expectAccessible(page, "timeline-details");

  await view(page, "Context");
  const messages = page.getByRole("list", { name: "Messages" }).getByRole("listitem");
  await eventually(messages).toHaveText([/^UserPlan the release/, /^ModelNew.*I will draft/, /^ToolNew/]);
  await button(page, /System prompt/).click();
  await eventually(page.getByText("You plan releases.")).toBeVisible();
  await expectAccessible(page, "timeline-context");

  await view(page, "Workspace");
  await openPlan(page);
  await eventually(shownFile(page)).toContainText("Ship on Tuesday");
  await eventually(page.getByRole("region", { name: "Changes" }).locator("del")).toHaveText("Ship on Monday");
  await expectAccessible(page, "timeline-workspace");
  await slider.press("ArrowLeft");
  await slider.press("ArrowLeft");
  await heading(page, "Step 3: bash");
  await eventually(shownFile(page)).toContainText("Ship on Monday");

  await button(page, "Fork from here").click();
  // The address changes before the page does, whose tabs are until then the original's.
  await eventually(page.getByRole("link", { name: "Forked from another session" })).toBeVisible();
  await view(page, "Files");
  await openPlan(page);
  await eventually(shownFile(page)).toContainText("Ship on Monday");
  expect(session.file("notes/plan.txt")).toContain("Tuesday");
});

test("a link leads to an event's step, and a rewind takes the session there", async () => {
  const session = await planning();
  const events = await session.turn("Plan the release");
  const page = await tabs.open(`/sessions/${session.id}/timeline?at=${events.at(-1).id}`);
  await heading(page, "Step 6: Model");
  await page.goto(
    `${rig.server.url}/#/sessions/${session.id}/timeline?at=${ofType(events, "agent.tool_result")[0].id}`,
  );
  await heading(page, "Step 3: bash");
  await button(page, "Rewind to here").click();
  await page.getByRole("dialog").getByRole("button", { name: "Rewind" }).click();
  await heading(page, "Step 7: Rewound to");
  await eventually(page.locator("[role=option][data-undone]")).toHaveText([/^4/, /^5/, /^6/]);

  await view(page, "Context");
  await eventually(page.getByText(/was sent at step 2/)).toBeVisible();
  await view(page, "Workspace");
  await eventually(page.getByRole("region", { name: "Changes" }).locator("ins")).toHaveText("Ship on Monday");
});

test("the timeline follows a session as it runs, and its lanes zoom and take clicks", async () => {
  const session = await rig.session(steps(bash("sleep 0.3")), { agent: { tools: [asking("bash")] } });
  const page = await tabs.open(`/sessions/${session.id}/timeline`);
  await eventually(page.getByText("No steps yet")).toBeVisible();
  const [call] = usesOf(await session.turn());
  await heading(page, "Step 3: Wait for approval");
  await session.exchange([confirm(call.id)]);
  await heading(page, "Step 5: Model");

  const bar = page.locator("path[data-tone=tool]");
  const { x, y, width } = await bar.boundingBox();
  await page.mouse.click(x + width / 2, y + 5);
  await heading(page, "Step 4: bash");
  await eventually(page.getByText("Answered by")).toBeVisible();
  await button(page, "Zoom in").click();
  await eventually.poll(async () => (await bar.boundingBox()).width).toBeGreaterThan(width);
  await page.getByRole("listbox", { name: "Steps" }).press("Home");
  await heading(page, "Step 1: Message");
});

let made;
beforeAll(async () => {
  const page = `<svg xmlns="http://www.w3.org/2000/svg" onload="document.title='ran'"/>`;
  const commands = [
    `printf %s '${png(64, 48)}' | base64 -d | tee /mnt/session/outputs/chart.png > chart.png`,
    `cat > drawing.svg <<'END'\n${page}\nEND`,
    String.raw`printf 'a\0b' > data.bin; printf 'caf\xe9' > $'caf\xe9.csv'; ln -s chart.png latest`,
  ];
  made = await rig.session(steps(bash(commands.join("\n")), bash("echo rows > table", { sandbox: "db" })), {
    session: { drover: { sandboxes: [{ name: "db" }] } },
  });
  await made.turn();
});

test("files are shown by what they hold, never as a page, and are downloaded byte for byte", async () => {
  const page = await tabs.open(`/sessions/${made.id}/files`);
  await button(page, "drawing.svg").click();
  await eventually(shownFile(page)).toContainText(`onload="document.title='ran'"`);
  await expectAccessible(page, "files");
  await button(page, String.raw`caf\xe9.csv`).click();
  await eventually(shownFile(page)).toContainText("café");
  await button(page, "latest").click();
  await eventually(page.getByText("This is a link to chart.png")).toBeVisible();
  await button(page, "data.bin").click();
  await eventually(shownFile(page)).toContainText("This is a binary file");
  const file = await saved(page, "Download");
  expect([file.name, readFileSync(file.path, "latin1")]).toEqual(["data.bin", "a\0b"]);
  expect(execFileSync("tar", ["-tf", (await saved(page, "Workspace as tar")).path], { encoding: "utf8" })).toContain(
    "drawing.svg",
  );

  await page.getByRole("radiogroup").getByText("Changes").click();
  await eventually(button(page, "added drawing.svg")).toBeVisible();
  await expectAccessible(page, "files-changes");
  await page.getByRole("combobox", { name: "Sandbox" }).selectOption("db");
  await eventually(page.locator("ins")).toHaveText("rows");
  await page.getByRole("radiogroup").getByText("Outputs").click();
  await eventually(page.getByRole("img", { name: "chart.png" })).toHaveJSProperty("naturalWidth", 64);
});
