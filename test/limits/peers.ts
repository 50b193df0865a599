import type { ServerResponse } from "node:http";
import { setTimeout } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { delegationExtension } from "../../src/protocol/delegation.ts";
import { limits } from "../../src/protocol/limits.ts";
import { message, published } from "../a2a/support.ts";
import { peer, shear, type Work, withPeer } from "../delegation/peer.ts";
import { httpTool } from "../gateway/support.ts";
import { connected } from "../mcp-server/support.ts";
import { errorsOf, type MockOptions, mcpText, mcpTool, mockMcp, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { customTool, type Rig, resultsOf, toolset } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { site, type Visit } from "../support/site.ts";
import { call } from "../threads/support.ts";
import { oauth, variable } from "../vault/support.ts";
import {
  Api,
  astral,
  bound,
  costly,
  edge,
  expectSame,
  keyed,
  named,
  ofBytes,
  slow,
  succeeding,
  times,
  wide,
} from "./support.ts";

/** A search engine's answer, whose query is the JSON of its hits on each page. */
export function searching(response: ServerResponse, { url }: Visit): void {
  const query = new URL(url, "http://engine").searchParams;
  const {
    count = 1,
    page = 1,
    titleChars = 1,
    urlChars = 0,
  } = Object.fromEntries(new URLSearchParams(query.get("q")?.split(" ")[0]));
  const host = query.get("pageno") === `${page}` ? "example.com" : "example.net";
  const hit = (name: string) => ({
    url: `https://${host}/${name}`.padEnd(Number(urlChars), "x"),
    title: astral(Number(titleChars)),
    content: query.get("q"),
  });
  response.end(JSON.stringify({ results: named(Number(count)).map(hit) }));
}

/** What another server can reach with its answers, and a caller with its requests. */
export function peers(rig: Rig): void {
  const api = new Api(rig);
  const allowed = { permission_policy: { type: "always_allow" } };
  /** JSON of exactly this many bytes. */
  const padded = (value: object, bytes: number) =>
    JSON.stringify({ ...value, pad: ofBytes(bytes - Buffer.byteLength(JSON.stringify({ ...value, pad: "" }))) });

  describe("HTTP tools and checks", costly, () => {
    const posting = (url: string, rules = {}) => ({
      agent: { tools: [], drover: { http_tools: [httpTool("post", url, { ...allowed, rules })] } },
    });

    bound(
      "httpReplyBytesMax",
      "unpacked",
      /HTTP 200, but its reply is lost.*4194304/,
      async (size) => {
        using server = await site((response) =>
          response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(ofBytes(size))),
        );
        expectSame((await succeeding(rig, [call("post")], posting(server.url))).last, ofBytes(size));
      },
      slow,
    );
    bound("checkBytesMax", "of an answer", /failed its check.*65536/, async (size) => {
      using server = await site((response) => response.end(padded({ action: "pass" }, size)));
      await succeeding(rig, [call("post")], posting(server.url, { check: { url: server.url } }));
    });

    /** Why the session is suspended after these calls, if it is. */
    async function suspensionAfter(count: number, options: Json) {
      const session = await rig.session(steps(...times(count, (index) => call("post", { text: `${index}` }))), options);
      await session.turn();
      return (await session.retrieve()).drover.suspension?.rule;
    }
    edge("checkFailuresMax", "in a row", async (size, isPast) => {
      using server = await site((response) => response.end(JSON.stringify({ action: "block", reason: "no" })));
      expect(await suspensionAfter(size - 1, posting(server.url, { check: { url: server.url } }))).toBe(
        isPast ? "check" : undefined,
      );
    });
    edge("callAttempts", "by default", async (size, isPast) => {
      using server = await site((response, _, { length }) =>
        response.writeHead(length < size - 1 ? 503 : 200, { "retry-after": "0" }).end(),
      );
      expect(await suspensionAfter(1, posting(server.url, { idempotent: true }))).toBe(isPast ? "retries" : undefined);
      expect(server.visits).toHaveLength(limits.callAttempts);
    });
    edge(
      "callWaitMsMax",
      "Retry-After",
      async (size, isPast) => {
        using server = await site((response) => response.writeHead(503, { "retry-after": `${size}` }).end());
        const session = await rig.session(steps(call("post")), posting(server.url, { idempotent: true }));
        await session.send({ type: "user.message", content: [{ type: "text", text: "go" }] });
        await expect
          .poll(() => session.facts(isPast ? "session.suspended" : "tool.deferred"), { timeout: 60_000 })
          .toHaveLength(1);
      },
      { at: limits.callWaitMsMax / 1000 },
    );
    test("conditionCharsMax: all of it in brackets", costly, async () => {
      const depth = limits.conditionCharsMax / 2 - 2;
      for (const [open, close] of ["()", "[]"]) {
        const { agent } = posting("http://127.0.0.1:9", {
          constraints: [{ type: "condition", cel: `${open.repeat(depth)}true${close.repeat(depth)}` }],
        });
        expect(await api.holder.tries("POST", "/v1/agents", { name: "a", model: "default", ...agent })).toMatch(
          /^200|^400 .*constraints\[0\]/,
        );
      }
    });
    const withSchema = (input_schema: object) =>
      api.post("/v1/agents", { name: "a", model: "default", tools: [customTool("a", { input_schema })] });
    bound("schemaCharsMax", "of a tool", /^400 .*input_schema of a .*256000 characters/, (size) => {
      const schemaOf = (description: string) => ({ type: "object", properties: {}, required: [], description });
      return withSchema(schemaOf(astral(size - JSON.stringify(schemaOf("")).length)));
    });
    test("schemaCharsMax: all of it in properties", costly, async () => {
      const properties = (count: number) =>
        withSchema({ type: "object", properties: keyed(count, { type: "string" }) });
      await properties(1000);
      await expect(properties(9000)).rejects.toThrow(/^400 .*too many properties/);
    });
  });

  describe("the web", costly, () => {
    const fetching = async (url: string) => (await succeeding(rig, [call("web_fetch", { url })])).last;

    bound("redirectsMax", "for web_fetch", /more than 10 redirects/, async (size) => {
      using server = await site((response, _, { length }) =>
        (length < size ? response.writeHead(302, { location: `/${length}` }) : response).end("here"),
      );
      expect(await fetching(server.url)).toMatch(/^here/);
    });
    bound("webUrlCharsMax", "to fetch", /url: .*8192/, async (size) => {
      using server = await site((response, { url }) => response.end(server.url + url));
      const url = `${server.url}/`.padEnd(size, "x");
      expect(await fetching(url)).toBe(url);
    });
    edge(
      "webTextBytesMax",
      "of plain text",
      async (size, isPast) => {
        using server = await site((response) => response.end(ofBytes(size)));
        expectSame(
          await fetching(server.url),
          isPast ? `${wide(size / 3 - 1)}\n[There is more, which is left out.]` : ofBytes(size),
        );
      },
      slow,
    );
    bound(
      "webReplyBytesMax",
      "of a PDF",
      /content_too_large.*8388608/,
      async (size) => {
        using server = await site((response) => response.end("%PDF-".padEnd(size)));
        await fetching(server.url);
      },
      slow,
    );
    edge("marksMax", "of a thread", async (size) => {
      using server = await site((response) => response.end("ok"));
      const http_tools = named(size).map((name) => httpTool(name, server.url, allowed));
      const { session } = await succeeding(rig, [named(size).map((name) => call(name))], {
        agent: { drover: { http_tools } },
      });
      expect((await session.retrieve()).drover.marks).toHaveLength(limits.marksMax);
    });

    async function hitsFor(query: string, config = {}): Promise<Json[]> {
      const tools = [{ ...toolset, configs: [{ name: "web_search", enabled: true, ...config }] }];
      const { ends } = await succeeding(rig, [call("web_search", { query })], { agent: { tools } });
      return ends[0].content.filter(({ type }: Json) => type === "search_result");
    }
    edge("webResultsMax", "of a search", async (size) =>
      expect(await hitsFor(`count=${size}`)).toHaveLength(limits.webResultsMax),
    );
    edge("webUrlCharsMax", "in a result", async (size, isPast) =>
      expect(await hitsFor(`urlChars=${size}`)).toHaveLength(isPast ? 0 : 1),
    );
    edge("webExcerptCharsMax", "a title", async (size, isPast) => {
      expect(await hitsFor(`titleChars=${size}`)).toMatchObject([
        { title: isPast ? `${astral(size - 1)}…` : astral(size) },
      ]);
    });
    edge("webResultPagesMax", "with a list of domains", async (size, isPast) => {
      expect(await hitsFor(`page=${size}`, { allowed_domains: ["example.com"] })).toHaveLength(isPast ? 0 : 1);
    });
    edge("webSiteHintsMax", "in the query", async (size, isPast) => {
      const [{ content }] = await hitsFor("count=1", { allowed_domains: ["example.com", ...named(size - 1)] });
      expect(content[0].text.split("site:").length - 1).toBe(isPast ? 0 : size);
    });
  });

  describe("an MCP server", costly, () => {
    async function using(options: MockOptions, calls: Json[] = [], drover = {}) {
      using server = await mockMcp(options);
      const outcome = await succeeding(rig, calls, { agent: { ...usingServers({ it: server.url }), drover } });
      const [listed] = await outcome.session.facts("tools.listed");
      return { ...outcome, tools: listed?.lists.it, warning: errorsOf(outcome.events).at(0)?.message };
    }
    /** The tools that it offers. A warning is thrown. */
    async function listed(options: MockOptions): Promise<Json[]> {
      const { tools, warning } = await using(options);
      if (warning) throw new Error(warning);
      return tools;
    }
    const some = (count: number) => named(count).map((name) => mcpTool(name));

    bound(
      "mcpToolsMax",
      "each is listed",
      /the last 1, as the list is too long/,
      async (size) => expect(await listed({ tools: some(size) })).toHaveLength(size),
      slow,
    );
    bound(
      "mcpListPagesMax",
      "each is read",
      /over 100 pages/,
      async (size) => expect(await listed({ tools: some(size), pageSize: 1 })).toHaveLength(size),
      slow,
    );
    bound("mcpSchemaCharsMax", "of one tool", /schema is too large/, (size) => {
      const schemaOf = (description: string) => ({ type: "object", properties: {}, description });
      return listed({
        tools: [mcpTool("a", { inputSchema: schemaOf(wide(size - JSON.stringify(schemaOf("")).length)) })],
      });
    });
    edge("mcpSchemaBranchesMax", "at the top", async (size, isPast) => {
      const anyOf = named(size).map((name) => ({ properties: { [name]: {} } }));
      const { warning } = await using({ tools: [mcpTool("a", { inputSchema: { anyOf } })] });
      expect(warning).toMatch(isPast ? /too many alternatives/ : /offered without/);
    });
    edge("mcpDescriptionCharsMax", "of one tool", async (size, isPast) => {
      const [{ description }] = await listed({ tools: [mcpTool("a", { description: astral(size) })] });
      expectSame(description, isPast ? `${astral(size - 1)}…` : astral(size));
    });
    test("mcpListCharsMax: the tools past it are withheld", costly, async () => {
      const { tools, warning } = await using({
        tools: named(300).map((name) => mcpTool(name, { description: wide(8000) })),
      });
      const charsOf = (list: Json[]) => list.reduce((sum, tool) => sum + JSON.stringify(tool).length, 0);
      expect(charsOf(tools.slice(0, -1))).toBeLessThanOrEqual(limits.mcpListCharsMax);
      expect(charsOf(tools)).toBeGreaterThan(limits.mcpListCharsMax);
      expect(warning).toContain(`the last ${300 - tools.length}, as the list is too long`);
    });
    bound(
      "mcpReplyBytesMax",
      "of a result",
      /sent over 8388608 bytes/,
      async (size) => {
        let text = "";
        const answer: MockOptions["call"] = (_, __, id) =>
          mcpText((text = ofBytes(size - JSON.stringify({ jsonrpc: "2.0", id, result: mcpText("") }).length)));
        expectSame((await using({ tools: some(1), call: answer }, [call("mcp__it__n0")])).last, text);
      },
      slow,
    );
    edge("toolSearchAbove", "by default", async (size, isPast) => {
      const { session } = await using({ tools: some(size) });
      expect(session.requests[0].tools.filter((name) => name.startsWith("mcp_"))).toHaveLength(isPast ? 0 : size);
    });
    edge("toolsFoundMax", "by one search", async (size, isPast) => {
      const tools = named(size).map((name) => mcpTool(name, { description: "counts sheep" }));
      const { session, last } = await using({ tools }, [call("tool_search", { query: "sheep" })], {
        tool_search_above: 0,
      });
      expect(session.requests[1].tools.filter((name) => name.startsWith("mcp_"))).toHaveLength(limits.toolsFoundMax);
      expect(last.includes("1 more fit")).toBe(isPast);
    });
    edge("toolSearchWordsMax", "of a query", async (size, isPast) => {
      const query = [...times(size - 1, (index) => `zz${String.fromCharCode(97 + index)}q`), "sheep"].join(" ");
      const { last } = await using({ tools: [mcpTool("sheep")] }, [call("tool_search", { query })], {
        tool_search_above: 0,
      });
      expect(last).toMatch(isPast ? /^No tool fits/ : /^You can now call/);
    });
    edge(
      "toolsLoadedMax",
      "the oldest goes",
      async (size, isPast) => {
        const names = times(
          size,
          (index) => `w${String.fromCharCode(97 + (index % 20), 97 + Math.floor(index / 20))}q`,
        );
        const searches = names.map((query) => call("tool_search", { query }));
        const { session } = await using({ tools: names.map((name) => mcpTool(name)) }, searches, {
          tool_search_above: 0,
        });
        const shown = session.requests.at(-1)?.tools.filter((name) => name.startsWith("mcp_"));
        expect([shown?.length, shown?.includes("mcp__it__waaq")]).toEqual([limits.toolsLoadedMax, !isPast]);
      },
      slow,
    );
  });

  describe("a token's server", () => {
    async function validation(answer: Parameters<typeof site>[0]): Promise<Json> {
      using server = await site(answer);
      const path = `/v1/vaults/${(await api.post("/v1/vaults", { display_name: "a" })).id}/credentials`;
      return await api.post(
        `${path}/${(await api.post(path, { auth: oauth(`${server.url}/mcp`) })).id}/mcp_oauth_validate`,
      );
    }
    edge("shownReplyCharsMax", "of a refusal", async (size, isPast) => {
      const { mcp_probe } = await validation((response) => response.writeHead(403).end(astral(size)));
      expect(mcp_probe.http_response).toMatchObject({
        body: isPast ? `${astral(size - 1)}…` : astral(size),
        body_truncated: isPast,
      });
    });
    edge("tokenReplyBytesMax", "of a refresh", async (size, isPast) => {
      const { refresh } = await validation((response, { url }) =>
        url === "/token" ? response.end(padded({ access_token: "a new token" }, size)) : response.writeHead(401).end(),
      );
      expect(refresh.status).toBe(isPast ? "failed" : "succeeded");
    });
  });

  describe("the proxy", costly, () => {
    /** What a command prints that has a variable of the vault's, and what the host then has had. */
    async function sending(
      commandOf: (url: string) => string,
      answer: Parameters<typeof site>[0] = (response) => response.end("ok"),
    ) {
      using server = await site(answer, "127.0.0.2");
      const { id } = await api.post("/v1/vaults", { display_name: "a" });
      await api.post(`/v1/vaults/${id}/credentials`, {
        auth: variable("TOKEN", "open-sesame", { injection_location: { header: true, body: true } }),
      });
      const environment = await api.post("/v1/environments", {
        name: "a",
        config: { type: "cloud", networking: { type: "unrestricted" } },
      });
      const { last } = await succeeding(rig, [bash(commandOf(server.url))], {
        session: { vault_ids: [id], environment_id: environment.id },
      });
      return { last, visits: server.visits };
    }
    const curl = "curl -sS --fail-with-body";

    bound("swapsMax", "in a body", /256 placeholders/, async (size) => {
      const { visits } = await sending((url) => `yes $TOKEN | head -n ${size} | ${curl} --data-binary @- ${url}`);
      expect(visits[0].body).toBe("open-sesame\n".repeat(size));
    });
    bound("writeUrlCharsMax", "with a credential", /2048 characters/, (size) =>
      sending((url) => `${curl} -d $TOKEN ${`${url}/`.padEnd(size, "x")}`),
    );
    bound("replyCodingsMax", "of a reply", /cannot be searched for secrets/, async (size) => {
      const body = times(size, String).reduce<Buffer>((packed) => gzipSync(packed), Buffer.from("plain"));
      const headers = { "content-encoding": times(size, () => "gzip").join() };
      expect(
        (
          await sending(
            (url) => `${curl} -d $TOKEN ${url}`,
            (response) => response.writeHead(200, headers).end(body),
          )
        ).last,
      ).toBe("plain");
    });
    edge(
      "swapBodyBytesMax",
      "a placeholder that ends there",
      async (size, isPast) => {
        const { visits } = await sending(
          (url) =>
            `{ head -c $((${size} - \${#TOKEN})) /dev/zero | tr '\\0' x; echo -n $TOKEN; } | ${curl} --data-binary @- ${url}`,
        );
        expect(visits[0].body.endsWith("open-sesame")).toBe(!isPast);
      },
      { step: 2 ** 20, slow: true },
    );
    bound(
      "egressConnectionsMax",
      "at once",
      /is closed/,
      (size) => {
        const opening = `for n in $(seq ${size}); do exec {last}<>/dev/tcp/127.0.0.1/3128; sleep 0.02; done`;
        return sending(
          (url) =>
            `${opening}; printf 'GET ${url} HTTP/1.0\\r\\n\\r\\n' >&$last; grep -q 200 <&$last || { echo It is closed; false; }`,
        );
      },
      slow,
    );
    edge(
      "traceHostsMax",
      "of one call",
      async (size) => {
        const networking = { type: "limited", allowed_hosts: ["127.0.0.2"] };
        const session = await rig.sessionIn({}, steps(bash(`curl -s 'http://127.0.1.[1-${size}]'`)), {
          config: { networking },
        });
        await session.turn();
        const { data } = (await session.drover("GET", "trace")).body;
        expect(data.find(({ hosts }: Json) => hosts).hosts).toHaveLength(limits.traceHostsMax);
      },
      slow,
    );
    bound(
      "egressRequestsPerCall",
      "by default",
      /made its 10000 requests/,
      async (size) => {
        expect(
          (await sending((url) => `${curl} '${url}/[1-${size}]' | tail -c 200; exit $PIPESTATUS`)).visits,
        ).toHaveLength(size);
      },
      slow,
    );
  });

  describe("a remote agent", costly, () => {
    const finishing =
      (...parts: Json[]) =>
      (work: Work) => {
        work.artifact(parts);
        work.status("COMPLETED");
      };
    async function resultOf(does: (work: Work) => unknown, more: Json = {}, prepare?: (made: Json) => unknown) {
      using made = await peer(does, more);
      await prepare?.(made);
      const { session, last } = await succeeding(rig, [shear()], withPeer(made));
      return { session, ...JSON.parse(last) };
    }
    const polled = { capabilities: { streaming: false } };
    const done = finishing({ text: "done" });
    /** It answers a message with a task that has ended, as this writes it. */
    const answering =
      (write: (reply: object) => string, id = "a") =>
      (made: Json) => {
        const task = { id, contextId: "a", status: { state: "TASK_STATE_COMPLETED" } };
        made.meddle = ({ body }: Json, response: Json) =>
          body?.method &&
          response
            .type("json")
            .end(write({ jsonrpc: "2.0", id: body.id, result: body.method === "GetTask" ? task : { task } }));
      };

    bound("cardBytesMax", "of its card", /larger than 262144 bytes/, (size) =>
      resultOf(done, {}, (made) => (made.card = JSON.parse(padded(made.card, size)))),
    );
    bound("cardSignaturesMax", "of which the last holds", /signature does not verify/, (size) =>
      resultOf(done, {}, async (made) => {
        await made.sign();
        const [good] = made.card.signatures;
        made.card.signatures = [...times(size - 1, () => ({ ...good, signature: "AA" })), good];
      }),
    );
    bound("peerIdCharsMax", "of a task", /too long/, (size) =>
      resultOf(done, polled, answering(JSON.stringify, astral(size))),
    );
    bound(
      "peerReplyBytesMax",
      "of one reply",
      /ran past 16777216 bytes/,
      (size) =>
        resultOf(
          done,
          polled,
          answering((reply) => padded(reply, size)),
        ),
      slow,
    );
    edge(
      "peerResultCharsMax",
      "more becomes a file",
      async (size, isPast) => {
        const { text, files } = await resultOf(finishing({ text: astral(size) }));
        expectSame(text, isPast ? `${astral(size - 1)}…` : astral(size));
        expect(files?.[0].bytes).toBe(isPast ? 4 * size : undefined);
      },
      slow,
    );
    edge(
      "artifactsPerCallMax",
      "says how many more",
      async (size, isPast) => {
        const { files } = await resultOf(finishing(...named(size).map((filename) => ({ raw: "YQ==", filename }))));
        expect(files.map(({ name }: Json) => name)).toEqual([
          ...named(limits.artifactsPerCallMax),
          ...(isPast ? ["1 more"] : []),
        ]);
      },
      slow,
    );
    test("artifactsPerSessionMax: each is in the sandbox", costly, async () => {
      using made = await peer(finishing(...named(50).map((filename) => ({ raw: "YQ==", filename }))));
      const calls = named(limits.artifactsPerSessionMax / 50 + 1).map((each) => shear(each));
      const { results } = await succeeding(
        rig,
        [...calls, bash("find /mnt/session/artifacts -type f | wc -l")],
        withPeer(made),
      );
      expect(results.slice(-2)).toEqual([expect.stringContaining('"50 more"'), `${limits.artifactsPerSessionMax}\n`]);
    });
    /** What is said of files of these sizes that are given by address, and how much of them the sandbox then has. */
    async function downloading(...sizes: number[]) {
      using server = await site((response, { url }) => response.end(Buffer.alloc(Number(url.slice(1)))));
      using made = await peer(finishing(...sizes.map((bytes) => ({ url: `${server.url}/${bytes}` }))));
      const counting = bash("cat /mnt/session/artifacts/*/* 2>/dev/null | wc -c");
      const { results } = await succeeding(rig, [shear(), counting], withPeer(made));
      return { problem: JSON.parse(results[0]).files.at(-1).problem, bytes: Number(results[1]) };
    }
    edge(
      "outputFileBytesMax",
      "of a file that it gives by address",
      async (size, isPast) => {
        expect(await downloading(size)).toEqual(
          isPast ? { problem: expect.stringContaining("33554432 bytes"), bytes: 0 } : { bytes: size },
        );
      },
      slow,
    );
    edge(
      "artifactBytesMax",
      "of three files",
      async (size, isPast) => {
        const sizes = [limits.outputFileBytesMax, limits.outputFileBytesMax - 9];
        const before = sizes[0] + sizes[1];
        expect(await downloading(...sizes, size - before)).toEqual(
          isPast ? { problem: expect.stringContaining("ran past 9 bytes"), bytes: before } : { bytes: size },
        );
      },
      slow,
    );

    edge(
      "delegationsKeptMax",
      "that reply_to can name",
      async (size, isPast) => {
        using made = await peer((work) => work.reply("done"), polled);
        const session = await rig.session((_, earlier) => {
          const first = /"id":"(\w+)"/.exec(earlier[1]?.messages.at(-1)?.text ?? "")?.[1];
          return earlier.length > size
            ? { text: "done" }
            : { calls: [shear(`${earlier.length}`, earlier.length === size ? { reply_to: first } : {})] };
        }, withPeer(made));
        expect(resultsOf(await session.turn()).at(-1)).toMatch(isPast ? /shearer has given/ : /"text":"done"/);
      },
      slow,
    );
    test("cardShownCharsMax: of a card with many skills", async () => {
      const skills = named(100).map((id) => ({ id, name: id, description: astral(100), tags: [] }));
      const { session } = await resultOf(done, { skills });
      const { description } = session.requests[0].body.tools.find(({ name }: Json) => name === "shearer");
      expect(Math.round([...description].length / 1000)).toBe(limits.cardShownCharsMax / 1000);
    });

    async function progressOf(reports: string[]): Promise<string[]> {
      let seen: Json;
      const { session } = await resultOf(
        async (work) => {
          work.status("WORKING");
          await until(() => seen.methods().includes("SubscribeToTask"));
          await setTimeout(100);
          for (const report of reports) work.status("WORKING", report);
          done(work);
        },
        {},
        (made) => (seen = made),
      );
      return (await session.facts("delegation.progressed")).flatMap(
        ({ delegation }: Json) => delegation.progress ?? [],
      );
    }
    edge("progressCharsMax", "of one report", async (size, isPast) => {
      expect(await progressOf([astral(size)])).toEqual([isPast ? `${astral(size - 1)}…` : astral(size)]);
    });
    test("progressEntriesMax: ten times as many reports", costly, async () => {
      const logged = await progressOf(named(10 * limits.progressEntriesMax));
      // The message's sending and the task's start are entries too.
      expect(logged).toEqual(named(limits.progressEntriesMax - 2));
    });

    async function found(count: number, bytes?: number): Promise<Json[]> {
      const agents = named(count).map((name) => ({
        url: `https://example.com/${name}`,
        card: { name, description: "shears sheep" },
      }));
      using server = await site((response) =>
        response.end(bytes ? padded({ agents }, bytes) : JSON.stringify({ agents })),
      );
      const { last } = await succeeding(rig, [call("find_remote_agents", { skill: "sheep" })], {
        agent: { drover: { agent_directories: [{ url: server.url }], discovery: {} } },
      });
      return JSON.parse(last).agents;
    }
    edge("agentsFoundMax", "by one search", async (size) =>
      expect(await found(size)).toHaveLength(limits.agentsFoundMax),
    );
    bound("directoryBytesMax", "with 50,000 agents", /larger than 8388608 bytes/, (size) => found(50_000, size), slow);
  });

  describe("a caller of a published agent", costly, () => {
    const publish = (script = steps(), more = {}) => published(api.holder, script, more);

    bound("hopsMax", "that a message claims", /hop limit is 8/, async (hops) => {
      const caller = await publish();
      const refusal = await caller.refusal("SendMessage", {
        message: message("go", { metadata: { [delegationExtension]: { hops } } }),
      });
      if (!refusal.startsWith("undefined")) throw new Error(refusal);
    });
    edge("pushSecretCharsMax", "a token", async (size, isPast) => {
      using server = await site((response) => response.end());
      const configuration = { taskPushNotificationConfig: { url: server.url, token: "x".repeat(size) } };
      const refusal = await (await publish()).refusal("SendMessage", { message: message("go"), configuration });
      if (isPast) expect(refusal).toMatch(/token: .*4096/);
      else
        await expect
          .poll(() => server.visits[0]?.headers["x-a2a-notification-token"], { timeout: 60_000 })
          .toHaveLength(size);
    });
    edge("cardDescriptionCharsMax", "of a skill", async (size, isPast) => {
      const caller = await publish(steps(), { description: astral(size), tools: [], drover: { ask_user: false } });
      const { skills } = await caller.holder.get(caller.cardPath);
      expect(skills[0].description).toBe(isPast ? `${astral(size - 1)}…` : astral(size));
    });
    edge(
      "taskHistoryMax",
      "the oldest are left out",
      async (size) => {
        const talking = times(size - 2, (index) => ({
          text: `${index}`,
          calls: [call("blackboard_get", { key: `k${index}` })],
        }));
        const { history } = await (await publish(steps(...talking), { drover: { blackboard: true } })).send("go");
        expect([history.length, history[0].parts[0].text]).toEqual([
          limits.taskHistoryMax,
          size > limits.taskHistoryMax ? "0" : "go",
        ]);
      },
      slow,
    );
    edge(
      "invocationOutputsMax",
      "of one task",
      async (size) => {
        const { artifacts } = await (
          await publish(steps(bash(`cd /mnt/session/outputs; seq ${size} | xargs touch`)))
        ).send("go");
        expect(artifacts.filter(({ parts }: Json) => parts[0].url)).toHaveLength(limits.invocationOutputsMax);
      },
      slow,
    );
    edge(
      "mcpOutputBytesMax",
      "for read_output",
      async (size, isPast) => {
        const caller = await publish(steps(bash(`head -c ${size} /dev/zero | tr '\\0' x >/mnt/session/outputs/a`)));
        const client = await connected(caller.holder);
        const { invocation_id, outputs } = await client.call(caller.agent, { message: "go" });
        const { text } = await client.call("read_output", { invocation_id, file_id: outputs[0].file_id });
        if (isPast) expect(text).toMatch(/over 4194304 bytes. Download it from/);
        else expectSame(text, "x".repeat(size));
      },
      slow,
    );

    async function deployed(script = steps()) {
      const path = `/drover/v1/agents/${await api.holder.agent(script, { tools: [] })}`;
      const instance = new Api(rig, await api.post(`${path}/deploy`, { warm: 0 }));
      return {
        invoke: (wait_seconds: number) => instance.post(`${path}/invoke`, { message: "go", wait_seconds }),
        end: () => api.post(`${path.replace("/drover", "")}/archive`),
      };
    }
    bound(
      "invocationWaitMsMax",
      "wait_seconds",
      /^400 wait_seconds: /,
      async (size) => {
        expect((await (await deployed()).invoke(size)).state).toBe("completed");
      },
      { at: limits.invocationWaitMsMax / 1000 },
    );
    bound("instanceConcurrency", "by default", /^429 /, async (size) => {
      const { invoke, end } = await deployed(() => new Promise(() => {}));
      await Promise.all(times(size, () => invoke(0))).finally(end);
    });
  });
}
