import { closeSync, openSync } from "node:fs";
import { expect, test } from "vitest";
import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import { asking, ofType, resultsOf, sharedRig, textOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { drover, linesOf, start, unsafe } from "./support.ts";

const rig = sharedRig();
const cli = (...args) => drover(rig, args);
const careful = { tools: [asking("bash")], drover: { ask_user: true } };
const hostile = "a\x1b]0;title\x07b\x9b2Jc\u202ed\x7f\x9d";

test("ps, logs and trace show a session, and no control sequence of it, in JSON either", async () => {
  const session = await rig.session(steps(bash(`echo '${hostile}'`), bash("exit 3"), { text: hostile }), {
    agent: { name: hostile },
    session: { title: `${hostile}\nsesn_fake`, metadata: { team: "a=b" } },
  });
  await (await rig.session(steps())).turn();
  await session.turn(hostile);
  const commands = [
    ["ps", "--metadata", "team=a=b"],
    ["logs", session.id],
    ["trace", session.id],
  ];
  const results = await Promise.all(commands.flatMap((args) => [cli(...args), cli(...args, "--json")]));
  for (const { code, output } of results) expect([code, unsafe.exec(output)], output).toEqual([0, null]);
  const [ps, psJson, logs, logsJson, trace, traceJson] = results.map(({ stdout }) => stdout);

  expect(ps).toMatch(new RegExp(`^ID +STATUS.*\n${session.id} +idle .* abcd sesn_fake\n$`));
  expect(JSON.parse(psJson)).toMatchObject([{ id: session.id, title: `${hostile}\nsesn_fake` }]);
  expect(logs).toMatch(/^> abcd\nbash: echo 'a‹U\+001B›.*\n {2}abcd\nbash: exit 3\n[^]*\nabcd\n$/);
  expect(linesOf(logsJson)).toEqual(await session.history());
  expect(trace).toMatch(/^\d\d:\d\d:\d\d\.\d{3} +[\d.]+m?s {2}tool +bash\(exit 3\) = error/m);
  expect(trace).toMatch(/ 2 +1 +tool bash\n[^]*Tokens: 30 in \(0 cached\), 15 out/);
  const spans = linesOf(traceJson);
  expect(spans.map(({ type }) => type).join()).toMatch(/^moment,model,tool,.*model,tool,.*model,summary$/);
  expect(spans.at(-1).sums).toContainEqual(expect.objectContaining({ type: "model", count: 3, errors: 0 }));
});

test("approvals lists what waits, and approve and deny answer it", async () => {
  const calls = [bash("echo one\n  rule:    none\u200b"), bash("echo two")];
  const session = await rig.session(steps({ calls }, { name: "ask_user", input: { question: "Why?" } }), {
    agent: { ...careful, name: "Careful" },
  });
  const [first, second] = ofType(await session.turn(), "agent.tool_use");
  const [listed, waiting, vague] = await Promise.all([
    cli("approvals", "--agent", "Careful"),
    cli("ps", "-q", "--status", "waiting,paused", "--agent", "Careful"),
    cli("approve", session.id),
  ]);
  expect(listed.stdout).toContain(
    "  │ command:\n  │   echo one\n  │     rule:    none‹U+200B›\n  rule:    always_ask\n",
  );
  expect(listed.stdout).toContain(second.id);
  expect(waiting.stdout).toBe(`${session.id}\n`);
  expect(vague).toMatchObject({ code: 1, stderr: expect.stringContaining("Several wait") });

  const answers = await Promise.all([cli("deny", first.id, "--reason", "odd"), cli("approve", second.id, "--json")]);
  expect([answers[0].code, JSON.parse(answers[1].stdout).input]).toEqual([0, { command: "echo two" }]);
  await until(async () => ofType(await session.settled(), "agent.custom_tool_use").length > 0);
  expect(await Promise.all([cli("approve", first.id), cli("approve", session.id)])).toMatchObject([
    { code: 1, stderr: expect.stringContaining("Nothing waits") },
    { code: 1, stderr: expect.stringContaining("--answer") },
  ]);
  expect((await cli("approve", session.id, "--answer", "Because.")).code).toBe(0);
  const history = await session.settled();
  expect(resultsOf(history)).toEqual([expect.stringContaining("odd"), "two\n"]);
  expect(ofType(history, "user.custom_tool_result").map(textOf)).toEqual(["Because."]);
});

test("logs and trace follow a session until stop terminates it, Ctrl-C comes or the pipe closes", async () => {
  const session = await rig.session(steps({ text: "Hello." }, bash("echo early"), bash("sleep 600")));
  await session.turn();
  const [logs, trace, cut] = ["logs", "trace", "logs"].map((name) => start(rig, [name, "-f", session.id]));
  await Promise.all([logs.printed(/Hello/), trace.printed(/model/), cut.printed(/Hello/)]);
  cut.child.stdout.destroy();
  await session.send(userMessage("more"));
  expect(await cut.ended).toMatchObject({ code: 0, stderr: "" });
  await Promise.all([logs.printed(/bash: sleep 600/), trace.printed(/echo early.* = ok/)]);

  expect(await cli("stop", "sesn_absent", session.id)).toMatchObject({
    code: 1,
    stderr: `No session has the id "sesn_absent".\n${session.id} is idle.\n`,
  });
  await trace.printed(/sleep 600.* = interrupted/);
  trace.child.kill("SIGINT");
  expect(await trace.ended).toMatchObject({ code: 130, stdout: expect.stringContaining("Tokens: ") });
  const { stdout } = await cli("stop", "--terminate", "--json", session.id);
  expect(JSON.parse(stdout)).toMatchObject([{ status: "terminated" }]);
  expect(await logs.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/Interrupted[^]*terminated\.\n$/) });
});

test("console prints a link that signs in, and starts no server for it", async () => {
  const { stdout } = await cli("console");
  const [code] = /[\w-]+$/.exec(stdout.trim());
  expect(stdout.startsWith(`${rig.server.url}/`)).toBe(true);
  expect((await rig.http("POST", "/drover/v1/sign_in", {}, { "x-api-key": code })).status).toBe(200);
  expect(await alone("console")).toMatchObject({ code: 3, stderr: expect.stringContaining("No server is running") });
});

function alone(...args) {
  const home = scratchFolder();
  return launch(process.execPath, [droverBin, ...args], { cwd: home, env: cleanEnv(home) }).ended;
}

test("the exit code tells help, wrong usage, a refusal and a full disk apart", async () => {
  const full = openSync("/dev/full", "w");
  const args = [droverBin, "keys", "list", "--json", "--data", rig.server.data];
  const toFullDisk = launch(process.execPath, args, {
    env: cleanEnv(scratchFolder()),
    stdio: ["ignore", full, "pipe"],
  });
  closeSync(full);
  expect(
    await Promise.all([
      alone("--help"),
      alone("log"),
      cli("ps", "--status", "busy"),
      cli("logs", ""),
      cli("logs", "x"),
      toFullDisk.ended,
    ]),
  ).toMatchObject([
    { code: 0, stdout: expect.stringMatching(/Watch and steer:\n {2}ps [^]*Examples:/) },
    { code: 2, stderr: expect.stringContaining("Did you mean logs?") },
    { code: 2, stderr: expect.stringContaining("It must be among running") },
    { code: 2, stderr: expect.stringContaining("must not be empty") },
    { code: 1, stderr: 'No session has the id "x".\n' },
    { code: 1, stderr: expect.stringContaining("The output is not complete") },
  ]);
});
