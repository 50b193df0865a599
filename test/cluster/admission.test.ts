import { pathToFileURL } from "node:url";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Nodes } from "../../scripts/cluster/nodes.ts";
import { newDatabase } from "../../scripts/cluster/postgres.ts";
import { expectExactAccounts } from "../admission/accounts.ts";
import { pricedAt, refusalOf, tenantWith, usedBy } from "../admission/support.ts";
import { formOf, Holder, starting } from "../identity/support.ts";
import { sharedParts } from "../support/cluster.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { ScriptedModel, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const started = new AsyncDisposableStack();
const model = new ScriptedModel();
let rigs;
let databaseUrl: string;

beforeAll(async () => {
  const folder = scratchFolder();
  const { url } = started.adopt(await model.start(), () => model.stop());
  databaseUrl = await newDatabase(sharedParts().postgres);
  const env = {
    DROVER_DATABASE_URL: databaseUrl,
    DROVER_BLOB_URL: pathToFileURL(scratchFolder()).href,
    DROVER_API_KEY: apiKey,
    ANTHROPIC_API_KEY: "sk-scripted-key",
    ANTHROPIC_BASE_URL: url,
  };
  const nodes = started.use(new Nodes({ folder, env, config: { models: pricedAt(url) } }));
  rigs = (await Promise.all([nodes.addServer(), nodes.addServer()])).map((server) => ({ server, model }));
}, 600_000);
afterAll(() => started.disposeAsync());

/** The statuses of a request that is made many times at once, on both servers. */
async function racing(holder: Holder, ...request: Parameters<Holder["tries"]>): Promise<string[]> {
  const tries = Array.from({ length: 24 }, (_, n) => new Holder(rigs[n % 2], holder).tries(...request));
  return (await Promise.all(tries)).map((outcome) => outcome.slice(0, 3)).sort();
}
const admitting = (count: number) => Array.from({ length: 24 }, (_, n) => (n < count ? "200" : "429"));

test("PostgreSQL counts all that is stored, and deleting it gives all of the room back", async () => {
  await expectExactAccounts((await tenantWith(rigs[0])).admin);
});

test("of requests that race on two servers, only as many succeed as there is room for", async () => {
  const { admin } = await tenantWith(rigs[0], { quotas: { sessions: 3, storage_bytes: 550_000 } });
  const tooLarge = formOf("file", "a", "x".repeat(600_000));
  await until(async () => {
    const reply = await new Holder(rigs[1], admin).fetch("POST", "/v1/files", tooLarge);
    if (reply.ok) await admin.ok("DELETE", `/v1/files/${(await reply.json()).id}`);
    return !reply.ok;
  });
  expect(await racing(admin, "POST", "/v1/sessions", starting())).toEqual(admitting(3));
  expect(await racing(admin, "POST", "/v1/files", formOf("file", "a", "x".repeat(100_000)))).toEqual(admitting(5));
});

test("a key's rate holds across servers", async () => {
  const key = await (await tenantWith(rigs[0])).admin.issue({ preset: "viewer", requests_per_minute: 7 });
  expect(await racing(key, "GET", "/v1/agents")).toEqual(admitting(7));

  // Both have seen the minute full, so a flood no longer reaches the database.
  const client = new pg.Client(databaseUrl);
  await client.connect();
  onTestFinished(() => client.end());
  const counted = async () => (await client.query("select points from rate_windows")).rows;
  const before = await counted();
  expect(await racing(key, "GET", "/v1/agents")).toEqual(admitting(0));
  expect([before.length, await counted()]).toEqual([1, before]);
});

test("what is spent through one server is refused on the other", async () => {
  const { admin } = await tenantWith(rigs[0], { quotas: { spend_cents: 2 } });
  model.add(steps(), "priced");
  const { id: agent } = await admin.post("/v1/agents", { name: "spender", model: "priced" });
  const eager = starting({ agent, initial_events: [userMessage("go")], drover: { end_user: "ann" } });
  for (const cents of [1, 2]) {
    await admin.post("/v1/sessions", eager);
    await until(async () => (await usedBy(admin, "ann")).spend_cents === cents);
  }
  expect(await refusalOf(new Holder(rigs[1], admin).fetch("POST", "/v1/sessions", eager))).toBe("spend_quota");
});
