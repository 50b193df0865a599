import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { afterAll, expect, test } from "vitest";
import { shear, withPeer } from "../delegation/peer.ts";
import { bashServer, mcpResultsOf, runningServer, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { asking, ofType, providerKey, sharedRig, type TestSession, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";
import { openLoopback, site } from "../support/site.ts";
import { coordinator, member, start, wait } from "../threads/support.ts";
import { bearer } from "../vault/support.ts";
import { confirm, roster, workflow } from "../workflows/support.ts";
import { outlineOf, type Span, startCollector } from "./collector.ts";

const collector = await startCollector();
afterAll(() => collector[Symbol.dispose]());
const collectorKey = "canary-collector-key";
const here = sharedRig({
  config: openLoopback,
  env: {
    ...collector.env,
    OTEL_EXPORTER_OTLP_HEADERS: `authorization=Bearer%20${collectorKey}`,
    OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=paddock",
  },
});
/** It exports content, and only the traces that its callers sample. */
const there = sharedRig({
  config: openLoopback,
  env: {
    ...collector.env,
    OTEL_SERVICE_NAME: "there",
    OTEL_TRACES_SAMPLER: "parentbased_always_off",
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true",
  },
});

function newParent(flags = "01") {
  const [trace, id] = [crypto.randomUUID().replaceAll("-", ""), "00f067aa0ba902b7"];
  return { trace, id, traceparent: `00-${trace}-${id}-${flags}` };
}

async function send({ rig, id }: TestSession, headers: Record<string, string>, said = "go") {
  await rig.client.beta.sessions.events.send(id, { events: [userMessage(said)] }, { headers });
}

const named = (spans: Span[], start: string) => spans.find(({ name }) => name.startsWith(start)) as Span;
const tracesOf = (spans: Span[]) => [...new Set(spans.map(({ trace }) => trace))];

test("a turn is a trace in the GenAI conventions, with usage and errors and no content", async () => {
  const overloaded = { error: { status: 529, type: "overloaded_error", message: "canary in an error" } };
  const script = steps(bash("echo canary in a result; exit 3"), (_, earlier) =>
    earlier.length === 1 ? overloaded : { text: "canary in a reply" },
  );
  const session = await here.session(script);
  await session.turn("canary in a message");
  const spans = await collector.after(session);

  expect(outlineOf(spans)).toEqual([
    "invoke_agent test",
    "  chat",
    "  execute_tool bash",
    "  chat",
    "  wait retry",
    "  chat",
  ]);
  const { usage } = await session.retrieve();
  const model = { "gen_ai.provider.name": "anthropic", "gen_ai.request.model": session.requests[0]?.model };
  expect(named(spans, "invoke_agent")).toMatchObject({
    isError: false,
    resource: { "service.name": "drover", "deployment.environment.name": "paddock" },
    attributes: {
      ...model,
      "gen_ai.operation.name": "invoke_agent",
      "gen_ai.agent.name": "test",
      "gen_ai.usage.output_tokens": usage.output_tokens,
      "drover.stop_reason": "end_turn",
      "drover.tenant": "default",
    },
  });
  const [replied] = await session.facts("model.replied");
  expect(named(spans, "chat")).toMatchObject({
    kind: "client",
    attributes: {
      ...model,
      "gen_ai.usage.input_tokens": replied.tokens.input_tokens + replied.tokens.cache_read_input_tokens,
      "gen_ai.response.finish_reasons": ["tool_call"],
    },
  });
  expect(spans.filter(({ isError }) => isError).map(({ attributes }) => attributes["error.type"])).toEqual([
    "tool_error",
    "overloaded",
  ]);
  // They are the spans that the console shows.
  const shown = (await session.drover("GET", "trace")).body.data.filter(({ type }: Json) => type !== "moment");
  expect(spans.slice(0, -1).map(({ start, end }) => [start, end])).toEqual(
    shown.map((span: Json) => [Date.parse(span.started_at), Date.parse(span.ended_at)]),
  );
  expect(JSON.stringify(spans)).not.toContain("canary");

  await session.turn();
  expect(tracesOf(await collector.after(session, 2))).toHaveLength(2);
});

test("content is exported only when asked for, and passes the gate", async () => {
  const session = await there.session(steps(bash("echo baa; exit 1"), { text: `Done, ${providerKey}.` }));
  await send(session, { traceparent: newParent().traceparent }, `Count, ${providerKey}.`);
  const spans = await collector.after(session);
  const { attributes } = named(spans, "invoke_agent");
  expect(JSON.parse(attributes["gen_ai.input.messages"])).toEqual([
    { role: "user", parts: [{ type: "text", content: "Count, [redacted]." }] },
  ]);
  expect(attributes["gen_ai.output.messages"]).toContain("Done, [redacted].");
  expect(named(spans, "execute_tool")).toMatchObject({
    message: expect.stringContaining("baa"),
    attributes: {
      "gen_ai.tool.call.arguments": '{"command":"echo baa; exit 1"}',
      "gen_ai.tool.call.result": expect.stringContaining("baa\n"),
    },
  });
  expect(JSON.stringify(spans)).not.toContain(providerKey);
});

test("a request's traceparent is its turn's parent, a later message's is a link, and no event shows either", async () => {
  const [first, second, release] = [newParent(), newParent(), Promise.withResolvers<Json>()];
  const session = await here.session(steps(() => release.promise));
  await send(session, { traceparent: first.traceparent, tracestate: "a=1, Not Valid,b=2" });
  await until(() => session.requests.length);
  await send(session, { traceparent: second.traceparent });
  release.resolve({ text: "One." });
  const spans = await collector.after(session);

  expect(tracesOf(spans)).toEqual([first.trace]);
  expect(named(spans, "invoke_agent")).toMatchObject({ parent: first.id, state: "a=1,b=2", links: [second.trace] });
  expect(JSON.stringify([await session.history(), session.requests])).not.toContain(first.trace);
});

test("a malformed traceparent is ignored, and what is not sampled is not exported", async () => {
  const session = await here.session(steps());
  const [malformed, unsampled] = [newParent("1"), newParent("00")];
  for (const { traceparent } of [unsampled, malformed]) {
    await send(session, { traceparent, tracestate: "a=1" });
    await session.settled();
  }
  const spans = await collector.after(session);
  expect(outlineOf(spans)).toEqual(["invoke_agent test", "  chat"]);
  expect([spans.length, spans[0]?.state, spans[0]?.trace === malformed.trace]).toEqual([2, undefined, false]);

  const elsewhere = await there.session(steps());
  await elsewhere.turn();
  const sampled = newParent();
  await send(elsewhere, { traceparent: sampled.traceparent });
  expect(tracesOf(await collector.after(elsewhere))).toEqual([sampled.trace]);
});

test("threads and workflows nest", async () => {
  const worker = await member(here, "worker", steps({ text: "Counted." }));
  const team = await coordinator(here, steps(start("worker"), wait), [worker]);
  await team.turn();
  const spans = await collector.after(team, 2);
  expect(outlineOf(spans).filter((line) => /invoke|^ {4}/.test(line))).toEqual([
    "invoke_agent test",
    "  invoke_agent worker",
    "    chat",
  ]);
  expect(tracesOf(spans)).toHaveLength(1);

  const source = 'return agent("worker", "count");';
  const planned = await workflow(here, source, { multiagent: roster([worker]) });
  await planned.turn();
  expect(outlineOf(await collector.after(planned, 2)).filter((line) => /invoke|chat/.test(line))).toEqual([
    "invoke_workflow test",
    "  invoke_agent worker",
    "    chat",
  ]);
});

test("work that goes on after its turn has ended, and the turn that its report wakes, stay in that trace", async () => {
  const release = Promise.withResolvers<Json>();
  const worker = await member(here, "worker", () => release.promise);
  const source = 'return agent("worker", "count");';
  const script = steps({ name: "start_workflow", input: { name: "muster", source } });
  const session = await here.session(script, { agent: { tools: [], multiagent: roster([worker]) } });
  await session.send(userMessage("go"));
  await collector.after(session);
  release.resolve({ text: "Counted." });
  const spans = await collector.after(session, 4);
  expect(outlineOf(spans).filter((line) => line.includes("invoke"))).toEqual([
    "invoke_agent test",
    "  invoke_workflow muster",
    "    invoke_agent worker",
    "  invoke_agent test",
  ]);
  expect([tracesOf(spans).length, outlineOf(spans).length]).toEqual([1, spans.length]);
});

test("Drover delegating to Drover over A2A is one trace", async () => {
  const shearer = await member(there, "shearer", steps({ text: "Sheared." }), { drover: { publish: true } });
  const vault = await here.client.beta.vaults.create({ display_name: "peer" });
  await here.client.beta.vaults.credentials.create(vault.id, { auth: bearer(`${there.server.url}/a2a`, apiKey) });
  const peer = withPeer({ url: `${there.server.url}/a2a/${shearer.id}/.well-known/agent-card.json` });
  const session = await here.session(steps(shear()), { ...peer, session: { vault_ids: [vault.id] } });
  await session.turn();

  const [{ trace }] = (await collector.after(session)) as [Span];
  const whole = () => collector.spans.filter((span) => span.trace === trace);
  await until(() => named(whole(), "invoke_agent shearer"));
  expect(outlineOf(whole()).filter((line) => !line.includes("wait"))).toEqual([
    "invoke_agent test",
    "  chat",
    "  execute_tool shearer",
    "    invoke_agent shearer",
    "      chat",
    "  chat",
  ]);
  expect(named(whole(), "invoke_agent shearer").resource["service.name"]).toBe("there");
});

test("an MCP client's _meta is the parent of the turn that its call begins", async () => {
  const agent = await member(here, "counter", steps({ text: "Forty." }), { drover: { publish: true } });
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { "x-api-key": apiKey, traceparent: newParent().traceparent } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${here.server.url}/mcp`), { requestInit }));
  const { trace, id, traceparent } = newParent();
  await client.callTool({ name: agent.id, arguments: { message: "count" }, _meta: { traceparent } });
  await client.close();
  await until(() => named(collector.spans, "invoke_agent counter"));
  expect(named(collector.spans, "invoke_agent counter")).toMatchObject({ trace, parent: id });
});

test("an MCP server on the official SDK, and one on stdio, are told of the call's span", async () => {
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: "sdk", version: "1" });
    server.registerTool("whose", {}, async ({ mcpReq }) => ({
      content: [{ type: "text", text: [mcpReq._meta?.traceparent, mcpReq._meta?.tracestate].map(String).join(" ") }],
    }));
    return server;
  });
  using remote = await site(async (response, { method, headers, body }) => {
    const init = { method, headers, body: body || undefined } as RequestInit;
    const reply = await handler.fetch(new Request("http://127.0.0.1/mcp", init));
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    for await (const chunk of reply.body ?? []) response.write(chunk);
    response.end();
  });
  const overHttp = await here.session(steps({ name: "mcp__sdk__whose", input: {} }), {
    agent: usingServers({ sdk: `${remote.url}/mcp` }),
  });
  const script = steps({ name: "tool_search", input: { query: "whose" } }, { name: "mcp__it__whose", input: {} });
  const telling = bashServer.args[1]
    ?.replace('tools="', 'tools="whose ')
    .replace("grown)", 'whose) field traceparent; parent=$REPLY; field tracestate; text "$parent $REPLY" ;; grown)');
  const overStdio = await here.session(script, { agent: runningServer({ command: "bash", args: ["-c", telling] }) });

  for (const session of [overHttp, overStdio]) {
    const { trace, traceparent } = newParent();
    await send(session, { traceparent, tracestate: "a=1" });
    const call = named(await collector.after(session), "execute_tool mcp__");
    expect(mcpResultsOf(await session.history())).toEqual([`00-${trace}-${call.id}-01 a=1`]);
    expect(call.attributes["mcp.method.name"]).toBe("tools/call");
  }
});

test("a turn that waits for approval, and outlives a kill -9 in mid-command, is one trace with each span once", async () => {
  const session = await here.session(steps(bash("touch begun; until [ -e go ]; do sleep 0.05; done")), {
    agent: { tools: [asking("bash")] },
  });
  const [use] = ofType(await session.turn(), "agent.tool_use");
  await session.send(confirm(use));
  await until(() => session.file("begun") === "" && named(collector.of(session), "wait approval"));
  await here.server.restart();
  await session.send({ type: "user.interrupt" });

  const spans = await collector.after(session);
  expect(outlineOf(spans).sort()).toEqual([
    "  chat",
    "  execute_tool bash",
    "  wait approval",
    "  wait outage",
    "invoke_agent test",
  ]);
  expect([tracesOf(spans).length, spans.length]).toEqual([1, 5]);
  const [before, call] = [named(spans, "chat"), named(spans, "execute_tool")];
  expect(call.resource["service.instance.id"]).not.toBe(before.resource["service.instance.id"]);
  expect(call.start).toBe((await session.log()).find(({ fact }) => fact.type === "tool.started").at);
  expect(collector.headers.authorization).toBe(`Bearer ${collectorKey}`);
  await session.expectUsable();
});

test("a collector that never answers holds up no turn, and a clean stop sends what is waiting", async () => {
  const bounds = {
    OTEL_BSP_MAX_QUEUE_SIZE: "4",
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: "4",
    OTEL_EXPORTER_OTLP_TIMEOUT: "3000",
  };
  Object.assign(here.server.setup.env ?? {}, { ...bounds, OTEL_BSP_SCHEDULE_DELAY: "600000" });
  await here.server.restart("SIGTERM");
  const quiet = await here.session(steps());
  await quiet.turn();
  expect(collector.of(quiet)).toEqual([]);
  await here.server.restart("SIGTERM");
  expect(outlineOf(collector.of(quiet))).toEqual(["invoke_agent test", "  chat"]);

  collector.isDeaf = true;
  // All are denied in one commit, so their spans come at once however slow the machine is.
  const calls = Array.from({ length: 20 }, (_, index) => ({ name: "no_such_tool", input: { index } }));
  const busy = await here.session(steps({ calls }));
  expect((await busy.turn()).at(-1).stop_reason).toEqual({ type: "end_turn" });
  await until(() => here.server.output.includes("Spans were lost: 4 are waiting for the collector."));
  collector.isDeaf = false;
  await until(() => /Spans were lost: 127\.0\.0\.1:\d+ did not take them/.test(here.server.output));
  await until(() => collector.of(busy).length);
  expect(collector.of(busy).length).toBeLessThan(calls.length);
  expect(here.server.output).not.toContain(collectorKey);
});
