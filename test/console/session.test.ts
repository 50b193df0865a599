import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { hasReaderGoneUp } from "../../console/src/pages/session/following.ts";
import { noConversation, withNewer, withOlder } from "../../console/src/pages/session/rows.ts";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { png } from "../support/images.ts";
import { until } from "../support/processes.ts";
import { asking, customTool, ofType, sharedRig, textOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();
const tabs = sharedTabs(rig);

const isStream = (message) => message.url().includes("/events/stream");
const issue = async (name, preset) => (await rig.http("POST", "/drover/v1/keys", { name, preset })).body.secret;

/** The session's page, once it is listening. */
async function open(session, key?) {
  const page = await tabs.open("/nowhere", key);
  await Promise.all([page.waitForResponse(isStream), page.goto(`${rig.server.url}/#/sessions/${session.id}`)]);
  const list = page.getByRole("region", { name: "Conversation" });
  const box = page.getByRole("textbox", { name: "Message" });
  return {
    page,
    list,
    box,
    status: page.getByRole("status", { name: "Status" }),
    row: (text) => list.locator("article[data-type]").filter({ hasText: text }),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    say: (text) => box.fill(text).then(() => box.press("Enter")),
  };
}

test("a turn comes in with its calls, their output and diffs, and the frame's controls act on the session", async () => {
  const code = "export function total(prices) {\n  return prices.reduce((sum, price) => sum - price, 0);\n}\n";
  const session = await rig.session(
    steps(
      {
        reasoning: "The total is negative, so the sign is probably wrong.",
        text: "I'll start from the **failing** module.",
        calls: [{ name: "write", input: { file_path: "cart.js", content: code } }],
      },
      { calls: [bash("seq -f 'case %g failed' 40; exit 1"), bash(`echo ${png(240, 60)} |\n  base64 -d > chart.png`)] },
      { name: "edit", input: { file_path: "cart.js", old_string: "sum - price", new_string: "sum + price" } },
      { name: "read", input: { file_path: "chart.png" } },
      {
        text: ["## Mended\n`total` took each ", "price away.\n\n| File | Change |\n|---|---|\n| cart.js | one sign |"],
      },
    ),
    { agent: { name: "Mender" }, session: { title: "Cart totals", metadata: { ticket: "SHOP-12" } } },
  );
  const { page, list, row, say, press, status } = await open(session);
  await eventually(list).toContainText("No messages yet");
  await say("Why is the cart's total negative?");
  await eventually(list.getByRole("cell", { name: "one sign" })).toBeInViewport();
  await eventually(status).toHaveText("Idle");
  await eventually(row("edit cart.js").getByRole("deletion")).toHaveText("sum - price");
  await eventually(row("edit cart.js").getByRole("insertion")).toHaveText("sum + price");
  await eventually(row("write cart.js").getByRole("insertion")).toHaveCount(3);
  await eventually(row("read chart.png").getByRole("img")).toHaveJSProperty("naturalWidth", 240);
  await expectAccessible(page, "session");
  await eventually(list.getByRole("cell", { name: "one sign" })).toBeInViewport();

  const failed = row("seq -f");
  await eventually(failed).toContainText(/Error.*case 1 failed.*case 40 failed/s);
  await eventually(failed).not.toContainText("case 20 failed");
  await failed.getByRole("button", { name: /more lines/ }).click();
  await eventually(failed).toContainText("case 20 failed");
  const [, call] = ofType(await session.history(), "agent.tool_use");
  await eventually(failed.getByRole("link", { name: "Show in the timeline" })).toHaveAttribute(
    "href",
    `#/sessions/${session.id}/timeline?at=${call.id}`,
  );

  await press("Details");
  await eventually(page.getByRole("dialog")).toContainText("SHOP-12");
  await page.getByLabel("Tool calls").fill("50");
  await expectAccessible(page, "session-details");
  await press("Save the limits");
  await until(async () => (await session.retrieve()).drover.limits.tool_calls === 50);
  await page.keyboard.press("Escape");

  const choose = (name) => press("More actions").then(() => page.getByRole("menuitem", { name }).click());
  await choose("Rename");
  await page.getByLabel("Title").fill("Negative totals");
  await page.keyboard.press("Enter");
  await eventually(page.getByRole("heading", { level: 1 })).toHaveText("Negative totals");
  const [file] = await Promise.all([page.waitForEvent("download"), choose("Download the transcript")]);
  expect(readFileSync(await file.path(), "utf8")).toContain("sum + price");
  const [bundle] = await Promise.all([page.waitForEvent("download"), choose("Export the session")]);
  expect(readFileSync(await bundle.path(), "latin1")).toMatch(/^manifest\.json.*SHA256SUMS/s);
  await choose("Archive");
  await press("Archive");
  await eventually(status).toHaveText("Archived");
  await eventually(page.getByRole("textbox")).toHaveCount(0);
  await choose("Delete");
  await press("Delete");
  await eventually(page).toHaveURL(/#\/sessions$/);
  expect((await rig.http("GET", `/v1/sessions/${session.id}`)).status).toBe(404);
});

test("a running session is steered, paused, stepped, resumed and interrupted", async () => {
  const first = Promise.withResolvers();
  const session = await rig.session(
    steps(() => first.promise, { text: "Half a *thought*", breakOff: "hang" }),
    { session: { title: "Steering" } },
  );
  const { list, row, say, press, status } = await open(session);
  await say("Begin");
  await until(() => session.requests.length === 1);
  await say("Mind the tests");
  await eventually(list).toContainText(/Queued for the next step\s*Mind the tests/);
  await press("Pause");
  await eventually(row("Paused by Operator")).toBeVisible();
  first.resolve({ calls: [bash("echo $((6 * 7))")] });
  await eventually(status).toHaveText("Paused");
  await eventually(row("echo")).toContainText("Not started");

  await press("Step");
  await eventually(row("echo")).toContainText("42");
  await eventually(status).toHaveText("Paused");
  expect(session.requests).toHaveLength(1);
  await press("Resume");
  await eventually(list.getByRole("emphasis")).toHaveText("thought");
  expect(session.requests[1].text).toContain("Mind the tests");
  await eventually(row("Mind the tests")).toHaveCount(1);
  await eventually(list).not.toContainText("Queued");

  await press("Interrupt");
  await eventually(row("Interrupted by Operator")).toBeVisible();
  await eventually(status).toHaveText("Idle");
  await eventually(list).not.toContainText("Half a");
});

test("approvals and answers are given in place, and then name who gave them", async () => {
  const session = await rig.session(
    steps(
      bash("echo shipped\u00a0\u202e# dessap stset"),
      bash("rm -r /workspace/data"),
      { name: "ask_user", input: { question: "Which region?", options: ["Europe", "Asia"] } },
      { name: "lookup", input: { order: 7 } },
    ),
    { agent: { tools: [asking("bash"), customTool("lookup")], drover: { ask_user: true } } },
  );
  await session.turn("Release it");
  const { list, row, press, box } = await open(session, await issue("Night shift", "approver"));
  await eventually(list).toContainText("echo shipped‹U+00A0›‹U+202E›# dessap stset");
  await eventually(box).toHaveCount(0);
  await press("Approve");
  await eventually(row("echo shipped")).toContainText("Approved by Night shift");

  await eventually(list).toContainText("rm -r");
  const { id: tool_use_id } = ofType(await session.settled(), "agent.tool_use").at(-1);
  await session.send({ type: "user.tool_confirmation", tool_use_id, result: "deny", deny_message: "Keep the data" });
  await eventually(row("rm -r")).toContainText(/Denied by Operator.*Keep the data/);
  await eventually(list).toContainText("Which region?");
  await press("Asia");
  await eventually(row("ask_user")).toContainText(/Answered by Night shift.*Asia/);

  await eventually(list).toContainText(/lookup.*Waits for your program/);
  await eventually(list).not.toContainText("Give the result");
  const owner = await open(session);
  await owner.press("Give the result yourself");
  await owner.page.getByLabel("The result").fill("Order 7 is paid");
  await expectAccessible(owner.page, "session-answers");
  await owner.press("Send the result");
  await eventually(row("done")).toBeVisible();
  expect(session.requests.at(-1).messages.at(-1).text).toContain("Order 7 is paid");
});

test("HTML, scripts and remote images in any text stay text", async () => {
  const html = `<img src="https://example.com/a.png" onerror="document.title='ran'"><script>document.title='ran'</script>`;
  const markdown =
    "![logo](https://example.com/b.png) [run](javascript:alert(1)) [here](#/keys) [docs](https://example.com)";
  const session = await rig.session(
    steps(
      { text: `${html}\n\n${markdown}`, calls: [{ name: "constructor", input: { [html]: html } }] },
      bash(`printf '%s' '<b>bold</b>'`),
      { text: `${">".repeat(5000)} deep` },
    ),
    { session: { title: html } },
  );
  await session.turn(`${html} ${markdown}`);
  const { page, list, row } = await open(session);
  await eventually(row("deep")).toHaveCount(1);
  await eventually(row(html)).toHaveCount(3);
  await eventually(row("printf").locator("pre")).toHaveText("<b>bold</b>");
  await eventually(page.getByRole("heading", { level: 1 })).toHaveText(html);
  await eventually(page.locator("main img, main script")).toHaveCount(0);
  await eventually(list.locator("a:not([aria-label])")).toHaveText(["[Image: logo]", "docs"]);
  expect(await page.title()).toBe(`${html} · Drover`);
});

test("what a rewind undid is marked, a fork names its origin, and the rows do not depend on the pages", async () => {
  const session = await rig.session((request, earlier) =>
    earlier.length === 0
      ? { error: { status: 529, message: "Overloaded" } }
      : request.messages.at(-1).role === "tool"
        ? { text: `Reply ${earlier.length}` }
        : { calls: [bash(`echo ${earlier.length}`)] },
  );
  const kept = (await session.turn("First")).at(-1);
  await session.turn("Second");
  await session.rewind(kept.id);
  const [call] = ofType(await session.turn("Third"), "agent.tool_use");
  await session.rewind(call.id);
  const { page, list, row } = await open(session);
  await eventually(row("Undone").filter({ hasNotText: "Its result" })).toHaveText([
    /Second/,
    /echo 3/,
    /Reply 4/,
    /Reply 6/,
  ]);
  await eventually(row("echo 5")).toContainText("Its result was undone");
  await eventually(row("Rewound by Operator")).toHaveCount(2);
  await eventually(list).toContainText(/Overloaded.*Trying again/);
  await expectAccessible(page, "session-rewound");

  const fork = await session.fork(kept.id);
  await page.goto(`${rig.server.url}/#/sessions/${fork.id}`);
  await eventually(row("Forked by Operator").getByRole("link", { name: "Open the original" })).toHaveAttribute(
    "href",
    `#/sessions/${session.id}/timeline?at=${kept.id}`,
  );

  const log = await session.log();
  const plain = ({ rows, loose, latest }) => ({
    rows: rows.map((each) => ({ ...each, isUndone: !!each.isUndone, isCutShort: !!each.isCutShort })),
    loose,
    latest,
  });
  const pages = fc.array(fc.tuple(fc.boolean(), fc.integer({ min: 1, max: 9 })));
  await fc.assert(
    fc.property(fc.nat(log.length), pages, (start, reads) => {
      let [from, to, read] = [start, start, noConversation];
      for (const [isOlder, size] of [...reads, [true, log.length], [false, log.length]]) {
        if (isOlder) read = withOlder(read, log.slice(Math.max(from - size, 0), from));
        else read = withNewer(read, log.slice(to, to + size));
        [from, to] = isOlder ? [Math.max(from - size, 0), to] : [from, to + size];
      }
      expect(plain(read)).toEqual(plain(withNewer(noConversation, log)));
    }),
  );
});

test.for([
  ["a scroll", { top: 4990 }, false, true],
  ["a jump while the list grows", { top: 1000, end: 5040 }, false, true],
  ["a jump while it shrinks", { top: 1000, end: 4000 }, false, true],
  ["a turn of the wheel while it grows", { top: 4990, end: 5040 }, true, true],
  ["its shrinking", { top: 2000, end: 2000 }, false, false],
  ["a row that takes a preview's place", { top: 4700, end: 5010 }, false, false],
  ["a change of width", { top: 1000, end: 9000, width: 400 }, false, false],
])("whether the reader has left the bottom: %s", ([, change, hasGesture, hasLeft]) => {
  const atBottom = { top: 5000, end: 5000, width: 800, height: 600 };
  expect(hasReaderGoneUp(atBottom, { ...atBottom, ...change }, hasGesture)).toBe(hasLeft);
});

test("a long session opens at its end, reads back on scroll, and follows only a reader who is at the bottom", async () => {
  const session = await rig.session(() => ({ text: "Noted." }));
  for (let batch = 0; batch < 14; batch++)
    await session.exchange(Array.from({ length: 50 }, (_, index) => userMessage(`Line ${batch * 50 + index}.`)));
  const { page, list, row, press } = await open(session);
  await eventually(row("Line 699.")).toBeInViewport();
  expect(await list.getByRole("article").count()).toBeLessThan(50);
  await session.turn("Followed.");
  await eventually(row("Followed.")).toBeInViewport();

  const older = Promise.withResolvers();
  await page.route(/conversation\?to=/, (route) => older.resolve(route), { times: 1 });
  await list.evaluate((box) => box.scrollTo(0, 0));
  const held = await older.promise;
  const oldest = list.locator("[data-index='0'] pre");
  const reading = row(await oldest.textContent());
  await eventually(reading).toBeInViewport();
  await held.continue();
  await eventually.poll(() => list.evaluate((box) => box.scrollTop)).toBeGreaterThan(10_000);
  await eventually(reading).toBeInViewport();

  await eventually(async () => {
    await list.evaluate((box) => box.scrollTo(0, 0));
    await eventually(row("Started by Operator")).toBeInViewport({ timeout: 200 });
  }).toPass({ intervals: [0] });
  await session.turn("Not followed.");
  await rig.client.beta.sessions.update(session.id, { title: "Read so far" });
  await eventually(page.getByRole("heading", { level: 1 })).toHaveText("Read so far");
  await eventually(row("Line 0.")).toBeInViewport();
  await press("Go to the latest");
  await eventually(row("Not followed.")).toBeInViewport();

  const show = (state) =>
    page.evaluate(`Object.defineProperty(document, "visibilityState", { value: "${state}", configurable: true });
      document.dispatchEvent(new Event("visibilitychange", { bubbles: true }))`);
  await Promise.all([page.waitForEvent("requestfailed", isStream), show("hidden")]);
  await session.turn("Sent while hidden.");
  await Promise.all([page.waitForResponse(isStream), show("visible")]);
  await eventually(row("Sent while hidden.")).toBeInViewport();
});

test("a list that is laid out anew, as when a phone is turned, stays at its bottom", async () => {
  const session = await rig.session(() => ({ text: "Some words that wrap. ".repeat(12) }));
  for (let turn = 0; turn < 6; turn++) await session.turn(`Turn ${turn}.`);
  const { page, list, row } = await open(session);
  await eventually(row("Turn 5.")).toBeInViewport();
  for (const width of [300, 390, 600]) {
    await list.evaluate(async (box, width) => {
      for (const size of [174, width, width, width]) {
        Object.assign(box.style, { width: `${size}px`, height: `${size}px` });
        for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
      }
    }, width);
    await eventually
      .poll(() => list.evaluate((box) => box.scrollHeight - box.clientHeight - box.scrollTop))
      .toBeLessThan(8);
  }
  await eventually(page.getByRole("button", { name: "Go to the latest" })).toHaveCount(0);
});

test("across kill -9 the draft is kept, and the page ends with exactly the log's conversation", async () => {
  const session = await rig.session(
    steps(
      { text: "One", calls: [bash("echo once")] },
      (_, earlier) => (earlier.length === 1 ? { text: "Never finished", breakOff: "hang" } : { text: "Two" }),
      { text: "Three" },
    ),
  );
  const { page, list, box, say, status } = await open(session);
  await say("Count");
  await eventually(list).toContainText("Never finished");
  await rig.server.stop("SIGKILL");
  await say("Go on");
  await eventually(page.getByText("Not sent")).toBeVisible();
  await eventually(box).toHaveValue("Go on");

  await Promise.all([page.waitForResponse(isStream), rig.server.start()]);
  await eventually(status).toHaveText("Idle");
  await box.press("Enter");
  await eventually(box).toHaveValue("");
  const shown = list.locator("[data-type=user] pre, [data-type=text] p, [data-type=call] :is(code, pre)");
  await eventually(shown).toHaveText(["Count", "One", "echo once", "once", "Two", "Go on", "Three"]);
  const logged = (await session.settled()).filter((event) => event.content ?? event.input);
  await eventually(shown).toHaveText(logged.map((event) => event.input?.command ?? textOf(event)));
  await eventually(list).toContainText("The server restarted");

  await box.fill("Half written");
  await page.reload();
  await eventually(box).toHaveValue("Half written");
});
