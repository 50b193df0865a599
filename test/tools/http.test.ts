import { expect, test } from "vitest";
import { ofType, resultsOf, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";

const rig = sharedRig({ config: openLoopback });

const declared = (tool: object, required: string[] = []) => ({
  name: "api",
  description: "An API.",
  input_schema: { type: "object", required },
  permission_policy: { type: "always_allow" },
  ...tool,
});

async function calling(tool: object, inputs: object[], more = {}) {
  const script = steps(...inputs.map((input) => ({ name: "api", input })));
  const session = await rig.session(script, { agent: { tools: [], drover: { http_tools: [tool] } }, session: more });
  const events = await session.turn();
  return { session, events, results: resultsOf(events) };
}

test("a call becomes one request, with its arguments in the address and the body, and leaves a record", async () => {
  using api = await site((response) => response.end('{"id":7}'));
  const tool = declared({ url: `${api.url}/repos/{repo}/issues?v=2`, headers: { "X-Team": "docs" } }, ["repo"]);
  const { session, events, results } = await calling(tool, [{ repo: "a/b?c#d é", title: "Hi", labels: ["x"] }]);

  expect(results).toEqual(['{"id":7}']);
  expect(api.visits).toMatchObject([
    {
      method: "POST",
      url: "/repos/a%2Fb%3Fc%23d%20%C3%A9/issues?v=2",
      body: '{"title":"Hi","labels":["x"]}',
      headers: {
        "x-team": "docs",
        "content-type": "application/json",
        "idempotency-key": ofType(events, "agent.tool_use")[0].id,
        "drover-agent": expect.stringContaining(session.id),
      },
    },
  ]);
  expect(await session.facts("tool.finished")).toMatchObject([
    { marks: ["tool:api"], egress: [{ method: "POST", host: "127.0.0.1", port: api.port, bytes: 37 }] },
  ]);
});

test("no argument can climb the path, replace a fixed parameter or lead to another address", async () => {
  using api = await site((response) => response.writeHead(302, { location: "/admin" }).end());
  const tool = declared({ method: "GET", url: `${api.url}/files/{name}?owner=me` }, ["name"]);
  const climbing = ["..", ".", "", "../admin", "a\\..\\..", "..;x"].map((name) => ({ name }));
  const { results } = await calling(tool, [
    ...climbing,
    { name: "a", owner: "you" },
    { name: "%2e%2e", tag: ["a&owner=you", 2], none: null },
  ]);

  expect(results).toEqual([
    ...climbing.map(() => expect.stringContaining("not run: {name} must not be empty")),
    "The call was not run: owner is fixed by the tool's address.",
    "HTTP 302.\nLocation: /admin (not followed)\n",
  ]);
  expect(api.visits.map(({ url }) => url)).toEqual(["/files/%252e%252e?owner=me&tag=a%26owner%3Dyou&tag=2"]);
});

test.each([
  [{ url: "https://{host}.example.com/" }, "url: must have a fixed host"],
  [{ url: "https://me:pw@example.com/" }, "url: must have a fixed host"],
  [{ url: "https://example.com/{id}" }, "url: names {id}, which input_schema does not require"],
  [{ url: "https://example.com/{a b}" }, "braces only as {argument}"],
  [{ headers: { Authorization: "x" } }, "belongs in a vault"],
  [{ headers: { Host: "x" } }, "is set by Drover"],
  [{ headers: { "X-A": "a\r\nb: c" } }, "printable ASCII"],
  [{ method: "GET", arguments_in: "body" }, "a GET has no body"],
])("a declaration with %j is refused", async (fields, message) => {
  const http_tools = [declared({ url: "https://example.com/", ...fields })];
  const { status, body } = await rig.http("POST", "/v1/agents", {
    name: "a",
    model: "anthropic/x",
    drover: { http_tools },
  });
  expect([status, body.error.message]).toEqual([400, expect.stringContaining(message)]);
});

test("a call whose connection breaks is reported unknown and not repeated, and one that never left says so", async () => {
  using api = await site((response) => response.destroy());
  const broken = await calling(declared({ url: api.url }), [{}]);
  expect(broken.results).toEqual([expect.stringContaining("The outcome of this call is unknown")]);
  expect(api.visits).toHaveLength(1);
  await broken.session.expectUsable();

  api[Symbol.dispose]();
  const unsent = await calling(declared({ url: api.url }), [{}]);
  expect(unsent.results).toEqual([expect.stringMatching(/^The call was not run: .*ECONNREFUSED/)]);
});

test("an idempotent tool is tried again under the same key, after the wait that the server asks for", async () => {
  using api = await site((response, _, earlier) =>
    earlier.length === 0 ? response.writeHead(429, { "retry-after": "0" }).end() : response.writeHead(204).end(),
  );
  const { session, results } = await calling(declared({ url: api.url, rules: { idempotent: true } }), [{}]);
  expect(results).toEqual(["HTTP 204.\n"]);
  expect(new Set(api.visits.map(({ headers }) => headers["idempotency-key"])).size).toBe(1);
  expect(await session.facts("tool.deferred")).toMatchObject([{ cause: "retry" }]);
});

test("a reply without end is cut off, and a call that runs out of time still leaves its record", async () => {
  using api = await site((response, { url }) => url === "/large" && response.write(Buffer.alloc(5 << 20, "a")));
  const large = await calling(declared({ url: `${api.url}/large` }), [{}]);
  expect(large.results).toEqual([expect.stringMatching(/HTTP 200, but its reply is lost: the reply ran past/)]);

  const slow = await calling(declared({ url: api.url, rules: { timeout_ms: 300 } }), [{}]);
  expect(await slow.session.facts("tool.finished")).toMatchObject([{ rule: "timeout", egress: [{ port: api.port }] }]);
  await slow.session.expectUsable();
});
