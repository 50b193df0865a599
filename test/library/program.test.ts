import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createDrover } from "../../src/index.ts";
import { cleanEnv, droverBin, isAlive, launch, root, scratchFolder, until } from "../support/processes.ts";
import { Rig, resultsOf, unfenced, userMessage } from "../support/rig.ts";
import { bash, ScriptedModel, steps } from "../support/scripted/server.ts";

test("after kill -9 a function is called again only if it is idempotent, and a harness has its state", async () => {
  await using rig = new Rig();
  const { server } = rig;
  server.command = [process.execPath, join(import.meta.dirname, "program.ts")];
  await rig.start({ env: { HANG: "1" }, config: { node: { drain_seconds: 0.2 } } });
  const calls = () => readFileSync(join(server.home, "calls.txt"), { encoding: "utf8", flag: "a+" }).match(/.+/g) ?? [];
  const begin = async (name) => {
    const before = calls().length;
    const drover = { harness: "counter", function_tools: [{ name }] };
    const session = await rig.session(steps({ name }), { agent: { drover } });
    await session.send(userMessage("go"));
    await until(() => calls().length > before);
    return session;
  };
  const sessions = [await begin("charge"), await begin("lookup")];

  server.setup.env.HANG = undefined;
  await server.stop("SIGKILL");
  // The server that a look starts has neither the functions nor the harness, and must leave the turns to the program.
  const look = [droverBin, "ps", "-q", "--status", "running", "--data", server.data];
  const { stdout } = await launch(process.execPath, look, { cwd: server.home, env: cleanEnv(server.home) }).ended;
  expect(stdout).toBe(`${sessions[1].id}\n${sessions[0].id}\n`);
  await server.start();
  rig.client.baseURL = server.url;
  const [charged, looked] = await Promise.all(sessions.map((session) => session.settled()));
  expect(resultsOf(charged)).toEqual([expect.stringMatching(/outcome of this call is unknown/)]);
  expect(resultsOf(looked)).toEqual(["done"]);
  const [charge, lookup] = calls();
  expect(calls()).toEqual([charge, lookup, lookup]);
  expect(sessions[0].requests.at(-1).messages[0].text).toMatch(/Counted 6\./);
  expect(await sessions[0].facts("harness.appended")).toHaveLength(3);

  // Closing is all that it takes for the program to end, with a sandbox running, a stream open and a call under way.
  server.setup.env.HANG = "1";
  await server.restart("SIGTERM");
  rig.client.baseURL = server.url;
  expect(await rig.calls(bash("echo hi"))).toEqual(["hi\n"]);
  await rig.client.beta.sessions.events.stream((await begin("charge")).id);
  const { handPid } = server;
  expect(await server.stop()).toBe(0);
  await until(() => !isAlive(handPid));
});

async function run(args, script) {
  const model = await new ScriptedModel().start();
  const { requests } = model.add(script, "claude-sonnet-4-6");
  const home = scratchFolder();
  const env = cleanEnv(home, { ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: "key" });
  const ended = await launch(process.execPath, [...args, join(home, "data")], { cwd: root, env }).ended;
  model.stop();
  expect([ended.code, ended.stderr, model.refusals]).toEqual([0, "", []]);
  return { stdout: ended.stdout, requests };
}

test("the example with functions refunds an order after approval", async () => {
  const input = { id: "A-1001" };
  const answer = (request) => ({ text: unfenced(request.messages.at(-1).text) });
  const script = steps({ name: "find_order", input }, { name: "refund", input }, answer);
  expect((await run(["examples/embedded.ts"], script)).stdout).toBe(
    'find_order: {"id":"A-1001"}\nrefund: {"id":"A-1001"}\n(approved)\nPaid back 3900 cents.\nRefunded: true\n',
  );
});

test("the example harness shows the model its journal in place of the earlier turn", async () => {
  const { stdout, requests } = await run(["examples/own-harness.ts"], () => ({ text: "Miso." }));
  expect(requests[1].messages).toMatchObject([
    { role: "user", text: expect.stringMatching(/^Earlier, the user said: My cat is called Miso.*What is my cat/s) },
  ]);
  expect(stdout.match(/^\{"turn".*"answered":"Miso."\}$/gm)).toHaveLength(2);
});

test("importing starts nothing, and a server leaves the program's signals, globals and stdout alone", async () => {
  const program = `
    import assert from "node:assert";
    const look = () => [Request, Response, fetch, process.eventNames().filter((name) => /^SIG|^un|exit/i.test(name))];
    const before = look();
    const held = () => process.getActiveResourcesInfo().filter((kind) => !/Req|Pipe/.test(kind));
    const { createDrover } = await import("drover");
    assert.deepEqual(held(), []);
    const drover = await createDrover({ data: process.argv[1] });
    assert.deepEqual(look(), before);
    assert.match(await drover.consoleLink(), new RegExp("^" + drover.url));
    await Promise.all([drover.close(), drover.close()]);
    await assert.rejects(drover.client.get("/v1/agents"), { type: "connection_error" });`;
  expect((await run(["--input-type=module", "--eval", program], steps())).stdout).toBe("");
});

const tool = { name: "t", description: "", input: { type: "object" }, run() {} };

test.each([
  [{ data: undefined }, /needs data/],
  [{ tool: [] }, /no option named tool/],
  [{ config: { limits: { steps: 1 } } }, /^config: limits.steps: is not a known field/],
  [{ config: { default_model: "nowhere" } }, /^config: default_model/],
  [{ config: "missing.yaml" }, /Cannot read missing.yaml/],
  [{ tools: [tool, tool] }, /two are named t/],
  [{ tools: [{ ...tool, name: "a b" }] }, /^tools\[0\] \(a b\): name: must be/],
  [{ tools: [{ ...tool, input: { type: "string" } }] }, /^tools\[0\] \(t\): input.type/],
  [{ tools: [{ ...tool, rules: { timeout: 1 } }] }, /rules.timeout: is not a known field/],
  [{ harnesses: [{ name: "h", decide: 1 }] }, /^harnesses\[0\]: decide/],
  [{ harnesses: [{ name: "h", deside() {} }] }, /^harnesses\[0\]: deside: is not a known field/],
  [{ harnesses: [{ name: "h", initial: { next() {} } }] }, /^harnesses\[0\]: initial: must be a value/],
])("bad options are refused before anything is stored: %j", async (options, message) => {
  const home = scratchFolder();
  const data = join(home, "data");
  await expect(createDrover({ data, env: cleanEnv(home), ...options })).rejects.toThrow(message);
  expect(existsSync(data)).toBe(false);
});
