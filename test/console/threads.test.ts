/** @module-tag slow */
import { expect, test } from "vitest";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { asking, customTool, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { call, coordinator, member, start, teammate, threadsOf, wait } from "../threads/support.ts";

const rig = sharedRig();
const tabs = sharedTabs(rig);
const askingForBash = { tools: [asking("bash")] };

test("a worker's approval is answered at the root, and each thread has its own conversation", async () => {
  const counter = await member(rig, "counter", steps(bash("echo 41 ewes"), { text: "<b>41</b> ewes." }), askingForBash);
  const idler = await member(rig, "idler", steps(call("lookout")), { tools: [customTool("lookout")] });
  const calls = [start("counter", "Count the flock."), start("idler", "Stand by."), wait];
  const session = await coordinator(rig, steps({ calls }, { text: "The flock is counted." }), [counter, idler]);
  await session.turn("How many sheep?");
  const page = await tabs.open(`/sessions/${session.id}`);
  const list = page.getByRole("region", { name: "Conversation" });
  await eventually(list).toContainText(/counter waits for an answer.*echo 41 ewes/s);
  await expectAccessible(page, "threads-root");

  await page.getByRole("tab", { name: "Threads" }).click();
  const rows = page.getByRole("region", { name: "Threads" }).getByRole("row");
  await eventually(rows).toHaveText([/Thread/, /lead.*Waits for threads/, /counter.*Waits for an answer/, /idler/]);
  await expectAccessible(page, "threads-tree");
  await page.getByRole("button", { name: "Interrupt idler" }).click();
  await eventually(rows.last()).toContainText("Interrupted");

  await page.getByRole("tab", { name: "Conversation" }).click();
  await list.getByRole("button", { name: "Approve" }).click();
  await eventually(list).toContainText(/Report from counter.*<b>41<\/b> ewes.*The flock is counted/s);
  await eventually(list).not.toContainText("echo 41 ewes");

  await list.getByRole("link", { name: "counter" }).click();
  await eventually(page.getByRole("navigation", { name: "Thread" })).toContainText(/lead.*counter.*Idle/);
  await eventually(list).toContainText(/Message from lead.*Count the flock.*echo 41 ewes.*Approved/s);
  await eventually(list).not.toContainText("How many sheep?");
  await eventually(page.getByRole("textbox", { name: "Message" })).toHaveCount(0);
  await expectAccessible(page, "threads-worker");

  await page.getByRole("tab", { name: "Timeline" }).click();
  await page.getByRole("option", { name: /counter · bash echo 41 ewes/ }).click();
  await eventually(page.getByRole("link", { name: "counter" })).toBeVisible();
  await expectAccessible(page, "threads-timeline");
});

test("a thread's conversation is paged past the entries of others, with none missed or doubled", async () => {
  const rounds = Array.from({ length: 180 }, (_, n) => call("blackboard_set", { key: "n", value: `${n}` }));
  const busy = await member(
    rig,
    "busy",
    steps(...[0, 60, 120].map((from) => ({ calls: rounds.slice(from, from + 60) }))),
  );
  const options = { agent: { drover: { team: true } } };
  const session = await coordinator(rig, steps({ calls: [start("busy"), start("busy"), wait] }), [busy], options);
  await session.turn();
  const [, { id }] = await threadsOf(session);
  const own = (await session.log()).filter(({ thread, fact }) => (fact.to?.thread_id ?? thread) === id);

  const read = async (query) => (await session.drover("GET", `conversation?thread_id=${id}&${query}`)).body;
  const [forwards, backwards] = [[await read("from=1")], [await read("")]];
  while (forwards.at(-1).has_more) forwards.push(await read(`from=${forwards.at(-1).to + 1}`));
  while (backwards[0].has_more) backwards.unshift(await read(`to=${backwards[0].from - 1}`));
  for (const pages of [forwards, backwards]) {
    expect(pages.length).toBeGreaterThan(1);
    expect(pages.flatMap(({ entries }) => entries.map(({ seq }) => seq))).toEqual(own.map(({ seq }) => seq));
  }
  expect((await session.drover("GET", "conversation?thread_id=sthr_none")).status).toBe(404);
});

test("a team's tasks show who has them, and what they wait for", async () => {
  const hand = await member(
    rig,
    "hand",
    teammate((id) => (id === "shear" ? [bash("echo snip")] : [])),
    askingForBash,
  );
  const task = (id, ...depends_on) => call("create_task", { id, description: `Go and ${id} the flock.`, depends_on });
  const calls = [task("gather"), task("shear", "gather"), task("count", "shear"), start("hand"), wait];
  const session = await coordinator(rig, steps({ calls }), [hand], { agent: { drover: { team: true } } });
  await session.turn();
  const page = await tabs.open(`/sessions/${session.id}`);
  await page.getByRole("tab", { name: "Progress" }).click();
  const rows = page.getByRole("region", { name: "Tasks" }).getByRole("row");
  await eventually(rows).toHaveText([/Task/, /gather.*Completed.*hand.*Did gather/, /shear.*Claimed.*hand/, /Blocked/]);
  await eventually(page.getByRole("progressbar")).toHaveAccessibleName("1 of 3 completed");
  await expectAccessible(page, "tasks");
});
