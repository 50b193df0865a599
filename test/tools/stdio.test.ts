import { existsSync } from "node:fs";
import { join } from "node:path";
import { toFile } from "@anthropic-ai/sdk";
import { build } from "rolldown";
import { expect, test } from "vitest";
import { orderedSession, orders } from "../support/drivers.ts";
import { bashServer, errorsOf, mcpResultsOf, mcpToolset, runningServer } from "../support/mcp.ts";
import { root, until } from "../support/processes.ts";
import { resultsOf, sharedRig, type TestSession, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { site } from "../support/site.ts";
import { variable } from "../vault/support.ts";

const rig = sharedRig({ config: { egress: { allow_private: ["127.0.0.2"] } } });
const call = (tool: string, input = {}) => ({ name: `mcp__it__${tool}`, input });
const search = (query: string) => ({ name: "tool_search", input: { query } });
const ask = async (session: TestSession, ...calls: Parameters<typeof orders>) =>
  mcpResultsOf(await session.turn(orders(...calls)));

/** A Node program with all that it imports, as a resource. The bundler comes with Vitest. */
async function bundled(input: string) {
  const options = { format: "esm", codeSplitting: false } as const;
  const { output } = await build({ input: join(root, input), platform: "node", write: false, output: options });
  const { id } = await rig.client.beta.files.upload({ file: await toFile(Buffer.from(output[0].code), "server.mjs") });
  const server = { command: "node", args: ["/mnt/session/uploads/server.mjs"] };
  return {
    agent: runningServer(server),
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

test("a server keeps its state between calls, and one that dies fails only its call", async () => {
  const session = await orderedSession(rig, {}, { agent: runningServer(bashServer) });
  await ask(session, search("count"));
  expect(await ask(session, call("count"), call("count"), call("die"), call("count"))).toEqual([
    "1",
    "2",
    expect.stringMatching(/outcome of this call is unknown.*exited with code 3: out of luck/),
    "1",
  ]);
  await session.expectUsable();
});

test("a server that hangs or floods is ended, and the next call finds a new one", async () => {
  const configs = [{ name: "hang", drover: { rules: { timeout_ms: 300 } } }];
  const session = await orderedSession(rig, {}, { agent: runningServer(bashServer, { ...mcpToolset("it"), configs }) });
  await ask(session, search("count"));
  const unknown = expect.stringContaining("outcome of this call is unknown");
  expect(await ask(session, call("count"), call("hang"), call("count"), call("flood"), call("count"))).toEqual([
    "1",
    unknown,
    "1",
    expect.stringContaining("sent over 8388608 bytes"),
    "1",
  ]);
  expect(await ask(session, call("swell"))).toEqual([expect.stringContaining("its reply is too large")]);
  await session.expectUsable();
});

test("a call outlives the server's crash and runs once, and what it writes is in the checkpoint", async () => {
  const session = await orderedSession(rig, {}, { agent: runningServer(bashServer) });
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
  const agent = runningServer({ ...bashServer, env: { GIVEN: "it's $HOME `id`" } });
  const calls = [bash("export MINE=1"), search("grow"), call("grow"), call("grown")];
  const session = await rig.session(
    steps(...calls, call("variable", { of: "GIVEN" }), call("variable", { of: "MINE" })),
    { agent },
  );
  expect(mcpResultsOf(await session.turn())).toEqual(["grew", "is grown", "it's $HOME `id`", ""]);
});

test("a server uses a secret that it never holds, and once the session is marked its writes wait for approval", async () => {
  using api = await site((response, { headers }) => response.end(`got ${headers.authorization}`), "127.0.0.2");
  const auth = variable("API_KEY");
  const vault = await rig.client.beta.vaults.create({ display_name: "test" });
  const credential = await rig.client.beta.vaults.credentials.create(vault.id, { auth });
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the syntax under test
  const agent = runningServer({ ...bashServer, env: { TOKEN: "${API_KEY}" } }, mcpToolset("it", "auto"));
  const config = { networking: { type: "limited", allowed_hosts: ["127.0.0.2"] } };
  const session = await orderedSession(rig, {}, { agent, config, session: { vault_ids: [vault.id] } });
  await ask(session, search("fetch"));
  const [placeholder] = await ask(session, call("variable", { of: "TOKEN" }));

  const asked = (await session.turn(orders(call("fetch", { url: api.url })))).at(-1).stop_reason;
  expect([asked.type, api.visits]).toEqual(["requires_action", []]);
  const events = await session.exchange([
    { type: "user.tool_confirmation", tool_use_id: asked.event_ids[0], result: "allow" },
  ]);

  expect(api.visits).toMatchObject([{ method: "POST", headers: { authorization: `Bearer ${auth.secret_value}` } }]);
  expect(mcpResultsOf(events)).toEqual([expect.stringMatching(/^got Bearer \S/)]);
  expect(placeholder).toMatch(/^drover_placeholder_/);
  expect((await session.facts("tool.finished")).at(-1).egress).toMatchObject([{ credentials: [credential.id] }]);
  expect(JSON.stringify(await session.log())).not.toContain(auth.secret_value);
  await session.expectUsable();
});

test.each([
  [{ command: "no-such-program" }, "exited with code 127"],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the syntax under test
  [{ ...bashServer, env: { TOKEN: "${MISSING}" } }, "its env names MISSING"],
])("a server that cannot start says why, and stays to be listed", async (server, reason) => {
  const session = await rig.session(steps(search("anything")), { agent: runningServer(server) });
  const events = await session.turn();
  expect(resultsOf(events)).toEqual([expect.stringContaining(reason)]);
  expect(errorsOf(events)).toMatchObject([{ type: "mcp_connection_failed_error", mcp_server_name: "it" }]);
  expect(session.requests[1]?.body.tools.at(-1).description).toContain("not listed until you search: it.");
  await session.expectUsable();
});
