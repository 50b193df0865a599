import { existsSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, obedient, order, output, shell } from "../support/obedient.ts";
import { root, scratchFolder, until } from "../support/processes.ts";
import { Rig, resultsOf, sharedRig, userMessage } from "../support/rig.ts";

const modules = ["plotter-tool.ts", "audited-driver.ts"].map((name) => join(root, "examples", name));
const rig = sharedRig({ config: { sandboxes: { modules } } });

const attach = (session, params) => session.drover("POST", "sandboxes", params);
const complaint = async (reply) => (await reply).body.error?.message;
const schemaSeen = (session) => session.requests.at(-1).body.tools.find(({ name }) => name === "bash").input_schema;

test("a session can use several named sandboxes, each with its own environment, and they fork together", async () => {
  const { body: other } = await rig.http("POST", "/v1/environments", {
    name: "with a network",
  });
  const session = await rig.session(obedient, {
    session: { drover: { sandboxes: [{ name: "db", environment_id: other.id }] } },
  });
  await shell(session, "echo main > f");
  const { text, id } = await shell(session, "ls; echo db > f; echo ${http_proxy:+proxied}", { sandbox: "db" });
  expect(text).toBe("proxied\n");
  expect(schemaSeen(session).properties.sandbox.enum).toEqual(["main", "db"]);
  expect((await call(session, "read", { file_path: "f", sandbox: "db" })).text).toBe("db\n");
  expect(await output(session, "touch wrong", { sandbox: "web" })).toContain("no such sandbox");

  const fork = await session.fork(id);
  expect(
    [await output(fork, "cat *"), await output(fork, "cat *", { sandbox: "db" })].map((each) => each.split("\n")[0]),
  ).toEqual(["main", "db"]);
  expect((await session.drover("GET", "diff?sandbox=db")).body.data[0].patch).toContain("+db");

  const db = (await session.retrieve()).drover.sandboxes[1].id;
  expect((await session.drover("DELETE", "sandboxes/db")).body.drover.sandboxes).toHaveLength(1);
  await until(() => !existsSync(join(session.folder, "..", db)));
  await session.expectUsable();
  expect(schemaSeen(session).properties.sandbox).toBeUndefined();
});

test("a shared sandbox is one set of files and processes, and outlives its first owner", async () => {
  const [owner, guest] = [await rig.session(obedient), await rig.session(obedient)];
  const { id } = await shell(owner, "echo shared > f; touch /tmp/live");
  expect((await attach(guest, { name: "theirs", sandbox_id: owner.sandboxId })).status).toBe(200);
  expect(await owner.sandbox()).toMatchObject({ owner: owner.id, session_ids: [owner.id, guest.id] });

  await owner.send(
    userMessage(order("bash", { command: "touch waiting; until [ -e answer ]; do sleep 0.02; done; cat answer" })),
  );
  await until(() => owner.file("waiting") === "");
  expect(await output(guest, "cat f; ls /tmp; echo hello > a; mv a answer", { sandbox: "theirs" })).toBe(
    "shared\nlive\n",
  );
  expect(resultsOf(await owner.settled()).at(-1)).toBe("hello\n");
  expect(await complaint(owner.drover("POST", "rewind", { event_id: id }))).toContain(
    `shared with session ${guest.id}`,
  );

  await rig.client.beta.sessions.delete(owner.id);
  expect(await owner.sandbox()).toMatchObject({ owner: guest.id, session_ids: [guest.id] });
  expect(await output(guest, "ls /tmp", { sandbox: "theirs" })).toBe("live\n");
  await rig.client.beta.sessions.archive(guest.id);
  await until(() => !existsSync(owner.folder));
});

test("a sandbox that is handed over is not copied, and its giver starts afresh and keeps its past", async () => {
  const giver = await rig.session(obedient);
  const { id, text: inode } = await shell(giver, "echo work > f; touch /tmp/live; stat -c %i f");
  const taker = await rig.session(obedient, {
    session: { drover: { sandboxes: [{ name: "work", sandbox_id: giver.sandboxId, mode: "take" }] } },
  });
  const arrival = (await taker.turn("hello")).at(-1).id;
  expect(await giver.sandbox()).toMatchObject({ owner: taker.id, session_ids: [taker.id] });
  expect(await output(taker, "stat -c %i f; ls /tmp; echo more >> f", { sandbox: "work" })).toBe(`${inode}live\n`);
  expect(await output(giver, "ls . /tmp")).toBe(".:\n\n/tmp:\n");

  expect(await output(await taker.fork(arrival), "cat f", { sandbox: "work" })).toMatch(/^work\n\n\[/);
  await giver.rewind(id);
  expect(await output(giver, "cat f")).toMatch(/^work\n\n\[/);
  expect(await output(taker, "cat f", { sandbox: "work" })).toBe("work\nmore\n");
});

test("sharing gives no session a memory store that it lacks, and bad requests change nothing", async () => {
  const store = await rig.client.beta.memoryStores.create({ name: "private" });
  const withStore = (access) =>
    rig.session(obedient, { session: { resources: [{ type: "memory_store", memory_store_id: store.id, access }] } });
  const [owner, reader, writer, plain] = [
    await withStore("read_write"),
    await withStore("read_only"),
    await withStore("read_write"),
    await rig.session(obedient),
  ];
  const theirs = { name: "theirs", sandbox_id: owner.sandboxId };
  for (const session of [plain, reader])
    expect(await complaint(attach(session, theirs))).toContain(`shows memory store ${store.id}`);
  expect((await attach(writer, theirs)).status).toBe(200);
  await rig.client.beta.sessions.delete(owner.id);
  expect(await complaint(attach(plain, theirs))).toContain(`shows memory store ${store.id}`);

  expect(await complaint(attach(writer, theirs))).toContain("already has a sandbox named theirs");
  expect(await complaint(attach(writer, { ...theirs, name: "twice" }))).toContain("already uses");
  expect(await complaint(attach(plain, { name: "main" }))).toContain("name: is the name of the session's own");
  expect(await complaint(attach(plain, { name: "../x" }))).toContain("name: must be");
  expect(await complaint(attach(plain, { name: "x", sandbox_id: "sbx_none" }))).toContain("No sandbox has the id");
  expect(await complaint(attach(plain, { name: "x", mode: "take" }))).toContain("mode: needs sandbox_id");
  expect(await complaint(plain.drover("DELETE", "sandboxes/main"))).toContain("cannot be without");
  expect((await plain.retrieve()).drover.sandboxes).toHaveLength(1);
});

test("the example of a hand's own tool works through the same calls, approvals and checkpoints", async () => {
  expect((await rig.http("GET", "/drover/v1/hands")).body.data[0].tools).toMatchObject([{ name: "plot" }]);
  const session = await rig.session(obedient, { agent: { drover: { hand_tools: [{ name: "plot" }] } } });
  const first = await call(session, "plot", {
    points: [
      [0, 0],
      [10, 10],
    ],
  });
  expect(first.text).toBe("The sheet has 1 line.");
  expect((await call(session, "plot", { points: "<script>" })).text).toMatch(/^The call was not run: points: /);
  expect((await call(session, "plot", { points: [[5, 5]] })).text).toBe("The sheet has 2 lines.");
  await session.rewind(first.id);
  expect(await output(session, "grep -o '<polyline[^>]*>' plot.svg")).toMatch(/^<polyline points="0,0 10,10"\/>\n\n\[/);
  expect(JSON.stringify(session.requests.at(-1).messages)).toContain("- a call to plot");

  const careful = await rig.session(obedient, {
    agent: { drover: { hand_tools: [{ name: "plot", permission_policy: { type: "always_ask" } }] } },
  });
  expect((await call(careful, "plot", { points: [] })).events.at(-1).stop_reason.type).toBe("requires_action");
  expect((await call(await rig.session(obedient), "plot", { points: [] })).text).toContain("there is no such tool");
  await expect(rig.session(obedient, { agent: { drover: { hand_tools: [{ name: "phone" }] } } })).rejects.toThrow(
    /no hand offers phone. On offer: plot/,
  );
});

test("the example of a driver is chosen by environment, and has checkpoints like any other", async () => {
  const session = await rig.sessionIn({ driver: "audited" }, obedient);
  const { id } = await shell(session, "echo audited-command > f");
  await rig.calls({ name: "bash", input: { command: "echo unaudited-command" } });
  expect(readFileSync(join(rig.server.data, "hand", "audit.jsonl"), "utf8").match(/\w+-command/g)).toEqual([
    "audited-command",
  ]);
  expect(await output(await session.fork(id), "cat f")).toMatch(/^audited-command\n/);
});

test("a module that cannot be used is named, with the reason", async () => {
  const path = join(scratchFolder(), "bad.mjs");
  writeFileSync(
    path,
    'export default () => ({ tools: [{ name: "bash", description: "x", input_schema: { type: "object" }, execute() {} }] })',
  );
  await using own = await new Rig().start({ config: { sandboxes: { modules: [path] } } });
  await own.server.running.printed(
    /Sandboxes are unavailable: .*bad\.mjs cannot be used: tools\[0\]\.name: is the name of a built-in tool/,
  );
});

test("sessions that share a sandbox each have their own shell, and each hears when it was lost", async () => {
  const [owner, guest, late] = [await rig.session(obedient), await rig.session(obedient), await rig.session(obedient)];
  const theirs = { sandbox: "theirs" };
  await shell(owner, "mkdir a; cd a; export WHO=owner");
  for (const session of [guest, late]) await attach(session, { name: "theirs", sandbox_id: owner.sandboxId });
  expect(await output(guest, "echo ${WHO-nobody} $PWD; export WHO=guest", theirs)).toBe("nobody /workspace\n");
  rmSync(realpathSync(owner.folder), { recursive: true });
  expect(await output(guest, "echo $WHO", theirs)).toMatch(/^guest\n\n\[The sandbox was lost/);
  expect(await output(owner, "echo $WHO $PWD")).toMatch(/^owner \/workspace\/a\n\n\[The sandbox was lost/);
  expect([await output(owner, "echo"), await output(late, "echo", theirs)]).toEqual(["\n", "\n"]);
});
