import { request } from "node:http";
import { expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { asking, customTool, ofType, resultsOf, sharedRig, textOf } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { site } from "../support/site.ts";
import { atTerminal, drover, linesOf, unsafe } from "./support.ts";

const rig = sharedRig();
const careful = { agent: { tools: [asking("bash")], drover: { ask_user: true } } };
const question = { name: "ask_user", input: { question: "Which one?", options: ["red", "green"] } };
const said = async (session) => ofType(await session.history(), "user.message").map(textOf);

test("at a terminal it streams, asks, takes a paste as one message, interrupts on Ctrl-C and leaves on Ctrl-D", async () => {
  const session = await rig.session(
    steps(
      { text: ["Let me ", "look."], calls: [bash("echo one # \u202eowt\x1b[2K"), bash("echo two")] },
      question,
      { text: "Green it is." },
      { text: "Thinking at length", breakOff: "hang" },
    ),
    careful,
  );
  using chat = atTerminal(rig, ["chat", "--session", session.id]);
  await chat.shows("> ");
  chat.type("\x1b[200~first\rsecond\x1b[201~\r");
  await chat.shows("Let me look.");
  await chat.shows("│ command: echo one # ‹U+202E›owt‹U+001B›[2K");
  await chat.shows("rule:    always_ask");
  await chat.shows("Allow it?");
  chat.type("yes, but not that\r");
  await chat.shows("yes, but not that");
  await chat.shows("Allow it?");
  chat.type("n too odd\r");
  await chat.shows("│ command: echo two");
  await chat.shows("Allow it?");
  chat.type("y\r");
  await chat.shows("2. green");
  await chat.shows("Your answer");
  chat.type("2\r");
  await chat.shows("Green it is.");
  chat.type("again\r");
  await chat.shows("Thinking at length");
  chat.type("\x03");
  await chat.shows("Interrupted.");
  chat.type("\x04");

  const { code, output } = await chat.ended;
  expect([code, output.includes("\u202e")]).toEqual([0, false]);
  expect(output).toContain("\x1b[36m");
  const history = await session.history();
  expect(await said(session)).toEqual(["first\nsecond", "again"]);
  expect(resultsOf(history)).toEqual([expect.stringContaining("too odd"), "two\n"]);
  expect(ofType(history, "user.custom_tool_result").map(textOf)).toEqual(["green"]);
});

test("a yes that was typed ahead approves nothing, and an answer from elsewhere ends the prompt", async () => {
  const typed = Promise.withResolvers<void>();
  const session = await rig.session(
    steps(() => typed.promise.then(() => ({ calls: [bash("echo ran")] }))),
    careful,
  );
  using chat = atTerminal(rig, ["chat", "--session", session.id], { NO_COLOR: "1" });
  await chat.shows("> ");
  chat.type("go\ry\r");
  await until(() => session.requests.length > 0);
  typed.resolve();
  await chat.shows("Allow it?");
  const [call] = ofType(await session.history(), "agent.tool_use");
  await session.send({ type: "user.tool_confirmation", tool_use_id: call.id, result: "deny", deny_message: "not I" });
  await chat.shows("Denied. not I");
  await chat.shows("> y");
  await chat.shows("done");
  chat.type("\x04");

  expect((await chat.ended).output).not.toContain("\x1b[36m");
  expect(await said(session)).toEqual(["go", "y"]);
});

test("from a pipe each line is a message or an answer, to an agent that is found by its name", async () => {
  const { id } = rig.model.add(steps(bash("echo ran"), { text: ["\x1b", "]0;title\x07one\x9b2J"] }, { text: "two" }));
  await rig.client.beta.agents.create({ name: "Piped", model: `anthropic/${id}`, tools: [asking("bash")] });
  const { code, stdout, stderr, output } = await drover(rig, ["chat", "--agent", "Piped"], {
    input: "go\r\ny\r\n\r\nmore",
  });
  expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/one.*\ntwo\n$/)]);
  expect(stderr).toContain("  ran\n");
  expect(output).not.toMatch(unsafe);
});

test("a pipe that has no answer leaves the call waiting, and a later chat takes it up", async () => {
  const session = await rig.session(steps(bash("echo ran")), careful);
  const chat = (input, ...more) => drover(rig, ["chat", "--session", session.id, ...more], { input });
  expect(await chat("go\nand then\n")).toMatchObject({ code: 1, stderr: expect.stringContaining("is no answer") });
  expect(resultsOf(await session.history())).toEqual([]);

  const { code, stdout } = await chat("y\n", "--json");
  expect([code, resultsOf(linesOf(stdout))]).toEqual([0, ["ran\n"]]);
  expect(linesOf(stdout)).toEqual(await session.history());
});

test("a pipe's chat fails if a turn does, or if it needs a program", async () => {
  const failing = await rig.session(() => ({ error: { status: 401, message: "bad \x1b[2Jkey" } }));
  const custom = await rig.session(steps({ name: "lookup" }), { agent: { tools: [customTool("lookup")] } });
  const chats = [failing, custom].map(({ id }) => drover(rig, ["chat", "--session", id], { input: "go\n" }));
  expect(await Promise.all(chats)).toMatchObject([
    { code: 1, stderr: expect.stringContaining("bad key") },
    { code: 1, stderr: expect.stringContaining("a program must send") },
  ]);
});

test.each([
  ["approve", { type: "user.interrupt" }, "it had been interrupted"],
  ["deny", { type: "user.tool_confirmation", result: "allow" }, "had already approved it"],
  ["chat", { type: "user.tool_confirmation", result: "deny" }, "had already denied it"],
])("%s says so if its answer has lost a race", async (command, first, what) => {
  const session = await rig.session(steps(bash("echo ran")), careful);
  const [call] = ofType(await session.turn(), "agent.tool_use");
  // Stands before the server, and lets another answer in just ahead of the command's.
  using relay = await site(async (response, { method, url, headers, body }) => {
    if (method === "POST") await session.exchange([{ ...first, ...(first.result && { tool_use_id: call.id }) }]);
    const target = new URL(url, rig.server.url);
    request(target, { method, headers: { ...headers, host: target.host }, agent: false }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on("error", () => {}).pipe(response);
    }).end(body);
  });
  const args = command === "chat" ? ["--session", session.id] : [call.id];
  const env = { DROVER_URL: relay.url, DROVER_API_KEY: apiKey };
  const { code, stderr } = await drover(rig, [command, ...args], { input: "y\n", env });
  expect([code, stderr]).toEqual([1, expect.stringMatching(`too late, and changed nothing: .*${what}`)]);
  expect(stderr).not.toContain("Approved.");
});
