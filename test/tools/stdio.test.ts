import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { toFile } from "@anthropic-ai/sdk";
import { build } from "rolldown";
import { expect, test } from "vitest";
import { isolations } from "../../src/protocol/sandbox.ts";
import { installMs, orderedSession, orders, provideDriver } from "../support/drivers.ts";
import { errorsOf, mcpResultsOf, mcpToolset } from "../support/mcp.ts";
import { root, until } from "../support/processes.ts";
import { resultsOf, sharedRig, type TestSession, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig({ config: { egress: { allow_private: ["127.0.0.2"] } } });
const call = (tool: string, input = {}) => ({ name: `mcp__it__${tool}`, input });
const search = (query: string) => ({ name: "tool_search", input: { query } });
const inBash = { command: "bash", args: ["-c", readFileSync(join(root, "test/support/mcp-server.sh"), "utf8")] };
const running = (server: object, tools: object[] = [mcpToolset("it")]) => ({
  tools: [toolset, ...tools],
  drover: { stdio_servers: [{ name: "it", ...server }] },
});
const ask = async (session: TestSession, ...calls: Parameters<typeof orders>) =>
  mcpResultsOf(await session.turn(orders(...calls)));

/** A Node program with all that it imports, as a resource. The bundler comes with Vitest. */
async function bundled(input: string) {
  const options = { format: "esm", codeSplitting: false } as const;
  const { output } = await build({ input: join(root, input), platform: "node", write: false, output: options });
  const { id } = await rig.client.beta.files.upload({ file: await toFile(Buffer.from(output[0].code), "server.mjs") });
  const server = { command: "node", args: ["/mnt/session/uploads/server.mjs"] };
  return {
    agent: running(server),
    session: { resources: [{ type: "file", file_id: id, mount_path: server.args[0] }] },
  };
}

test("server-everything runs in the sandbox, which is made only once the model searches", async () => {
  let sandboxAtFirstRequest: boolean | undefined;
  const first = () => {
    sandboxAtFirstRequest = existsSync(session.folder);
    return { calls: [search("sum of numbers")] };
  };
  const script = steps(first, call("get-sum", { a: 2, b: 3 }), call("get-tiny-image"), call("get-env"));
  const session = await rig.session(
    script,
    await bundled("node_modules/@modelcontextprotocol/server-everything/dist/transports/stdio.js"),
  );
  const events = await session.turn();

  expect([sandboxAtFirstRequest, existsSync(session.folder)]).toEqual([false, true]);
  expect(session.requests[0]?.body.tools.at(-1).description).toContain("not listed until you search: it.");
  expect(resultsOf(events)).toEqual([expect.stringMatching(/^You can now call these tools:\n- mcp__it__get-sum: /)]);
  expect(mcpResultsOf(events)).toEqual(
    ["is 5", "image", '"USER": "agent"'].map((text) => expect.stringContaining(text)),
  );
  expect(session.requests.at(-1)?.text).not.toContain("ANTHROPIC_API_KEY");
  await session.expectUsable();
});

test("a server that speaks only 2026-07-28 works too", async () => {
  const session = await rig.session(steps(search("hello"), call("hello")), await bundled("test/support/mcp-modern.ts"));
  expect(mcpResultsOf(await session.turn())).toEqual(["Hello."]);
});

test.each(isolations)(
  "under %s a server keeps its state, and one that dies fails only its call",
  async (driver) => {
    await provideDriver(driver, rig.server.home);
    const session = await orderedSession(rig, { driver, quotas: { memory_mb: 512 } }, { agent: running(inBash) });
    await ask(session, search("count"));
    expect(await ask(session, call("count"), call("count"), call("die"), call("count"))).toEqual([
      "1",
      "2",
      expect.stringMatching(/outcome of this call is unknown.*exited with code 3: out of luck/),
      "1",
    ]);
    await session.expectUsable();
    await rig.client.beta.sessions.delete(session.id);
  },
  installMs,
);

test("a server that hangs or floods is ended, and the next call finds a new one", async () => {
  const configs = [{ name: "hang", drover: { rules: { timeout_ms: 300 } } }];
  const session = await orderedSession(rig, {}, { agent: running(inBash, [{ ...mcpToolset("it"), configs }]) });
  await ask(session, search("count"));
  const unknown = expect.stringContaining("outcome of this call is unknown");
  expect(await ask(session, call("count"), call("hang"), call("count"), call("flood"), call("count"))).toEqual([
    "1",
    unknown,
    "1",
    expect.stringContaining("sent over 8388608 bytes"),
    "1",
  ]);
  await session.expectUsable();
});

test("a call outlives the server's crash and runs once, and what it writes is in the checkpoint", async () => {
  const session = await orderedSession(rig, {}, { agent: running(inBash) });
  await ask(session, search("count"));
  await session.send(userMessage(orders(call("count"), call("hang"))));
  await until(() => session.file("hanging") !== undefined);
  await rig.server.restart();
  const events = await session.exchange([{ type: "user.interrupt" }]);
  expect(mcpResultsOf(events)).toEqual([expect.stringContaining("it was stopped")]);

  const fork = await session.fork((await session.turn()).at(-1).id);
  expect(resultsOf(await fork.turn(orders("cat counted")))).toEqual([expect.stringMatching(/^1\n(\n|$)/)]);
  expect(await ask(fork, call("count"))).toEqual(["1"]);
});

test("a changed list is in force for the next step, and the model's variables do not reach a server", async () => {
  const agent = running({ ...inBash, env: { GIVEN: "it's $HOME `id`" } });
  const calls = [bash("export MINE=1"), search("grow"), call("grow"), call("grown")];
  const session = await rig.session(
    steps(...calls, call("variable", { of: "GIVEN" }), call("variable", { of: "MINE" })),
    { agent },
  );
  expect(mcpResultsOf(await session.turn())).toEqual(["grew", "is grown", "it's $HOME `id`", ""]);
});

test.each([
  [{ command: "no-such-program" }, "exited with code 127"],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the syntax under test
  [{ ...inBash, env: { TOKEN: "${MISSING}" } }, "its env names MISSING"],
])("a server that cannot start says why, and stays to be listed", async (server, reason) => {
  const session = await rig.session(steps(search("anything")), { agent: running(server) });
  const events = await session.turn();
  expect(resultsOf(events)).toEqual([expect.stringContaining(reason)]);
  expect(errorsOf(events)).toMatchObject([{ type: "mcp_connection_failed_error", mcp_server_name: "it" }]);
  expect(session.requests[1]?.body.tools.at(-1).description).toContain("not listed until you search: it.");
  await session.expectUsable();
});
