import { describe, expect, test } from "vitest";
import { routes } from "../../src/api/routes.ts";
import { customTool, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();
const agent = { name: "a", model: "claude-sonnet-4-6" };
const session = { agent: "agent_starter", environment_id: "env_starter" };
const nested = (depth) => `{"name":"a","model":"default","metadata":${"[".repeat(depth)}${"]".repeat(depth)}}`;

async function stored() {
  const lists = ["agents", "environments", "sessions"].map((kind) => rig.http("GET", `/v1/${kind}?limit=100`));
  return (await Promise.all(lists)).map(({ body }) => body.data.length);
}

async function expectRefusal(request, status, message) {
  const before = await stored();
  const reply = await request();
  expect({ status: reply.status, body: reply.body }).toMatchObject({
    status,
    body: {
      type: "error",
      error: { type: expect.any(String), message: expect.stringMatching(message) },
      request_id: reply.headers.get("request-id"),
    },
  });
  expect(await stored()).toEqual(before);
  return reply;
}

describe("keys", () => {
  test.each([...routes.map(({ method, path }) => [method, path]), ["GET", "/v1/vaults"], ["GET", "/nowhere"]])(
    "%s %s needs one",
    async (method, path) => {
      for (const key of ["", "wrong"]) {
        const { status, body } = await rig.http(method, path.replaceAll(":", "x"), undefined, { "x-api-key": key });
        expect([status, body.error.type]).toEqual([401, "authentication_error"]);
      }
    },
  );

  test("come in either header, and /healthz needs none", async () => {
    expect(
      (await rig.http("GET", "/v1/agents", undefined, { "x-api-key": "", authorization: `Bearer ${apiKey}` })).status,
    ).toBe(200);
    expect((await rig.http("GET", "/healthz", undefined, { "x-api-key": "" })).status).toBe(200);
  });
});

describe("bad input is named, and nothing is stored", () => {
  test.each([
    ["agents", '{"name": ', 400, /not valid JSON/],
    ["agents", Buffer.from('{"name":"\xe9"}', "latin1"), 400, /not valid/],
    ["agents", "[]", 400, /^body: expected object/],
    ["agents", nested(100_000), 400, /more than 64 levels/],
    ["agents", `[${"0,".repeat(600_000)}0]`, 400, /more than 500000 values/],
    ["agents", { ...agent, system: "x".repeat(33 * 2 ** 20) }, 413, /over the limit/],
    ["agents", undefined, 400, /^name: is required/],
    ["agents", { ...agent, name: 7 }, 400, /^name: expected string/],
    ["agents", { ...agent, sytem: "x" }, 400, /^sytem: is not a known field/],
    ["agents", { ...agent, model: "nonesuch" }, 400, /^model: "nonesuch" names no model/],
    ["agents", { ...agent, model: { id: "default", effort: "huge" } }, 400, /^model\.effort: /],
    ["agents", { ...agent, model: { id: "openai/x", speed: "fast" } }, 400, /^model: speed/],
    ["agents", { ...agent, model: { id: "claude-x", inference_geo: "eu" } }, 400, /^model: inference_geo must be us/],
    ["agents", { ...agent, metadata: { ["k".repeat(65)]: "v" } }, 400, /^metadata\.k+: /],
    ["agents", { ...agent, tools: [customTool("no spaces")] }, 400, /^tools\[0\]\.name: /],
    ["agents", { ...agent, tools: [toolset, customTool("bash")] }, 400, /^tools: .*"bash" is used twice/],
    ["agents/agent_absent", {}, 404, /No agent has the id "agent_absent"/],
    ["agents/%00", {}, 404, /No agent/],
    ["sessions", { ...session, agent: "agent_absent" }, 404, /agent_absent/],
    ["sessions", { ...session, environment_id: "env_absent" }, 404, /env_absent/],
    ["sessions", { ...session, agent: { type: "agent", id: 7 } }, 400, /^agent\.id: /],
    [
      "sessions",
      { ...session, initial_events: [userMessage("a"), userMessage(" ")] },
      400,
      /^initial_events\[1\]\.content: must not be empty/,
    ],
    ["sessions/sesn_absent/events", { events: [userMessage("a")] }, 404, /sesn_absent/],
  ])("POST /v1/%s, case %#", async (path, body, status, message) => {
    await expectRefusal(() => rig.http("POST", `/v1/${path}`, body), status, message);
  });

  test.each([
    ["agents?limit=101", /^limit: /],
    ["agents?limit=x", /^limit: /],
    ["agents?page=junk", /^page: /],
    ["agents?colour=red", /^colour: /],
    ["sessions?created_at[gt]=yesterday", /^created_at\[gt\]: /],
    ["sessions?statuses[]=asleep", /^statuses\[0\]: /],
    ["sessions/x/events/stream?event_deltas[]=agent.tool_use", /^event_deltas\[0\]: /],
  ])("GET /v1/%s", async (path, message) => {
    await expectRefusal(() => rig.http("GET", `/v1/${path}`), 400, message);
  });

  test("an endless body without a length is cut off at the limit", async () => {
    const body = ReadableStream.from(Array.from({ length: 40 }, () => Buffer.alloc(2 ** 20, " ")));
    const response = await fetch(`${rig.server.url}/v1/agents`, {
      method: "POST",
      headers: { "x-api-key": apiKey },
      body,
      duplex: "half",
    });
    expect([response.status, response.headers.get("keep-alive")]).toEqual([413, "timeout=0"]);
  });

  test("one bad event refuses its whole request", async () => {
    const target = await rig.session(steps());
    for (const content of [
      [{ type: "redacted" }],
      [{ type: "image", source: { type: "base64", media_type: "image/png", data: "!" } }],
    ]) {
      await expect(target.send(userMessage("fine"), { type: "user.message", content })).rejects.toThrow(
        /events\[1\]\.content\[0\]/,
      );
    }
    expect(await target.history()).toEqual([]);
    await target.expectUsable();
  });

  test("odd but legal text is kept, well formed", async () => {
    const { body } = await rig.http("POST", "/v1/agents", '\ufeff{"name":"a\\u0000b\\ud83d\'; --","model":"default"}');
    expect((await rig.client.beta.agents.retrieve(body.id)).name).toBe("a\0b\ufffd'; --");
  });
});

describe("what is not built is refused by name", () => {
  test.each([
    ["agents", { ...agent, skills: [{ type: "anthropic", skill_id: "pdf" }] }, "anthropic"],
    ["agents", { ...agent, execution_identity: { type: "aws_role", role_arn: "x" } }, "aws_role"],
    ["sessions", { ...session, async_tools: { type: "enabled" } }, "async_tools"],
  ])("POST /v1/%s, case %#", async (path, body, name) => {
    await expectRefusal(
      () => rig.http("POST", `/v1/${path}`, body),
      400,
      new RegExp(`${name}.* not supported by Drover yet`),
    );
  });

  test.each([
    ["tunnels", "tunnels"],
    ["organizations/me", "Admin API"],
  ])("GET /v1/%s", async (path, name) => {
    const { headers } = await expectRefusal(() => rig.http("GET", `/v1/${path}`), 501, new RegExp(name));
    expect(headers.get("x-should-retry")).toBe("false");
  });
});
