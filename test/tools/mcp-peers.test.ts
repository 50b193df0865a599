import { createServer } from "node:http";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { createMcpHandler, McpServer, Server } from "@modelcontextprotocol/server";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { errorsOf, mcpResultsOf, mcpTool, mockMcp, onLoopbackOnly, usingServers } from "../support/mcp.ts";
import { onLoopback } from "../support/network.ts";
import { cleanEnv, launch, root, scratchFolder } from "../support/processes.ts";
import { ofType, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback } from "../support/site.ts";

/** Drover's client against what the protocol's own project publishes. */

const rig = sharedRig({ config: openLoopback });
const call = (tool: string, input = {}) => ({ name: `mcp__it__${tool}`, input });

function published(name: string, args: string[]) {
  const program = join(root, "node_modules", "@modelcontextprotocol", name, "dist", "index.js");
  const folder = scratchFolder();
  const running = launch(process.execPath, [onLoopbackOnly, program, ...args], {
    cwd: folder,
    env: cleanEnv(folder, { PORT: "0" }),
  });
  onTestFinished(() => void running.child.kill("SIGKILL"));
  return running;
}

test.each([
  ["streamableHttp", "/mcp"],
  ["sse", "/sse"],
])("server-everything works over %s", async (transport, path) => {
  const [, port] = await published("server-everything", [transport]).printed(/bound to .*"port":(\d+)/);
  const script = steps(
    call("get-sum", { a: 2, b: 3 }),
    call("get-tiny-image"),
    call("get-resource-links", { count: 2 }),
    call("get-resource-reference", { resourceType: "Blob", resourceId: 2 }),
    call("get-structured-content", { location: "Chicago" }),
    call("trigger-long-running-operation", { duration: 0.1, steps: 2 }),
  );
  const session = await rig.session(script, { agent: usingServers({ it: `http://127.0.0.1:${port}${path}` }) });
  const events = await session.turn();

  expect(mcpResultsOf(events)).toEqual(
    ["is 5", "image", "[Resource: demo://", "Resource 2", "temperature", "completed"].map((text) =>
      expect.stringContaining(text),
    ),
  );
  expect(session.requests.at(-1)?.messages.some(({ images }) => images > 0)).toBe(true);
  expect(errorsOf(events)).toMatchObject([
    { message: expect.stringMatching(/"simulate-research-query" \(it runs only as a task/) },
  ]);
  await session.expectUsable();
});

test("a server that speaks only 2026-07-28 works, with its header arguments and its notices of change", async () => {
  const names = ["where"];
  const handler = createMcpHandler(
    () => {
      const server = new McpServer(
        { name: "modern", version: "1" },
        { capabilities: { tools: { listChanged: true } } },
      );
      const inputSchema = z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) });
      for (const name of names)
        server.registerTool(name, { inputSchema }, async ({ region }) => ({
          content: [{ type: "text", text: `${name} ${region}` }],
        }));
      return server;
    },
    { legacy: "reject" },
  );
  const regions: unknown[] = [];
  const listener = getRequestListener(handler.fetch, { overrideGlobalObjects: false });
  const http = createServer((request, response) => void listener(request, response));
  using listening = await onLoopback(http.on("request", ({ headers }) => regions.push(headers["mcp-param-region"])));

  // The notice comes on a stream of its own, so the model calls again until it has.
  const session = await rig.session(
    ({ tools, messages }, earlier) => {
      if (earlier.length === 0 && names.push("later")) handler.notify.toolsChanged();
      if (messages.some(({ text }) => text.includes("later eu"))) return { text: "done" };
      return {
        calls: [tools.length > 1 ? call("later", { region: "eu" }) : call("where", { region: `r${earlier.length}` })],
      };
    },
    { agent: usingServers({ it: `http://127.0.0.1:${listening.port}/` }) },
  );
  const events = await session.turn();
  expect(ofType(events, "session.error")).toEqual([]);
  expect([mcpResultsOf(events)[0], mcpResultsOf(events).at(-1)]).toEqual(["where r0", "later eu"]);
  expect(regions).toContain("eu");
  await session.expectUsable();
  await handler.close();
});

test("a tool with an invalid x-mcp-header is withheld, though not from a server of an earlier version", async () => {
  const header = (name: unknown, type = "string") => ({ type, "x-mcp-header": name });
  const sound = {
    nested: { a: { type: "object", properties: { b: header("B", "integer") } }, c: header("C", "boolean") },
    quoted: { "x-mcp-header": { type: "object", default: header("") } },
  };
  const invalid = {
    empty: { a: header("") },
    fraction: { a: header("A", "number") },
    in_branch: { a: { anyOf: [header("A")] } },
    in_list: { a: { type: "array", items: header("A") } },
    spaced: { a: header("A b") },
    twice: { a: header("Name"), b: header("name") },
    untitled: { a: header(1) },
  };
  const tools = Object.entries({ ...invalid, ...sound }).map(([name, properties]) =>
    mcpTool(name, { inputSchema: { type: "object", properties } }),
  );
  const handler = createMcpHandler(() => {
    const server = new Server({ name: "modern", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", async () => ({ tools }));
    return server;
  });
  const listener = getRequestListener(handler.fetch, { overrideGlobalObjects: false });
  using modern = await onLoopback(createServer((request, response) => void listener(request, response)));
  using old = await mockMcp({ tools });
  const agent = usingServers({ it: `http://127.0.0.1:${modern.port}/`, old: old.url });
  const session = await rig.session(steps(), { agent });

  const [{ message }, ...others] = errorsOf(await session.turn());
  expect([message.match(/\w+(?=" \([^)]*x-mcp-header)/g), others]).toEqual([Object.keys(invalid), []]);
  expect(session.requests[0]?.tools).toEqual(
    [...Object.keys(sound).map((name) => `mcp__it__${name}`), ...tools.map(({ name }) => `mcp__old__${name}`)].sort(),
  );
});

test.each(["initialize", "tools_call", "sse-retry"])("the conformance scenario %s passes", async (scenario) => {
  const command = `${process.execPath} ${join(root, "test", "support", "mcp-conformance-client.ts")}`;
  const { stdout, output } = await published("conformance", [
    "client",
    "--verbose",
    "--command",
    command,
    "--scenario",
    scenario,
  ]).ended;
  // A busy machine can make a client late, which is no fault of the client's. It cannot make it early.
  const statuses = JSON.parse(stdout)
    .filter(({ status, details }) => status !== "INFO" && !details?.slightlyLate)
    .map(({ status }) => status);
  expect(new Set(statuses), output).toEqual(new Set(["SUCCESS"]));
  expect(output).not.toMatch(/client exited with (code|error)/i);
});
