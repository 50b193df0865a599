/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { httpTool } from "../gateway/support.ts";
import { Holder } from "../identity/support.ts";
import { choosing } from "../interceptors/support.ts";
import { connected } from "../mcp-server/support.ts";
import { mcpResultsOf, mcpText, mcpTool, mockMcp, streamTo, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { resultsOf, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { bound, deadline, edge, times } from "./support.ts";

/** What a call passes on its way out, the detector, and calls that come in by MCP, all at their real values. */

const models = { guard: { provider: "anthropic", id: "guard", context_window: 200_000 } };
const interceptors = { detector: { model: "guard", default: false } };
const rig = sharedRig({ config: { ...openLoopback, models, interceptors } });

test("schemaCheckMs: a call is denied if its schema's references take too long to follow", async () => {
  using api = await site((response) => response.end("ran"));
  const doubling = (depth: number) => {
    const twice = (next: number) => ({ allOf: times(2, () => ({ $ref: `#/$defs/d${next}` })) });
    const levels = times(depth + 1, (at) => [`d${at}`, at < depth ? twice(at + 1) : { type: "string" }]);
    const input_schema = {
      type: "object",
      properties: { a: { $ref: "#/$defs/d0" } },
      $defs: Object.fromEntries(levels),
    };
    return httpTool(`depth${depth}`, api.url, { input_schema });
  };
  const http_tools = [doubling(40), doubling(10)];
  const script = steps(...http_tools.map(({ name }) => ({ name, input: { a: "x" } })));
  const session = await rig.session(script, { agent: { drover: { http_tools } } });
  expect(resultsOf(await session.turn())).toEqual([expect.stringContaining(`${limits.schemaCheckMs}ms`), "ran"]);
});

test("callRetryBaseMs: each wait between attempts is twice the last, give or take a quarter", async () => {
  const tried: number[] = [];
  using api = await site((response) => response.writeHead(tried.push(Date.now()) < 5 ? 503 : 200).end("ran"));
  const http_tools = [httpTool("flaky", api.url, { rules: { idempotent: true, attempts: 5 } })];
  const session = await rig.session(steps({ name: "flaky" }), { agent: { drover: { http_tools } } });
  expect(resultsOf(await session.turn())).toEqual(["ran"]);
  const waits = (await session.log()).filter(({ fact }) => fact.type === "tool.deferred");
  expect(waits).toHaveLength(4);
  for (const [index, { at, fact }] of waits.entries()) {
    const usualMs = limits.callRetryBaseMs * 2 ** index;
    expect(fact.until - tried[index]).toBeGreaterThanOrEqual(0.75 * usualMs - 1);
    expect(fact.until - new Date(at).getTime()).toBeLessThanOrEqual(1.25 * usualMs + 1);
    expect(tried[index + 1]).toBeGreaterThanOrEqual(fact.until);
  }
});

describe("the detector", () => {
  const { detectorPieceChars: size, detectorOverlapChars: overlap, detectorRequestsAtOnce: most } = limits;
  const load = { now: 0, peak: 0, until: (): unknown => true };
  const guard = rig.model.add(async () => {
    load.peak = Math.max(load.peak, ++load.now);
    await until(load.until);
    await setTimeout(20);
    load.now--;
    return { text: "safe" };
  }, "guard");
  const filling = (pieces: number) => size + (pieces - 1) * (size - overlap);

  /** The text, of which no stretch comes twice, and its pieces in their order. */
  async function screen(chars: number) {
    const text = times(Math.ceil(chars / 8), (index) => `w${index}`.padEnd(8, "."))
      .join("")
      .slice(0, chars);
    guard.requests.length = load.peak = 0;
    const session = await rig.session(steps(), choosing({ detector: true }));
    await session.turn(text);
    const pieces = guard.requests.map(({ body }) => body.messages[0].content[1].text);
    return { text, pieces: pieces.sort((a, b) => text.indexOf(a) - text.indexOf(b)) };
  }

  edge("detectorPieceChars", "a longer text goes in two requests", async (chars, isPast) => {
    expect((await screen(chars)).pieces.map(({ length }) => length)).toEqual(isPast ? [size, overlap + 1] : [size]);
  });

  test.each([most, most + 1, 10 * most])(
    "detectorRequestsAtOnce, detectorOverlapChars: %i pieces overlap, and so many are asked about at once",
    async (count) => {
      load.until = () => load.peak >= most;
      const { text, pieces } = await screen(filling(count)).finally(() => (load.until = () => true));
      const expected = times(count, (index) => text.slice(index * (size - overlap), filling(index + 1)));
      expect([load.peak, pieces.map((piece, index) => piece === expected[index])]).toEqual([
        most,
        times(count, () => true),
      ]);
    },
  );

  const fits = async (chars: number) => expect((await screen(chars)).pieces).toHaveLength(limits.detectorPiecesMax);
  bound("detectorPiecesMax", "a character more gets no pass", /too long for the detector/, fits, {
    at: filling(limits.detectorPiecesMax),
  });

  test("detectorMs: a verdict that comes late is no pass", async () => {
    rig.model.add(({ text }) => setTimeout(Number(/wait (\d+)/.exec(text)?.[1]), { text: "safe" }), "guard");
    const screened = async (waitMs: number) =>
      (await rig.session(steps(), choosing({ detector: true }))).turn(`wait ${waitMs}`).then(() => "passed", String);
    expect(await Promise.all([limits.detectorMs - 15_000, limits.detectorMs + 15_000].map(screened))).toEqual([
      "passed",
      expect.stringContaining("took too long"),
    ]);
  });
});

deadline("mcpRelistMs", /^\["ran",2\]$/, /^\["ran",1\]$/, async (waitMs) => {
  using server = await mockMcp({
    tools: [mcpTool("a")],
    call: (_, response, id) =>
      void streamTo(response, { method: "notifications/tools/list_changed" }, { id, result: mcpText("ran") }).end(),
    before(response, { body }) {
      if (server.calls.length === 0 || !body.includes("tools/list")) return;
      const list = { jsonrpc: "2.0", id: JSON.parse(body).id, result: { tools: [mcpTool("a"), mcpTool("b")] } };
      streamTo(response);
      void setTimeout(waitMs).then(() => response.end(`data: ${JSON.stringify(list)}\n\n`));
    },
  });
  const session = await rig.session(steps({ name: "mcp__it__a" }), { agent: usingServers({ it: server.url }) });
  return [...mcpResultsOf(await session.turn()), session.requests[1].tools.length];
});

describe("the MCP server", () => {
  const owner = new Holder(rig);
  /** An agent that says this, and then works until `finish` is called. */
  async function working(text = "Working.") {
    const { promise, resolve: finish } = Promise.withResolvers<Json>();
    const script = steps({ text, calls: [{ name: "none" }] }, () => promise.then(() => ({ text: "Done." })));
    return { finish, agent: await owner.agent(script, { drover: { publish: true } }) };
  }

  edge("mcpProgressCharsMax", "a notice shows so much of what the agent said", async (chars, isPast) => {
    const said = "a".repeat(chars);
    const { agent, finish } = await working(said);
    let shown = "";
    const onprogress = ({ message }: Json) => message.includes(": a") && finish((shown = message.split(": ")[1]));
    await (await connected(owner)).call(agent, { message: "go" }, { onprogress });
    expect(shown).toBe(isPast ? `${said.slice(1)}…` : said);
  });

  test("mcpProgressMs: with no news, the last notice comes again at intervals", async () => {
    const { agent, finish } = await working();
    const heard: string[] = [];
    const onprogress = ({ message }: Json) => message.endsWith("Working.") && heard.push(message) === 3 && finish(null);
    const { call } = await connected(owner);
    const start = performance.now();
    expect(await call(agent, { message: "go" }, { onprogress, timeout: 200_000 })).toMatchObject({ text: "Done." });
    expect(performance.now() - start).toBeGreaterThan(1.9 * limits.mcpProgressMs);
  });

  deadline("mcpNoticeMs", /canceled/, /completed/, async (waitMs) => {
    const { agent, finish } = await working();
    const headers = {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-session-id": agent,
    };
    const send = (message: object) => owner.fetch("POST", "/mcp", { jsonrpc: "2.0", ...message }, headers);
    const stateNow = async () => (await owner.get(`/drover/v1/invocations?agent_id=${agent}`)).data[0]?.state;
    const { body } = await send({ id: 1, method: "tools/call", params: { name: agent, arguments: { message: "go" } } });
    await until(async () => (await stateNow()) === "working");
    await body.cancel();
    await setTimeout(waitMs);
    await send({ method: "notifications/cancelled", params: { requestId: 1 } });
    void setTimeout(10_000, null, { ref: false }).then(finish);
    await until(async () => (await stateNow()) !== "working");
    return stateNow();
  });
});
