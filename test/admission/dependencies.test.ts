import { request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { defineHarness, defineTool } from "../../src/index.ts";
import { sharedLookups } from "../../src/net/lookups.ts";
import type { Holder } from "../identity/support.ts";
import { sharedEmbedding } from "../library/support.ts";
import { file, tarOf } from "../support/archives.ts";
import { usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";
import { refusalOf, tenantWith, turn, usedBy } from "./support.ts";

const slots = 6;
const page = defineTool({
  name: "page",
  description: "Text.",
  input: { type: "object" },
  run: () => crypto.randomUUID().repeat(300),
});
const tireless = defineHarness({
  name: "tireless",
  decide: () => ({ type: "reply", calls: [{ name: "page", input: {} }] }),
});
const rig = sharedEmbedding({
  tools: [page],
  harnesses: [tireless],
  config: { ...openLoopback, turns: { running_max: slots }, limits: { model_first_token_ms: 2500, model_attempts: 1 } },
});

const never = () => new Promise<never>(() => {});
const ended = { stop_reason: { type: "end_turn" } };
const begin = async (admin: Holder, agent: string): Promise<string> =>
  (await admin.session({ agent, initial_events: [userMessage("go")] })).id;

test("while one tenant's MCP server, tool, page, peer and webhook all hang, another's work goes through", async () => {
  using hole = await site(never);
  const [{ admin: stuck }, { admin: other }] = [await tenantWith(rig), await tenantWith(rig)];
  const allowed = { permission_policy: { type: "always_allow" } };
  const api = { name: "api", description: "", input_schema: { type: "object" }, url: `${hole.url}/tool`, ...allowed };
  await stuck.post("/drover/v1/webhook_endpoints", { url: `${hole.url}/webhook` });
  const agents = [
    await stuck.agent(steps(), usingServers({ it: `${hole.url}/mcp` })),
    await stuck.agent(steps({ name: "api" }), { drover: { http_tools: [api] } }),
    await stuck.agent(steps({ name: "web_fetch", input: { url: `${hole.url}/page` } })),
    await stuck.agent(steps(), { drover: { remote_agents: [{ name: "peer", url: `${hole.url}/peer` }] } }),
  ];
  const sessions = await Promise.all(agents.map((agent) => begin(stuck, agent)));
  const hangs = (path: string) => hole.visits.some(({ url }) => url.startsWith(path));
  await until(() => ["/webhook", "/mcp", "/tool", "/page", "/peer"].every(hangs));

  const { id } = await other.session({ agent: await other.agent(steps()) });
  expect(await turn(other, id)).toMatchObject(ended);
  for (const each of sessions) await stuck.post(`/drover/v1/sessions/${each}/terminate`);
});

test("a model that hangs in every slot gives them up at its deadline", async () => {
  const { admin } = await tenantWith(rig);
  let asked = 0;
  const silent = await admin.agent(() => (asked++, never()));
  const stuck = await Promise.all(Array.from({ length: slots }, () => begin(admin, silent)));
  await until(() => asked === slots);
  const { id } = await admin.session({ agent: await admin.agent(steps()) });
  expect(await turn(admin, id)).toMatchObject(ended);
  for (const each of stuck) await until(async () => (await admin.get(`/v1/sessions/${each}`)).status === "idle");
});

test("a tenant whose uploads stall fills its own import slots, and nobody else's", async () => {
  const [{ admin: stuck }, { admin: other }] = [await tenantWith(rig), await tenantWith(rig)];
  const path = "/drover/v1/images?name=own";
  const statuses: (number | undefined)[] = [];
  for (let n = 0; n < 4; n++) {
    const upload = request(rig.server.url + path, { method: "POST", headers: { "x-api-key": stuck.secret } });
    upload.on("error", () => {}).on("response", ({ statusCode }) => statuses.push(statusCode));
    upload.write("x");
    onTestFinished(() => void upload.destroy());
  }
  await until(() => statuses.length === 2);
  const archive = tarOf(file("bin/bash", "#!", 0o755));
  expect([statuses, await refusalOf(stuck.fetch("POST", path, archive))]).toEqual([[429, 429], "busy"]);
  await other.post(path, archive);
});

test("a name that hangs is looked up once for all who wait, who give up, and other names resolve", async () => {
  const asked: string[] = [];
  const resolve = sharedLookups(
    async (host) => (asked.push(host), host === "hangs.test" ? never() : ["127.0.0.2"]),
    50,
  );
  const waits = [1, 2, 3].map(() => resolve("hangs.test").catch(String));
  expect(await resolve("fine.test")).toEqual(["127.0.0.2"]);
  expect(await Promise.all(waits)).toEqual(Array(3).fill("Error: hangs.test was not resolved within 50 ms"));
  expect(asked).toEqual(["hangs.test", "fine.test"]);
});

test.each([
  ["harness", { harness: "tireless" }],
  ["plan", { workflow: "for (let n = 0; n < 50; n++) tools.page({});" }],
])("a %s, which asks no model, also stops within a step of the storage quota", async (_, drover) => {
  const { admin } = await tenantWith(rig, { quotas: { storage_bytes: 50_000 } });
  const agent = await admin.agent(steps(), {
    tools: [],
    drover: { ...drover, function_tools: [{ name: "page", permission_policy: { type: "always_allow" } }] },
  });
  const { id } = await admin.session({ agent });
  await turn(admin, id);
  expect(JSON.stringify(await admin.get(`/v1/sessions/${id}/events?order=desc&limit=10`))).toContain("storage_quota");
  expect((await usedBy(admin)).storage_bytes).toBeLessThan(70_000);
});
