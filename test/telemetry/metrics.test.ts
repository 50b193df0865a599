import { expect, test } from "vitest";
import { cleanEnv, droverBin, launch, until } from "../support/processes.ts";
import { providerKey, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";
import { metricsToken, readiness, scrape } from "./metrics.ts";

const rig = sharedRig((url) => ({
  config: {
    log_requests: true,
    models: { priced: { provider: "anthropic", id: "priced", base_url: url, price: { input: 2, output: 10 } } },
  },
  env: { DROVER_METRICS_TOKEN: metricsToken, DROVER_LOG_FORMAT: "json" },
}));
const metrics = () => scrape(rig.server.url, metricsToken);
const lines = (): Json[] =>
  rig.server.output
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

test("model, tool and store time are counted apart, with tokens and cost", async () => {
  rig.model.add(steps(bash("true"), bash("false")), "priced");
  const session = await rig.session(steps(), { agent: { model: "priced" } });
  await session.turn();
  const replies = await session.facts("model.replied");
  const sum = (of: (reply: Json) => number) => replies.reduce((total, reply) => total + of(reply), 0);
  const priced = 'provider="anthropic",model="priced"';

  const found = await metrics();
  expect(found).toMatchObject({
    [`drover_model_request_seconds_count{${priced},outcome="ok"}`]: 3,
    [`drover_model_tokens_total{${priced},type="output"}`]: sum(({ tokens }) => tokens.output_tokens),
    [`drover_model_cost_dollars_total{${priced}}`]: sum(({ cost }) => cost),
    'drover_tool_call_seconds_count{runner="sandbox",outcome="ok"}': 1,
    'drover_tool_call_seconds_bucket{runner="sandbox",outcome="error",le="+Inf"}': 1,
    'drover_turns_total{stop_reason="end_turn"}': 1,
    'drover_http_requests_total{method="POST",route="/v1/sessions/:session/events",status="200"}': 1,
    'drover_queue_wait_seconds_count{priority="normal"}': 1,
    'drover_hands{state="connected"}': 1,
    drover_queue_oldest_wait_seconds: 0,
    drover_ready: 1,
  });
  // A quiet sandbox is soon paused.
  expect(found['drover_sandboxes{state="running"}'] + found['drover_sandboxes{state="paused"}']).toBe(1);
  for (const name of [
    `drover_model_cost_dollars_total{${priced}}`,
    "drover_store_commit_seconds_sum",
    "process_resident_memory_bytes",
  ])
    expect(found[name], name).toBeGreaterThan(0);
  await until(async () => (await metrics()).drover_event_loop_delay_seconds_count);
});

test("streams are counted while they are open, and refusals by their cause", async () => {
  const open = 'drover_http_open_streams{route="/v1/sessions/:session/events/stream"}';
  const session = await rig.session(steps());
  const stream = await rig.client.beta.sessions.events.stream(session.id);
  await until(async () => (await metrics())[open] === 1);
  stream.controller.abort();
  await until(async () => !(await metrics())[open]);

  for (const path of ["/v1/no/such/route", "/v1/nor/this", "/v1/agents/agent_none"]) await rig.http("GET", path);
  const found = await metrics();
  expect(found).toMatchObject({
    'drover_refusals_total{status="404",cause="not_found_error"}': 3,
    'drover_http_requests_total{method="GET",route="other",status="404"}': 2,
  });
  expect(Object.keys(found).join()).not.toMatch(/sesn_|agent_none|no\/such|request_seconds[^}]*stream/);
});

test("only the operator and the metrics token may read them, and that token can do nothing else", async () => {
  const { body: admin } = await rig.http("POST", "/drover/v1/keys", { name: "tenant's", preset: "admin" });
  const statusOf = async (path: string, key: string) =>
    (await fetch(rig.server.url + path, { headers: { authorization: `Bearer ${key}` } })).status;
  const keys = [apiKey, metricsToken, admin.secret, "wrong", ""];
  expect(await Promise.all(keys.map((key) => statusOf("/metrics", key)))).toEqual([200, 200, 403, 401, 401]);
  expect(await statusOf("/v1/agents", metricsToken)).toBe(401);
  expect(await readiness(rig.server.url)).toEqual([200, "ready"]);
});

test("JSON output is one object a line, which names the node and the request, and holds no secret", async () => {
  const session = await rig.session(steps());
  const trace = "4bf92f3577b34da6a3ce929d0e0e4736";
  const headers = { traceparent: `00-${trace}-00f067aa0ba902b7-01` };
  const path = `/v1/sessions/${session.id}/events`;
  const sent = await rig.http("POST", path, { events: [userMessage("canary in a body")] }, headers);
  await rig.http("GET", `/v1/canary-in-a-path?key=canary-in-a-query&other=${providerKey}`);
  await until(() => lines().findLast(({ http }) => http)?.http.status === 404);

  expect(lines().find(({ request_id }) => request_id === sent.headers.get("request-id"))).toMatchObject({
    level: "info",
    tenant: "default",
    key_id: "key_admin",
    session_id: session.id,
    trace_id: trace,
    http: { method: "POST", route: "/v1/sessions/:session/events", status: 200, duration_ms: expect.any(Number) },
  });
  const { node } = lines().find(({ msg }) => msg.startsWith(`listening on ${rig.server.url}`));
  for (const line of lines()) expect(line).toMatchObject({ node, time: expect.stringMatching(/^\d{4}-.*Z$/) });
  expect(node).toMatch(/^node_/);
  expect(rig.server.output).not.toMatch(/canary|console/);
  expect(rig.server.output).not.toContain(apiKey);
});

test("a start that fails says why in JSON too", async () => {
  const args = ["serve", "--log-format", "json", "--port", "0", "--data", rig.server.data];
  const { ended } = launch(process.execPath, [droverBin, ...args], {
    env: cleanEnv(rig.server.home, {}),
    cwd: rig.server.home,
  });
  const { code, output } = await ended;
  expect([code, JSON.parse(output)]).toMatchObject([
    1,
    { level: "error", msg: expect.stringContaining(rig.server.data) },
  ]);
});
