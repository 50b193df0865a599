/** @module-tag slow */
import { beforeAll, expect, test } from "vitest";
import { type Holder, newTenant } from "../identity/support.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { until } from "../support/processes.ts";
import { asking, customTool, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const call = (name, input = {}) => ({ name, input });
const rig = sharedRig((base_url) => {
  const model = (price, ...replies) => ({
    provider: "anthropic",
    id: rig.model.add(steps(...replies)).id,
    base_url,
    price,
  });
  const usage = { input: 12_000, output: 800, cached: 4000 };
  const post = call("publish", {
    channel: "#announcements",
    text: "<img src=x onerror=alert(1)> Version 2 is out\u202e",
  });
  const models = {
    quick: model({ input: 1, output: 5 }, { text: "Done.", usage }),
    careful: model({ input: 5, output: 25 }, { calls: [call("read_mail")], usage }, { calls: [post], usage }),
  };
  return { config: { models } };
});
const tabs = sharedTabs(rig);

let team: Holder;
const agents = {};
const agent = async (terms) => (await team.post("/v1/agents", terms)).id;
const reaches = (id, activity) =>
  until(async () => (await team.get(`/v1/sessions/${id}`)).drover.activity === activity);
const send = (id, event, holder = team) => holder.post(`/v1/sessions/${id}/events`, { events: [event] });
const logOf = async (id, type) =>
  (await team.get(`/drover/v1/sessions/${id}/log`)).data.filter(({ fact }) => fact.type === type);

async function started(terms, activity) {
  const { id } = await team.session({ initial_events: [userMessage("go")], ...terms });
  await reaches(id, activity);
  return id;
}

/** A session that has read a mail, and wants to publish. */
async function publishing(title) {
  const id = await started({ agent: agents.publisher, title }, "needs_result");
  const [use] = (await team.get(`/v1/sessions/${id}/events?types=agent.custom_tool_use`)).data;
  await send(id, {
    type: "user.custom_tool_result",
    custom_tool_use_id: use.id,
    content: [{ type: "text", text: "Post it." }],
  });
  await reaches(id, "waiting");
  return id;
}

beforeAll(async () => {
  team = await newTenant(rig, "team");
  const tools = [
    customTool("read_mail"),
    customTool("publish", {
      permission_policy: { type: "auto" },
      drover: { rules: { effects: ["sends"], approval_seconds: 7200 } },
    }),
  ];
  agents.publisher = await agent({ name: "Publisher", model: "careful", tools });
  agents.analyst = await agent({ name: "Analyst", model: "quick" });
  agents.flaky = await team.agent(steps({ error: { status: 400, message: "no" } }), { name: "Triage" });
});

test("the list of sessions is live, and its search and filters are in the address", async () => {
  const page = await tabs.open("/sessions", team.secret);
  const titles = page.getByRole("region", { name: "Sessions" }).getByRole("link");
  await eventually(page.getByText("No sessions")).toBeVisible();

  const sales = { title: "Chart the Zürich sales, 100% of them", metadata: { ticket: "OPS-41", team: "finance" } };
  await started({ agent: agents.analyst, ...sales, drover: { end_user: "u-1042" } }, "idle");
  await started({ agent: agents.flaky, title: "Sort <b>new</b> tickets", metadata: { team: "support" } }, "failed");
  const waiting = await publishing("Announce the release");
  await eventually(titles).toHaveText(["Announce the release", "Sort <b>new</b> tickets", sales.title]);
  await eventually(page.getByRole("row", { name: /Announce/ })).toContainText(
    "Waits for a personWants to call publish",
  );
  await eventually(page.getByRole("row", { name: /Zürich/ })).toContainText(/Idle.*Analyst.*K.*\$0\.0/);
  await expectAccessible(page, "sessions");

  await page.getByRole("searchbox").pressSequentially("ZÜRICH %");
  await eventually(titles).toHaveText([sales.title]);
  await page.getByRole("combobox", { name: "Status" }).click();
  await page.getByRole("option", { name: "Waits for a person" }).click();
  await eventually(page.getByText("No session matches")).toBeVisible();
  await page.getByRole("searchbox").clear();
  await eventually(page).toHaveURL(/#\/sessions\?activity=waiting$/);
  await page.reload();
  await eventually(titles).toHaveText(["Announce the release"]);
  await team.post(`/drover/v1/sessions/${waiting}/terminate`);
  await page.getByRole("button", { name: "Clear the filters" }).click();

  await page.getByRole("button", { name: "More filters" }).click();
  await page.getByLabel("Metadata key").fill("team");
  await page.getByLabel("Metadata value").fill("support");
  await eventually(titles).toHaveText(["Sort <b>new</b> tickets"]);
  await page.getByLabel("Metadata key").clear();
  await page.getByLabel("Include archived").click();
  await page.getByRole("combobox", { name: "Agent" }).click();
  await page.getByRole("option", { name: "Publisher" }).click();
  await eventually(titles).toHaveText(["Announce the release"]);

  await page.getByRole("button", { name: "New session" }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("combobox", { name: "Agent" }).click();
  await page.getByRole("option", { name: "Analyst" }).click();
  await dialog.getByLabel("First message").fill("Count the orders\nby month.");
  await page.keyboard.press("Escape");
  await expectAccessible(page, "new-session");
  await dialog.getByRole("button", { name: "Start" }).click();
  await eventually(page).toHaveURL(/sessions\/sesn_/);
  const id = /sesn_\w+/.exec(page.url())[0];
  await reaches(id, "idle");
  expect(await team.get(`/v1/sessions/${id}`)).toMatchObject({
    title: "Count the orders",
    agent: { id: agents.analyst },
  });
  expect((await logOf(id, "user.message"))[0].fact.content[0].text).toBe("Count the orders\nby month.");
});

test("a teammate approves, denies and answers with their own key, and is told when they are too late", async () => {
  const day = await team.issue({ name: "Day shift", preset: "approver" });
  const night = await team.issue({ name: "Night shift", preset: "approver" });
  const approved = await publishing("Announce version 2");
  const coder = await team.agent(steps(bash("git push --force origin main")), {
    name: "Coder",
    tools: [asking("bash")],
  });
  const denied = await started({ agent: coder, title: "Mend the build" }, "waiting");
  const question = call("ask_user", { question: "Which quarter do you mean?", options: ["Q3", "Q4"] });
  const asker = await team.agent(steps(question), { name: "Planner", drover: { ask_user: true } });
  const asked = await started({ agent: asker, title: "Plan the budget" }, "waiting");
  const contested = await started({ agent: coder, title: "Tidy the branches" }, "waiting");

  const page = await tabs.open("/approvals", day.secret);
  const card = (title) => page.getByRole("article").filter({ hasText: title });
  const item = page.getByRole("navigation").getByRole("link", { name: "Approvals" });
  await eventually(item).toHaveText("Approvals4");
  const first = card("Announce version 2");
  await eventually(first).toContainText("<img src=x onerror=alert(1)> Version 2 is out‹U+202E›");
  await eventually(first).toContainText(/expires in 1 hr.*Rule untrusted.*sends outward/);
  await eventually(first.getByRole("group", { name: "Untrusted sources" })).toContainText("tool:read_mail");
  await expectAccessible(page, "approvals");

  const placeOfNext = await card("Mend the build").boundingBox();
  await first.getByRole("button", { name: "Approve" }).click();
  await eventually(item).toHaveText("Approvals3");
  expect(await card("Mend the build").boundingBox(), "nothing moves under the pointer").toEqual(placeOfNext);
  await reaches(approved, "needs_result");
  expect(await logOf(approved, "user.tool_confirmation")).toMatchObject([{ actor: day.id, fact: { result: "allow" } }]);

  await card("Mend the build").getByRole("button", { name: "Deny" }).click();
  await page.keyboard.type("Never force.");
  await page.keyboard.press("Enter");
  await reaches(denied, "idle");
  expect((await logOf(denied, "tool.finished"))[0].fact.result.content[0].text).toBe(
    "The user denied this call: Never force.",
  );

  await card("Plan the budget").getByRole("button", { name: "Q4" }).click();
  await reaches(asked, "idle");
  expect((await logOf(asked, "user.custom_tool_result"))[0].fact.content[0].text).toBe("Q4");

  await card("Tidy the branches").getByRole("button", { name: "Deny" }).click();
  const [tool_use_id] = await team.ids(`/drover/v1/approvals?session_id=${contested}`);
  await send(contested, { type: "user.tool_confirmation", tool_use_id, result: "deny" }, night);
  await eventually(item).toHaveText("Approvals");
  await page.keyboard.press("Enter");
  await eventually(page.getByRole("alert").filter({ hasText: "Too late" })).toContainText(
    "Night shift denied this first",
  );
  await page.getByRole("heading", { name: "Approvals" }).click();
  await eventually(page.getByText("Nothing waits for you")).toBeVisible();
});

test("the overview shows the route's figures by agent and by model, as charts and as tables", async () => {
  await started({ agent: agents.analyst }, "idle");
  const sessions = (await team.ids("/drover/v1/sessions?include_archived=true")).length;
  const page = await tabs.open("/overview?range=hour", (await team.issue({ preset: "viewer" })).secret);
  await eventually(page.getByRole("group", { name: "Sessions started" })).toContainText(`started${sessions}`);
  await eventually(page.getByRole("region", { name: "By agent" })).toContainText("Analyst");
  await eventually(page.getByRole("region", { name: "Tokens" }).locator(".recharts-rectangle")).not.toHaveCount(0);
  await expectAccessible(page, "overview");

  await page.getByText("By model").click();
  await page.getByText("Month", { exact: true }).click();
  await eventually(page).toHaveURL(/range=month&split=model/);
  await page.getByRole("button", { name: "Show Model requests as a table" }).click();
  const { models } = await team.get("/drover/v1/overview?range=month");
  const table = page.getByRole("region", { name: "Model requests over time" });
  await eventually(table.getByRole("columnheader")).toHaveText(["From", "All", ...models.map(({ name }) => name)]);
  const today = models.map((model) => model.steps.at(-1).model_requests);
  await eventually(table.getByRole("row").nth(1).getByRole("cell")).toHaveText([
    /\w/,
    ...[today.reduce((sum, each) => sum + each), ...today].map(String),
  ]);
});
