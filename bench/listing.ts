// The views across sessions, with many sessions against few. Each is timed from its parsed query to its reply as text.

import assert from "node:assert";
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { newAgent } from "../src/api/managed/agents.ts";
import { soloAgentOf } from "../src/api/managed/multiagent.ts";
import { check } from "../src/api/request.ts";
import type { Call } from "../src/api/route.ts";
import { watchingRoutes } from "../src/api/watching/routes.ts";
import { folderBlobs } from "../src/blobs/folder.ts";
import { Draft } from "../src/brain/draft.ts";
import type { Models } from "../src/models/models.ts";
import type { SessionAgent } from "../src/protocol/agent.ts";
import { newEntryId, replyEventIds, type SessionRef } from "../src/protocol/ids.ts";
import { noTokens } from "../src/protocol/session.ts";
import type { Settings } from "../src/protocol/settings.ts";
import type { Stop } from "../src/protocol/stop.ts";
import { usageOf } from "../src/session/budget.ts";
import { histogramOf } from "../src/session/tally.ts";
import { addToRollups } from "../src/store/audit/rollups.ts";
import { Claim } from "../src/store/claim.ts";
import { createSession } from "../src/store/sessions/sessions.ts";
import { openSqlite } from "../src/store/sqlite/database.ts";
import { Store } from "../src/store/store.ts";
import { heading, median, row, timed } from "./report.ts";

const tenant = "default";
const [few, many] = [1000, 100_000];
const monthMs = 30 * 86_400_000;
const runs = 15;

const anyModel = { objection: () => undefined } as unknown as Models;
const agents = Array.from({ length: 20 }, (_, n) =>
  soloAgentOf(newAgent({ name: `Agent ${n}`, model: "default", system: "Be brief. ".repeat(100) }, anyModel, 0)),
);
const agentOf = (n: number): SessionAgent => agents[n % agents.length] ?? assert.fail();

function settingsOf(n: number): Settings {
  return {
    agent: agentOf(n),
    owner: { key_id: "key_bench", end_user: `user-${n % 500}` },
    environment_id: "env_bench",
    title: `Look into the failing build of branch feature-${n}, für Zoë`,
    metadata: { ticket: `OPS-${n}`, team: `team-${n % 7}` },
    budget: null,
    limits: {},
    sandboxes: [],
    stores: [],
    files: [],
    skills: [],
    repositories: [],
    vault_ids: [],
  };
}

/** Brings a session to where a call waits for approval. */
async function ask(store: Store, session: SessionRef): Promise<void> {
  const { claim, state } = await Claim.take(store, session);
  const draft = new Draft(state, [], Date.now);
  const [request_id, replyId] = [newEntryId(), newEntryId()];
  const id = replyEventIds(replyId).call(0);
  const route = { endpoint: "bench", model: "bench", why: [], spare: false };
  const prompt = { room: 1000, vision: false, estimate: 1, digest: "", paged_through: 0 };
  const call = { id, name: "bash", input: { command: "git push" }, rule: "always_ask" };
  const parts = [{ type: "tool_call", ...call, runner: "sandbox", permission: "ask" } as const];
  const stop = { reason: "requires_action", call_ids: [id] } satisfies Stop;
  draft.record(state.primary, { type: "thread.started" });
  draft.record(state.primary, { type: "model.requested", ...route, ...prompt }, request_id);
  draft.record(
    state.primary,
    { type: "model.replied", request_id, parts, ending: "complete", tokens: noTokens, cost: 0 },
    replyId,
  );
  draft.record(state.primary, { type: "thread.stopped", stop, usage: usageOf(state.spent), budget: null });
  await claim.append(draft.flush());
}

/** Sessions that began evenly over a month and made one request each. One in 50 waits for a person. */
async function fill(store: Store, count: number): Promise<void> {
  const timeOf = (n: number) => Math.round(Date.now() - monthMs * (1 - n / count));
  for (let first = 0; first < count; first += few) {
    const numbers = Array.from({ length: few }, (_, n) => first + n);
    const sessions = await store.transaction(async (tx) => {
      for (const [agent, own] of Map.groupBy(numbers, agentOf)) {
        const counted = own.map((n) => ({
          at: timeOf(n),
          model: `model-${n % 3}`,
          tally: {
            sessions: 1,
            model_requests: 1,
            input_tokens: 900,
            model_times: histogramOf(200 + ((n * 37) % 9000)),
          },
        }));
        await addToRollups(tx, { tenant, agent_id: agent.id }, counted);
      }
      return Array.fromAsync(numbers, (n) =>
        createSession(tx, { tenant, actor: "key_bench", now: timeOf(n) }, settingsOf(n)),
      );
    });
    await Promise.all(sessions.filter((_, n) => n % 50 === 0).map((session) => ask(store, session)));
  }
}

const views: [label: string, path: string, query: object][] = [
  ["The newest sessions", "sessions", {}],
  ["Those that wait for a person", "sessions", { activities: "waiting" }],
  ["Those that run, which is none", "sessions", { activities: "running" }],
  ["One agent's", "sessions", { agent_id: agentOf(3).id }],
  ["An end user who has none", "sessions", { end_user: "nobody" }],
  ["Metadata that one in 7 has", "sessions", { metadata_key: "team", metadata_value: "team-3" }],
  ["Metadata that only the oldest has", "sessions", { metadata_key: "ticket", metadata_value: "OPS-0" }],
  ["A search that all match", "sessions", { search: "failing ZOË" }],
  ["A search that none matches", "sessions", { search: "nothing-like-it" }],
  ["Approvals, with their count", "approvals", {}],
  ["The overview of a day", "overview", { range: "day" }],
  ["The overview of a month", "overview", { range: "month" }],
];

/** How long a view takes, and the longest that anything else has to wait meanwhile. */
async function measure(store: Store, path: string, given: object): Promise<{ ms: number; stallMs: number }> {
  const route = watchingRoutes.find((each) => each.path === `/drover/v1/${path}`);
  assert(route && "handle" in route);
  const call = { store, tenant, query: check(route.query, given, "query"), now: Date.now() };
  const turns = [performance.now()];
  const look = () => {
    turns.push(performance.now());
    next = setImmediate(look);
  };
  let next = setImmediate(look);
  const ms = await timed(async () => JSON.stringify(await route.handle(call as Call<string, unknown, unknown>)));
  clearImmediate(next);
  turns.push(performance.now());
  return { ms, stallMs: Math.max(...turns.map((at, index) => at - (turns[index - 1] ?? at))) };
}

export async function benchListing(): Promise<void> {
  await using opened = new AsyncDisposableStack();
  async function storeOf(count: number): Promise<Store> {
    const { path } = opened.use(mkdtempDisposableSync(join(tmpdir(), "drover-bench-")));
    const store = await Store.open(openSqlite(join(path, "bench.sqlite")), folderBlobs(path));
    opened.defer(() => store.close());
    await fill(store, count);
    return store;
  }
  const [small, large] = [await storeOf(few), await storeOf(many)];

  heading("Across sessions, ms", "1,000", "100,000", "ratio", "longest stall");
  for (const [label, path, query] of views) {
    // The stores take turns, so that a change in the machine's load weighs on both.
    const pairs = await Array.fromAsync({ length: runs }, async () => ({
      few: await measure(small, path, query),
      many: await measure(large, path, query),
    }));
    const fewMs = median(pairs.map((pair) => pair.few.ms));
    const manyMs = median(pairs.map((pair) => pair.many.ms));
    row(label, fewMs, manyMs, manyMs / fewMs, median(pairs.map((pair) => pair.many.stallMs)));
  }
}
