import { gzipSync } from "node:zlib";
import { afterAll, describe, expect, test } from "vitest";
import { markdownOf } from "../../src/tools/web/markdown.ts";
import { PageReader } from "../../src/tools/web/reader.ts";
import { png } from "../support/images.ts";
import { customTool, ofType, resultsOf, sharedRig, toolset } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";

const hits = [
  "https://docs.example.com/guide/a",
  "https://example.com/guidebook",
  "https://ads.example.net/",
  "javascript:1",
];
const engine = await site((response, { url }) => {
  const query = new URL(url, "http://engine").searchParams;
  if (query.get("q") === "forbidden") return response.writeHead(403).end();
  const results = query.get("pageno") === "1" ? hits.map((url) => ({ url, title: "Title", content: "Excerpt" })) : [];
  return response.end(JSON.stringify({ results }));
});

const files: Record<string, [type: string, body: string | Buffer]> = {
  "/page": ["text/html", '<title>Cats</title><p>They <b>purr</b>. <a href="/next(1)">More</a><script>evil()</script>'],
  "/next(1)": ["text/plain", "the next page"],
  "/header": ["text/plain; charset=gbk", Buffer.from([0xc4, 0xe3, 0xba, 0xc3])],
  "/meta": ["text/html", Buffer.from('<meta charset="windows-1251"><p>\xe4\xe0', "latin1")],
  "/image": ["application/octet-stream", Buffer.from(png(2, 2), "base64")],
  "/paper": ["application/pdf", "%PDF-1.4 a paper"],
  "/archive": ["application/zip", "PK\0\0"],
  "/long": ["text/plain", "é".repeat(1000)],
};

const web = await site((response, { url }) => {
  const [type, body] = files[url] ?? [];
  if (url.startsWith("/to?")) return response.writeHead(302, { location: url.slice(4) }).end();
  if (url === "/bomb")
    return response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(Buffer.alloc(64 << 20, "a")));
  return type ? response.writeHead(200, { "content-type": type }).end(body) : response.writeHead(404).end();
});
const named = `http://localhost:${web.port}`;
afterAll(() => [engine, web].forEach((server) => server[Symbol.dispose]()));

const rig = sharedRig({ config: { ...openLoopback, web: { search: { engine: "searxng", url: engine.url } } } });
const fetching = (url: string) => ({ name: "web_fetch", input: { url } });
const configured = (config: object, ...more: object[]) => ({ tools: [{ ...toolset, configs: [config] }, ...more] });

describe("web_fetch", () => {
  test("reads pages, charsets, images and PDFs, and marks the session with the host", async () => {
    const paths = ["/page", "/header", "/meta", "/image", "/paper", "/archive", "/missing"];
    const session = await rig.session(steps(...paths.map((path) => fetching(web.url + path))));
    const results = ofType(await session.turn(), "agent.tool_result");

    expect(results.map(({ content: [block] }) => block.text ?? block.source.media_type)).toEqual([
      `# Cats\n\nThey **purr**. [More](${web.url}/next(1))`,
      "你好",
      "да",
      "image/png",
      "application/pdf",
      "unsupported_content_type: a model cannot read application/zip.",
      "url_not_accessible: the site answered HTTP 404.",
    ]);
    expect((await session.facts("tool.finished"))[0]).toMatchObject({
      marks: ["host:127.0.0.1"],
      egress: [{ method: "GET", host: "127.0.0.1", port: web.port }],
    });
  });

  test("marks every host that a redirect passed, but for those that the agent trusts", async () => {
    const agent = { drover: { trusted_sources: ["host:localhost"] } };
    const script = steps(fetching(`${named}/next(1)`), fetching(`${web.url}/to?${named}/next(1)`));
    const session = await rig.session(script, { agent });
    expect(resultsOf(await session.turn())[1]).toBe(`the next page\n[Redirected to ${named}/next(1)]`);
    expect((await session.facts("tool.finished")).map(({ marks }) => marks)).toEqual([undefined, ["host:127.0.0.1"]]);
  });

  test.each([
    [{ allowed_domains: ["LocalHost"] }, named, web.url],
    [{ blocked_domains: ["localhost"] }, web.url, named],
  ])("holds to %j, also at a redirect", async (lists, good, bad) => {
    const urls = [`${good}/next(1)`, `${bad}/secret`, `${good}/to?${bad}/secret`];
    const session = await rig.session(steps(...urls.map(fetching)), {
      agent: configured({ name: "web_fetch", ...lists }),
    });
    const refused = expect.stringMatching(/^url_not_allowed: /);
    expect(resultsOf(await session.turn())).toEqual(["the next page", refused, refused]);
    expect(web.visits.map(({ url }) => url)).not.toContain("/secret");
  });

  test("cuts text at max_content_tokens, and stops unpacking a reply that is too large", async () => {
    const agent = configured({ name: "web_fetch", max_content_tokens: 10 });
    const session = await rig.session(steps(fetching(`${web.url}/long`), fetching(`${web.url}/bomb`)), { agent });
    const more = "\n[There is more, which is left out.]";
    expect(resultsOf(await session.turn())).toEqual(["é".repeat(17) + more, "a".repeat(35) + more]);
    await session.expectUsable();
  });

  test("with url_sources, fetches only addresses that those sources have shown", async () => {
    const urls = ["/next(1)", "/page?leak=1", "/page?leak=1", "/page", "/next(1)"].map((path) => web.url + path);
    const outcomes = async (url_sources: object) => {
      const agent = configured({ name: "web_fetch", url_sources });
      const session = await rig.session(steps(...urls.map(fetching)), { agent });
      return resultsOf(await session.turn(`Read (${web.url}/page).`)).map(
        (text) => !text.startsWith("url_not_in_prior"),
      );
    };
    expect(await outcomes({})).toEqual([false, false, false, true, true]);
    expect(await outcomes({ server_tool_results: "none" })).toEqual([false, false, false, true, false]);
    expect(await outcomes({ user_input: { type: "none" } })).not.toContain(true);
  });

  test("takes addresses from the custom tools that url_sources names, and from no others", async () => {
    const client_tool_results = { type: "only", tools: [{ type: "tool_reference", name: "good" }] };
    const agent = configured(
      { name: "web_fetch", url_sources: { client_tool_results } },
      customTool("good"),
      customTool("other"),
    );
    const urls = [`${web.url}/next(1)`, `${web.url}/header`];
    const session = await rig.session(steps({ calls: [{ name: "good" }, { name: "other" }] }, ...urls.map(fetching)), {
      agent,
    });
    const answers = ofType(await session.turn(), "agent.custom_tool_use").map(({ id }, index) => ({
      type: "user.custom_tool_result",
      custom_tool_use_id: id,
      content: [{ type: "text", text: urls[index] }],
    }));
    expect(resultsOf(await session.exchange(answers))).toEqual([
      "the next page",
      expect.stringMatching(/^url_not_in_prior/),
    ]);
  });
});

describe("settings", () => {
  const create = (config: object) =>
    rig.http("POST", "/v1/agents", { name: "a", model: "anthropic/x", ...configured(config) });

  test("come back in the API's full form", async () => {
    const { body } = await create({
      name: "web_fetch",
      blocked_domains: ["a.example"],
      url_sources: { user_input: "none" },
    });
    expect(body.tools[0].configs[0]).toMatchObject({
      blocked_domains: ["a.example"],
      url_sources: { user_input: { type: "none" }, client_tool_results: null, server_tool_results: null },
    });
  });

  test.each([
    [{ allowed_domains: ["a.example"], blocked_domains: ["b.example"] }, "not both"],
    [{ allowed_domains: [] }, "allowed_domains"],
    [{ allowed_domains: ["127.0.0.1"] }, "must be a host's name"],
    [{ blocked_domains: ["a.example/path"] }, "must be a host's name"],
    [
      { url_sources: { user_input: "none", client_tool_results: "none", server_tool_results: "none" } },
      "must leave one",
    ],
  ])("%j is refused", async (config, message) => {
    const { status, body } = await create({ name: "web_fetch", ...config });
    expect([status, body.error.message]).toEqual([400, expect.stringContaining(message)]);
  });
});

describe("web_search", () => {
  const search = async (query: string, config = {}) => {
    const agent = configured({ name: "web_search", ...config });
    const session = await rig.session(steps({ name: "web_search", input: { query } }), { agent });
    const from = engine.visits.length;
    const [{ content, drover }] = ofType(await session.turn(), "agent.tool_result");
    const asked = Object.fromEntries(new URL(engine.visits[from]?.url ?? "", engine.url).searchParams);
    return { content, drover, asked, found: content.map((block) => block.source ?? block.text) };
  };

  test("gives the engine's results as untrusted, and the query as plain words", async () => {
    const { content, drover, asked, found } = await search("!!g :fr cats & dogs!");
    expect(asked).toEqual({ q: "g fr cats & dogs!", format: "json", pageno: "1" });
    expect(found).toEqual(hits.slice(0, 3));
    expect(content[0]).toMatchObject({ type: "search_result", title: "Title", content: [{ text: "Excerpt" }] });
    expect(drover.marks).toEqual(["tool:web_search"]);
  });

  test("holds to the domain lists and the user's location", async () => {
    const user_location = { type: "approximate", country: "AT", city: "Graz" };
    const { asked, found } = await search("cats", { allowed_domains: ["example.com/guide"], user_location });
    expect(asked).toMatchObject({ q: "cats site:example.com/guide", language: "de-AT" });
    expect(found).toEqual([hits[0], expect.stringContaining("Graz, AT")]);
    expect((await search("cats", { blocked_domains: ["example.com"] })).found).toEqual([hits[2]]);
  });

  test("says how to mend an engine that refuses JSON", async () => {
    expect((await search("forbidden")).found).toEqual([expect.stringContaining("search.formats must include json")]);
  });
});

describe("pages", () => {
  test("lose what a person would not see", () => {
    const html = `<!DOCTYPE html><html><head><style>/* } */ .ghost, #x { color: red; DISPLAY : none !important }
      .ghost.active { display: block } @media print { .active { display: none } }</style></head><body><p class="ghost active">Seen\u{e0041}\u200b.</p><!-- evil -->
      <p hidden>evil<p class=ghost>evil</p><div style="font-size:0px">evil</div><i style="opacity: 0.0">evil</i>
      <i style="position:absolute;left:-9999px">evil</i><noscript>evil</noscript><template>evil</template>
      <input value=evil><a href="javascript:evil()" title=evil style="opacity:0.5">A link</a></body></html>`;
    expect(markdownOf(html, "https://example.com/")).toBe("Seen.\n\nA link");
  });

  test("keep tables and code, and an article loses its menus", () => {
    const prose = `<p>${"This sentence is one of many, and it goes on for a while. ".repeat(12)}</p>`.repeat(3);
    const table = "<table><tr><th>Name<th>Use<tr><td>a_b<td>x | y</table><pre><code>if (a) b();</code></pre>";
    const text = markdownOf(`<nav><a href=/>Home</a></nav><article>${prose}${table}</article>`, "https://example.com/");
    expect(text).toContain("| Name | Use |\n| --- | --- |\n| a_b | x \\| y |\n\n```\nif (a) b();\n```");
    expect(text).not.toContain("Home");
  });

  test("of one tenant's do not keep another's waiting", async () => {
    const reader = new PageReader();
    const done: string[] = [];
    const page = { html: "<p>Text.</p>", url: "https://example.com/" };
    const read = (tenant: string) =>
      reader.markdownOf(tenant, page, new AbortController().signal).then(() => done.push(tenant));
    await Promise.all([...Array.from({ length: 40 }, () => read("busy")), read("other")]);
    expect(done.indexOf("other")).toBeLessThan(40 - 2);
    await reader.close();
  });
});
