import { pathToFileURL } from "node:url";
import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { Nodes } from "../../scripts/cluster/nodes.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { ScriptedModel } from "../support/scripted/server.ts";
import type { Reply } from "../support/scripted/shapes.ts";
import { outlineOf, startCollector } from "../telemetry/collector.ts";
import { metricsToken, readiness, scrape } from "../telemetry/metrics.ts";

test("a cluster's nodes show their queue, hands and pools, share a turn's trace, and say when they are not ready", async () => {
  await using stack = new AsyncDisposableStack();
  const postgres = stack.use(await startPostgres());
  const collector = stack.use(await startCollector());
  const model = stack.adopt(await new ScriptedModel().start(), (started) => started.stop());
  const env = {
    ...collector.env,
    DROVER_DATABASE_URL: postgres.url,
    DROVER_BLOB_URL: pathToFileURL(scratchFolder()).href,
    DROVER_METRICS_TOKEN: metricsToken,
    DROVER_LOG_FORMAT: "json",
    ANTHROPIC_BASE_URL: model.url,
  };
  const nodes = stack.use(new Nodes({ folder: scratchFolder(), env, config: { node: { linger_seconds: 3 } } }));
  const api = await nodes.addServer(["--role", "api"]);
  const metrics = (node = api) => scrape(node.url, metricsToken);

  // No node runs turns yet, so this one waits.
  const { beta } = new Anthropic({ baseURL: api.url, apiKey: nodes.env.DROVER_API_KEY, maxRetries: 0 });
  const { id, requests } = model.add((_, earlier) =>
    earlier.length > 0 ? { text: "Done." } : new Promise<Reply>(() => {}),
  );
  const agent = await beta.agents.create({ name: "test", model: `anthropic/${id}` });
  const session = await beta.sessions.create({ agent: agent.id, environment_id: "env_starter" });
  const [trace, parent] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
  const headers = { traceparent: `00-${trace}-${parent}-01` };
  await beta.sessions.events.send(session.id, { events: [userMessage("go")] }, { headers });
  const waiting = await metrics();
  expect(waiting).toMatchObject({ 'drover_queue_waiting_turns{priority="normal"}': 1, drover_turn_slots: 0 });
  expect(waiting['drover_database_connections_max{pool="writes"}']).toBeGreaterThan(0);

  const first = await nodes.addServer(["--role", "brain"]);
  await until(() => requests.length);
  expect(await metrics(first)).toMatchObject({
    'drover_queue_waiting_turns{priority="normal"}': 0,
    'drover_queue_wait_seconds_count{priority="normal"}': 1,
    drover_running_turns: 1,
  });
  expect([await readiness(first.url), (await fetch(`${first.url}/metrics`)).status]).toEqual([[200, "ready"], 401]);

  const [second, hand] = await Promise.all([
    nodes.addServer(["--role", "brain"]),
    nodes.addHand(["--capacity", "7", "--log-format", "json"]),
  ]);
  first.signal("SIGTERM");
  await until(async () => (await readiness(first.url))[1] === "draining");
  const spans = await collector.after(session);
  expect(outlineOf(spans, parent).sort()).toEqual(["  chat", "  chat", "  wait outage", "invoke_agent test"]);
  expect(spans.map((span) => span.trace)).toEqual(Array(4).fill(trace));
  await until(async () => (await metrics()).drover_hand_capacity === 7);

  await postgres.stop();
  await until(async () => (await readiness(second.url))[1] === "database_unreachable");
  await until(async () => (await metrics())['drover_figures_up{source="queue"}'] === 0);
  const partial = await metrics(second);
  expect(partial).toMatchObject({ drover_ready: 0, 'drover_turns_total{stop_reason="end_turn"}': 1 });
  expect([partial.drover_queue_oldest_wait_seconds, (await fetch(`${second.url}/healthz`)).status]).toEqual([
    undefined,
    200,
  ]);
  await postgres.start();
  await until(async () => (await readiness(second.url))[0] === 200);

  for (const { output } of [api, first, second, hand])
    for (const line of output.trim().split("\n")) expect(JSON.parse(line)).toHaveProperty("level");
});
