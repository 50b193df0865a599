import { describe, expect, test } from "vitest";
import { listingOf } from "../../src/tools/mcp/listing.ts";
import { png } from "../support/images.ts";
import { errorsOf, mcpResultsOf, mcpText, mcpTool, mockMcp, streamTo, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { ofType, sharedRig, userMessage } from "../support/rig.ts";
import { type Script, steps } from "../support/scripted/server.ts";
import { demand, type Json } from "../support/scripted/shapes.ts";
import { openLoopback } from "../support/site.ts";

const rig = sharedRig({ config: openLoopback });
const call = (tool: string, input = {}) => ({ name: `mcp__it__${tool}`, input });
const sessionWith = ({ url }: { url: string }, script: Script, session = {}) =>
  rig.session(script, { agent: usingServers({ it: url }), session });
const unknown = expect.stringContaining("The outcome of this call is unknown");

describe("lists", () => {
  test("tools on three pages are all offered, and one from the last works", async () => {
    using server = await mockMcp({ tools: Array.from("abcdef").map((name) => mcpTool(name)), pageSize: 2 });
    const session = await sessionWith(server, steps(call("f", { x: 1 })));
    const events = await session.turn();

    expect(session.requests[0]?.tools).toEqual(Array.from("abcdef").map((name) => `mcp__it__${name}`));
    expect(ofType(events, "agent.mcp_tool_use")).toMatchObject([{ mcp_server_name: "it", name: "f", input: { x: 1 } }]);
    expect(mcpResultsOf(events)).toEqual(["ran f"]);
    expect(await session.facts("tool.finished")).toMatchObject([
      { marks: ["tool:mcp__it__f"], egress: [{ method: "POST", host: "127.0.0.1", port: server.port }] },
    ]);
    await session.expectUsable();
  });

  const page = (name: string, nextCursor?: string) => ({ result: { tools: [mcpTool(name)], nextCursor } });
  test.each([
    ["leads on", page("b"), "ab"],
    ["begins the list again", page("a", ""), "a"],
    ["is refused", { error: { code: -32602, message: "bad cursor" } }, "a"],
  ])("an empty cursor is followed, and %s", async (_, second, names) => {
    using server = await mockMcp({
      before(response, { body }) {
        const { id, method, params } = JSON.parse(body || "{}");
        if (method === "tools/list")
          streamTo(response, { id, ...(params?.cursor === "" ? second : page("a", "")) }).end();
      },
    });
    const session = await sessionWith(server, steps());
    expect(errorsOf(await session.turn())).toEqual([]);
    expect(session.requests[0]?.tools).toEqual(Array.from(names).map((name) => `mcp__it__${name}`));
  });

  test("keywords that mean nothing to JSON Schema cost no tool", async () => {
    const either = [{ type: "string" }, { type: "number" }];
    const properties = { id: { id: "Name", type: "string" }, nullable: { anyOf: either, nullable: true } };
    const { tools } = await listingOf("it", [mcpTool("a", { inputSchema: { type: "object", properties } })]);
    expect(tools?.[0]?.input_schema.properties).toEqual({ id: { type: "string" }, nullable: { anyOf: either } });
  });

  test("tools are validated singly, and the bad ones are set aside with one event", async () => {
    const good = Array.from("abcde").map((name) => mcpTool(name));
    const bad = [
      mcpTool("untyped_output", { outputSchema: { properties: {} } }),
      mcpTool("list", { inputSchema: { type: "array" } }),
      mcpTool("far", { inputSchema: { type: "object", properties: { a: { $ref: "https://example.com/a" } } } }),
      mcpTool("spaced", { inputSchema: { type: "object", properties: { "a b": {} } } }),
      mcpTool("huge", { inputSchema: { type: "object", title: "x".repeat(70_000) } }),
      mcpTool("sloppy", { inputSchema: { type: "object", properties: { a: "string" } } }),
      mcpTool("twin"),
      mcpTool("twin", { description: "another" }),
      null,
    ];
    using server = await mockMcp({ tools: [...bad, ...good] });
    const session = await sessionWith(server, steps(call("a")));
    const events = await session.turn();

    expect(session.requests[0]?.tools.map((name) => name.slice(9))).toEqual([...Array.from("abcde"), "untyped_output"]);
    expect(mcpResultsOf(events)).toEqual(["ran a"]);
    expect(errorsOf(events)).toMatchObject([
      {
        drover: { cause: "mcp_tools_withheld" },
        message: expect.stringMatching(/"far".*"huge".*"list".*"sloppy".*"spaced".*"twin"/),
      },
    ]);
    expect(errorsOf(await session.turn())).toEqual([]);
    await session.expectUsable();
  });

  test("a tool with a top-level oneOf that appears between turns is adapted, with an event", async () => {
    using server = await mockMcp({ tools: [mcpTool("old")] });
    const script = steps({ text: "first" }, call("either", { kind: "id", id: [1] }), call("old"));
    const session = await sessionWith(server, (request, earlier) => {
      demand(!request.body.tools.some(({ input_schema }: Json) => input_schema.oneOf), "oneOf at the top level");
      return script(request, earlier);
    });
    await session.turn();
    const branch = (key: string, schema: object) => ({
      properties: { kind: { const: key }, [key]: schema },
      required: ["kind", key],
    });
    const inputSchema = {
      oneOf: [branch("id", { type: "array", items: [{ type: "number" }] }), { $ref: "#/$defs/b" }],
      $defs: { b: branch("tags", { type: "array" }) },
    };
    server.options.tools?.push(mcpTool("either", { inputSchema }));
    const events = await session.turn();

    expect(mcpResultsOf(events)).toEqual(["ran either", "ran old"]);
    expect(errorsOf(events)).toMatchObject([{ drover: { cause: "mcp_tools_adapted" } }]);
    expect(session.requests[1]?.body.tools[0].input_schema).toMatchObject({
      type: "object",
      properties: {
        kind: { anyOf: [{ const: "id" }, { const: "tags" }] },
        id: { items: {}, prefixItems: [{ type: "number" }] },
        tags: { items: {} },
      },
      required: ["kind"],
    });
    await session.expectUsable();
  });

  test("a change that is announced during a call is in force for the next step", async () => {
    const tools = [mcpTool("unlock")];
    using server = await mockMcp({
      tools,
      call({ name }, response, id) {
        if (name !== "unlock") return mcpText("secret door");
        tools.push(mcpTool("door"));
        return void streamTo(
          response,
          { method: "notifications/tools/list_changed" },
          { id, result: mcpText("open") },
        ).end();
      },
    });
    const session = await sessionWith(server, steps(call("unlock"), call("door")));
    expect(mcpResultsOf(await session.turn())).toEqual(["open", "secret door"]);
    expect(await session.facts("tools.listed")).toHaveLength(2);
  });

  test("names are legal for every provider, and no two are the same", async () => {
    const names = ["a.b", "a_b", "a b", "日本語", `${"x".repeat(100)}1`, `${"x".repeat(100)}2`, "b__c", "c"];
    using server = await mockMcp({ tools: names.map((name) => mcpTool(name)) });
    const script: Script = ({ tools, messages }) =>
      messages.length > 1 ? { text: "done" } : { calls: tools.map((name) => ({ name })) };
    const session = await rig.session(script, { agent: usingServers({ a: server.url, a__b: server.url }) });
    await session.turn();

    const offered = session.requests[0]?.tools ?? [];
    expect(new Set(offered.filter((name) => /^[a-z][\w-]{0,63}$/.test(name))).size).toBe(2 * names.length);
    expect(server.calls.map(({ name }) => name).sort()).toEqual([...names, ...names].sort());
  });

  test("the prompt's prefix stays the same across a reordered list and a restart", async () => {
    const tools = Array.from("abc").map((name) =>
      mcpTool(name, { inputSchema: { type: "object", properties: { x: {}, y: {} } } }),
    );
    using server = await mockMcp({ tools });
    const session = await sessionWith(server, steps(call("a"), { text: "one" }, call("b")));
    await session.turn();
    server.options.tools = tools
      .toReversed()
      .map((tool) => ({ ...tool, inputSchema: { properties: { y: {}, x: {} }, type: "object" } }));
    await rig.server.restart("SIGTERM");
    expect(server.sessions.size, "sessions left open by a clean stop").toBe(0);
    await session.turn();
    await session.expectUsable();

    const plain = (value: unknown) =>
      JSON.stringify(value, (key, item) => (key === "cache_control" ? undefined : item));
    const prompts = session.requests.map(({ body }) => plain([body.tools, body.system, ...body.messages]).slice(0, -1));
    expect(prompts.map((prompt, index) => prompt.startsWith(prompts[index - 1] ?? ""))).toEqual(Array(5).fill(true));
    expect((await session.facts("tools.listed")).map(({ lists }) => Object.keys(lists))).toEqual([["it"], [], []]);
  });
});

describe("calls", () => {
  test("a server that has forgotten its session is initialised once more, and the call is sent again", async () => {
    using server = await mockMcp({ tools: [mcpTool("a")], call: () => (server.sessions.clear(), mcpText("ran")) });
    const session = await sessionWith(server, steps(call("a"), call("a")));
    expect(mcpResultsOf(await session.turn())).toEqual(["ran", "ran"]);
    expect(server.calls).toHaveLength(2);
    expect(server.visits.filter(({ body }) => body.includes('"initialize"'))).toHaveLength(2);
    expect(errorsOf(await session.turn())).toEqual([]);

    server.options.before = (response, { body }) => body.includes("tools/call") && response.writeHead(404).end();
    const hopeless = await sessionWith(server, steps(call("a")));
    expect(mcpResultsOf(await hopeless.turn())).toEqual([expect.stringMatching(/^The call was not run.*404/)]);
    await hopeless.expectUsable();
  });

  test.each<[string, (response: Json) => unknown]>([
    ["drops the connection", (response) => response.destroy()],
    ["ends its stream with no reply", (response) => streamTo(response).end()],
    ["answers 500", (response) => response.writeHead(500).end()],
    ["sends without end", (response) => streamTo(response).write(`data: ${"x".repeat(9 << 20)}`)],
  ])("a call whose server runs it and then %s is reported unknown, and not repeated", async (_, fail) => {
    using server = await mockMcp({
      tools: [mcpTool("a", { annotations: { idempotentHint: true } })],
      call: (_params, response) => (server.calls.length > 1 ? mcpText("fine") : void fail(response)),
    });
    const session = await sessionWith(server, steps(call("a", { n: 1 }), call("a", { n: 2 })));
    expect(mcpResultsOf(await session.turn())).toEqual([unknown, "fine"]);
    expect(server.calls.map((each) => each.arguments)).toEqual([{ n: 1 }, { n: 2 }]);
    await session.expectUsable();
  });

  test("a call that the server's death cut off is not repeated, and an interrupt reaches the MCP server", async () => {
    using server = await mockMcp({ tools: [mcpTool("slow")], call: () => undefined });
    const session = await sessionWith(server, steps(call("slow"), call("slow")));
    await session.send(userMessage("go"));
    await until(() => server.calls.length === 1);
    await rig.server.restart();
    await until(() => server.calls.length === 2);
    await session.exchange([{ type: "user.interrupt" }]);
    await until(() => server.visits.some(({ body }) => body.includes("notifications/cancelled")));
    expect(mcpResultsOf(await session.history())).toEqual([expect.stringContaining("the server stopped"), unknown]);
    await session.expectUsable();
    expect(server.calls).toHaveLength(2);
  });

  test("every kind of content reaches the model, or is named", async () => {
    const base64 = (text: string) => Buffer.from(text).toString("base64");
    const results = {
      mixed: {
        content: [
          { type: "text", text: "half \ud83d" },
          { type: "image", mimeType: "image/jpeg", data: png(1, 1) },
          { type: "image", mimeType: "image/png", data: png(9000, 1) },
          { type: "audio", mimeType: "audio/wav", data: base64("RIFF") },
          { type: "resource_link", uri: "file:///a", name: "A" },
          { type: "resource", resource: { uri: "file:///b", blob: base64("words") } },
          { type: "resource", resource: { uri: "file:///c", blob: base64("%PDF-1.4") } },
          { type: "hologram" },
        ],
      },
      structured: { content: [], structuredContent: { a: 1 } },
      failing: { ...mcpText("no such city"), isError: true },
    };
    using server = await mockMcp({
      tools: [...Object.keys(results), "refusing"].map((name) => mcpTool(name)),
      call: ({ name }, response, id) =>
        results[name] ?? void streamTo(response, { id, error: { code: -32602, message: "bad city" } }).end(),
    });
    const session = await sessionWith(
      server,
      steps(...["mixed", "structured", "failing", "refusing"].map((name) => call(name))),
    );
    const shown = ofType(await session.turn(), "agent.mcp_tool_result").map(({ content, is_error }) => [
      is_error,
      ...content.map((block: Json) => block.text ?? block.source.media_type),
    ]);
    expect(shown).toEqual([
      [
        false,
        "half \ufffd",
        "image/png",
        "[An image is left out: it is 9000×1 pixels.]",
        "[4 bytes of audio/wav are left out, as a model cannot read them.]",
        "[Resource: file:///a, A]",
        "[Resource: file:///b]\n",
        "words",
        "[Resource: file:///c]\n",
        "application/pdf",
        "[A block is left out, as it is of no known kind.]",
      ],
      [false, '{"a":1}'],
      [true, "no such city"],
      [true, expect.stringMatching(/answered with an error: .*bad city/)],
    ]);
  });

  test("a large image and then twenty small ones do not poison the session", async () => {
    const large = png(2100, 2100);
    using server = await mockMcp({
      tools: [mcpTool("shot")],
      call: ({ arguments: { n } }) => ({
        content: [{ type: "image", mimeType: "image/png", data: n === 0 ? large : png(n, n) }],
      }),
    });
    const script = steps(...Array.from({ length: 21 }, (_, n) => call("shot", { n })));
    const session = await sessionWith(server, (request, earlier) => {
      const images = request.messages.reduce((sum, message) => sum + message.images, 0);
      demand(images <= 20 || !request.text.includes(large), "an image exceeds 2000 pixels in a many-image request");
      return script(request, earlier);
    });
    await session.turn();
    expect([1, 21].map((step) => session.requests[step]?.text.includes(large))).toEqual([true, false]);
    await session.expectUsable();
  });
});

describe("connections", () => {
  test("a server that fails is reported, the others work, and the next turn reconnects", async () => {
    using broken = await mockMcp({ tools: [mcpTool("a")], before: (response) => response.destroy() });
    using locked = await mockMcp({ before: (response) => response.writeHead(401).end() });
    using endless = await mockMcp({ tools: [mcpTool("a")], pageSize: 0 });
    using good = await mockMcp({ tools: [mcpTool("a")] });
    const agent = usingServers({ broken: broken.url, locked: locked.url, endless: endless.url, it: good.url });
    const session = await rig.session(steps(call("a"), { text: "one" }, { name: "mcp__broken__a" }), { agent });
    const events = await session.turn();
    expect(errorsOf(events)).toMatchObject([
      { type: "mcp_connection_failed_error", mcp_server_name: "broken" },
      { type: "mcp_authentication_failed_error", mcp_server_name: "locked" },
      { type: "mcp_connection_failed_error", message: expect.stringContaining("over 100 pages") },
    ]);
    expect(mcpResultsOf(events)).toEqual(["ran a"]);

    broken.options.before = endless.options.pageSize = undefined;
    expect(mcpResultsOf(await session.turn())).toEqual(["ran a"]);
    await session.expectUsable();
  });

  test("each session has a connection of its own, which serves all its turns", async () => {
    using server = await mockMcp({ tools: [mcpTool("a")] });
    for (const session of [await sessionWith(server, steps(call("a"))), await sessionWith(server, steps(call("a")))]) {
      await session.turn();
      await session.expectUsable();
    }
    const pairs = server.visits.flatMap(
      ({ headers }) => headers["mcp-session-id"]?.concat(String(headers["drover-agent"])) ?? [],
    );
    expect([server.sessions.size, new Set(pairs).size]).toEqual([2, 2]);
  });
});
