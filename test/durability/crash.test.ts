import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { firstBreak } from "../../src/store/chain.ts";
import { descendantsOf, isAlive, until } from "../support/processes.ts";
import { asking, customTool, ofType, Rig, resultsOf, textOf, toolset, typesOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { coordinator, expectOneRun, lastText, member, start, wait } from "../threads/support.ts";

/** Waits, with no race against a clock, until the test lets it go on. */
const gate = "until [ -e open ]; do sleep 0.02; done";

function openGate(session: { workspace: string }) {
  writeFileSync(join(session.workspace, "open"), "");
}

test("a command runs once across kill -9, and the agent finishes unasked", async () => {
  await using rig = await new Rig().start();
  const session = await rig.session(
    steps(bash(`echo x >> n; echo before; ${gate}; echo after`), (request) => ({
      text: `saw ${request.messages.at(-1)?.text}`,
    })),
  );
  await session.send(userMessage("go"));
  await until(() => session.file("n"));

  process.kill(Number(readFileSync(join(rig.server.data, "drover.pid"), "utf8")), "SIGKILL");
  await rig.server.restart();
  openGate(session);
  // No client speaks to the new server until the model has been asked again.
  await until(() => session.requests.length === 2);

  const events = await session.settled();
  expect(session.file("n")).toBe("x\n");
  expect(resultsOf(events)).toEqual(["before\nafter\n"]);
  expect(textOf(ofType(events, "agent.message")[0])).toBe("saw before\nafter\n");
  expect(typesOf(events)).toContain("session.status_rescheduled");
  expect(firstBreak({ tenant: "default", id: session.id }, await session.log())).toBeUndefined();
  await session.expectUsable();
});

test("each worker's command runs once across kill -9, and the tree finishes unasked", async () => {
  await using rig = await new Rig().start();
  // The sandbox is shared, so each worker names its file after its task.
  const worker = await member(
    rig,
    "worker",
    steps(
      (request) => ({
        calls: [bash(`echo x >> ${lastText(request).at(-1)}; ${gate}; echo ${lastText(request).at(-1)}`)],
      }),
      (request) => ({ text: `did ${lastText(request).trim()}` }),
    ),
    { tools: [toolset] },
  );
  const thinker = await member(rig, "thinker", (_request, earlier) => ({
    text: "thought",
    ...(earlier.length === 0 && { breakOff: "hang" }),
  }));
  const names = ["a", "b", "c"];
  const calls = [...names.map((name) => start("worker", name)), start("thinker"), wait];
  const session = await coordinator(rig, steps({ calls }), [worker, thinker]);
  await session.send(userMessage("go"));
  await until(() => names.every((name) => session.file(name)) && thinker.requests.length > 0);

  await rig.server.restart("SIGKILL");
  openGate(session);
  await until(() => session.requests.length === 2);

  const events = await session.settled();
  expectOneRun(events);
  expect(names.map((name) => session.file(name))).toEqual(["x\n", "x\n", "x\n"]);
  const reports = ofType(events, "agent.thread_message_received").map(textOf);
  expect(reports.sort()).toEqual(["did a", "did b", "did c", "thought"]);
  expect([worker.requests.length, thinker.requests.length]).toEqual([6, 2]);
  expect(firstBreak({ tenant: "default", id: session.id }, await session.log())).toBeUndefined();
  await session.expectUsable();
});

test("a command that ends while no server is up keeps its result, even through the hand's exit", async () => {
  await using rig = await new Rig().start();
  const session = await rig.session(steps(bash(`echo x >> n; ${gate}; echo result`)));
  await session.send(userMessage("go"));
  await until(() => session.file("n"));
  const hand = rig.server.handPid;

  expect(await rig.server.stop("SIGTERM")).toBe(0);
  expect(isAlive(hand), "the hand stays for its running command").toBe(true);
  openGate(session);
  await until(() => !isAlive(hand));
  await rig.server.start();

  expect(resultsOf(await session.settled())).toEqual(["result\n"]);
  expect(session.file("n")).toBe("x\n");
});

test("of three calls, the one that had finished is kept, and all results precede the next message", async () => {
  await using rig = await new Rig().start();
  const calls = [
    bash("echo 1 >> n; echo one"),
    bash(`echo 2 >> n; ${gate}; echo two`),
    bash("echo 3 >> n; echo three"),
  ];
  const session = await rig.session(steps({ calls }));
  await session.send(userMessage("go"));
  await until(() => session.file("n") === "1\n2\n");
  await rig.server.restart();
  await session.send(userMessage("and then"));
  openGate(session);

  await session.settled();
  expect(session.file("n")).toBe("1\n2\n3\n");
  expect(
    session.requests
      .at(-1)
      ?.messages.slice(2)
      .map(({ text }) => text),
  ).toEqual(["one\n", "two\n", "three\n", "and then"]);
  await session.expectUsable();
});

test("a model request that dies with the server is closed and made again", async () => {
  await using rig = await new Rig().start();
  const session = await rig.session((_, earlier) =>
    earlier.length === 0 ? { text: "half", breakOff: "hang" } : { text: "whole" },
  );
  await session.send(userMessage("go"));
  await until(() => session.requests.length === 1);
  await rig.server.restart();

  const events = await session.settled();
  const ends = ofType(events, "span.model_request_end");
  expect(ends.map((end) => end.is_error)).toEqual([true, false]);
  expect(ends.map((end) => end.model_request_start_id)).toEqual(
    ofType(events, "span.model_request_start").map(({ id }) => id),
  );
  expect(ofType(events, "agent.message").map(textOf)).toEqual(["whole"]);
});

test("ten kills in one session lose no step and repeat none", async () => {
  await using rig = await new Rig().start();
  const numbers = Array.from({ length: 40 }, (_, index) => `${index}\n`);
  const session = await rig.session(steps(...numbers.map((_, index) => bash(`echo ${index} | tee -a n; sleep 0.02`))));
  await session.send(userMessage("go"));
  for (let kill = 1; kill <= 10; kill++) {
    await until(() => (session.file("n") ?? "").split("\n").length > kill * 3);
    await rig.server.restart();
  }
  expect(resultsOf(await session.settled())).toEqual(numbers);
  expect(session.file("n")).toBe(numbers.join(""));
});

test.each([
  ["the hand dies", false],
  ["the hand and its journal are lost", true],
])("when %s, the command is not repeated and the model is told so", async (_, loseJournal) => {
  await using rig = await new Rig().start();
  const session = await rig.session(steps(bash(`echo x >> n; ${gate}`), bash("cat n")));
  await session.send(userMessage("go"));
  await until(() => session.file("n"));
  const inside = descendantsOf(rig.server.handPid);
  if (loseJournal) await rig.server.stop("SIGKILL");
  await rig.server.killHand();
  if (loseJournal) {
    for (const suffix of ["", "-wal"]) rmSync(join(rig.server.data, "hand", `journal.sqlite${suffix}`));
    await rig.server.start();
  }

  expect(resultsOf(await session.settled())).toEqual([
    expect.stringContaining("outcome of this call is unknown"),
    expect.stringMatching(/^x\n\n\[The sandbox was restarted.*any process that was running has ended/),
  ]);
  expect(inside.filter(({ pid }) => isAlive(pid))).toEqual([]);
  await session.expectUsable();
});

test("the workspace and the shell's state last across turns and restarts", async () => {
  await using rig = await new Rig().start();
  const session = await rig.session(
    steps(bash("mkdir d; cd d; echo kept > f; export V=1"), { text: "ok" }, bash("cat f; echo $V $PWD")),
  );
  await session.turn();
  const hand = rig.server.handPid;
  await rig.server.stop();
  await until(() => !isAlive(hand));
  await rig.server.start();
  expect(resultsOf(await session.turn())).toEqual(["kept\n1 /workspace/d\n"]);
});

test("approvals given one at a time, with restarts between, run each call once", async () => {
  await using rig = await new Rig().start();
  const write = (name: string) => ({ name: "write", input: { file_path: name, content: name } });
  const session = await rig.session(steps({ calls: [bash("echo x >> n"), write("a"), write("b")] }), {
    agent: { tools: [asking("write")] },
  });
  const [first, second] = (await session.turn()).at(-1).stop_reason.event_ids;
  const allow = (tool_use_id: string) => ({ type: "user.tool_confirmation", tool_use_id, result: "allow" });

  await rig.server.restart("SIGTERM");
  expect((await session.exchange([allow(first)])).at(-1).stop_reason).toEqual({
    type: "requires_action",
    event_ids: [second],
  });
  await rig.server.restart("SIGKILL");
  const pending = await rig.http("GET", `/drover/v1/approvals?session_id=${session.id}`);
  expect(pending.body.data.map(({ id }) => id)).toEqual([second]);
  await session.send(allow(first));
  await session.send(allow(second));
  await session.send(allow(second));

  const events = await session.settled();
  expect(ofType(events, "user.tool_confirmation")).toHaveLength(2);
  expect(ofType(events, "agent.tool_result")).toHaveLength(3);
  expect([session.file("n"), session.file("a"), session.file("b")]).toEqual(["x\n", "a", "b"]);
  await session.expectUsable();
});

test("a message that was acknowledged just before a kill is answered after it", async () => {
  await using rig = await new Rig().start();
  const session = await rig.session(steps({ name: "ask" }), { agent: { tools: [toolset, customTool("ask")] } });
  const [sent] = await session.send(userMessage("go"));
  await rig.server.restart();
  const events = await session.settled();
  expect(ofType(events, "user.message").map(({ id }) => id)).toEqual([sent.id]);
  expect(events.at(-1).stop_reason.type).toBe("requires_action");
});

test("a wait for a rate limit survives a restart", async () => {
  await using rig = await new Rig().start();
  const error = { status: 429, message: "slow down", headers: { "retry-after": "2" } };
  const session = await rig.session((_, earlier) => (earlier.length === 0 ? { error } : { text: "through" }));
  await session.send(userMessage("go"));
  await until(async () => (await session.retrieve()).status === "rescheduling");
  await rig.server.restart();
  await session.settled();
  const log = await session.log();
  const wait = log.find(({ fact }) => fact.type === "thread.rescheduled");
  expect(wait.fact.until - wait.at).toBeGreaterThan(1900);
  expect(log.findLast(({ fact }) => fact.type === "model.requested").at).toBeGreaterThanOrEqual(wait.fact.until);
  await session.expectUsable();
});
