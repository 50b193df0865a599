import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { csrfHeader } from "../../src/protocol/headers.ts";
import { filesHolding } from "../audit/support.ts";
import { deploying } from "../deployments/support.ts";
import { formOf, Holder, skillForm, starting } from "../identity/support.ts";
import { connected } from "../mcp-server/support.ts";
import { file, tarOf } from "../support/archives.ts";
import { cleanEnv, droverBin, launch, until } from "../support/processes.ts";
import { sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { expectExactAccounts } from "./accounts.ts";
import { a2aHeaders, a2aMessage, pricedAt, refusalOf, tenantWith, turn, usedBy } from "./support.ts";

const rig = sharedRig((url) => ({ config: { models: pricedAt(url), quotas: { tenant: { sessions: 50 } } } }));

const ended = { stop_reason: { type: "end_turn" } };
const sending = (admin: Holder, id: string, event: object) =>
  admin.fetch("POST", `/v1/sessions/${id}/events`, { events: [event] });

test.concurrent("all that is stored is counted, and deleting it gives all of the room back", async () => {
  await expectExactAccounts((await tenantWith(rig)).admin);
});

test("no way in makes a session past the quota, and archiving one makes room", async () => {
  const { admin, set } = await tenantWith(rig, { quotas: { sessions: 1 } });
  const agent = await admin.agent(steps(), { drover: { publish: true } });
  const keyed = { "idempotency-key": "first" };
  const { id } = await admin.ok("POST", "/v1/sessions", starting({ agent }), keyed);
  const { id: event_id } = await turn(admin, id);
  const bundle = new Uint8Array(await (await admin.fetch("GET", `/drover/v1/sessions/${id}/export`)).arrayBuffer());
  const store = await admin.post("/v1/memory_stores", { name: "notes" });
  const inputs = [
    { type: "memory_store", memory_store_id: store.id },
    { type: "sessions", session_ids: [id] },
  ];
  await admin.post(`/drover/v1/agents/${agent}/deploy`, { environment_id: "env_starter" });
  const deployment = await admin.post("/v1/deployments", deploying(agent));

  // With an idempotency key nothing is refused early, so the transaction's own check is what refuses.
  for (const isKeyed of [false, true]) {
    for (const [path, body] of [
      ["/v1/sessions", starting()],
      [`/drover/v1/sessions/${id}/fork`, { event_id }],
      ["/drover/v1/session_imports", bundle],
      ["/v1/dreams", { model: "priced", inputs }],
      [`/drover/v1/agents/${agent}/invoke`, { message: "go" }],
      [`/a2a/${agent}`, a2aMessage("SendMessage")],
      [`/a2a/${agent}/message:send`, a2aMessage("").params],
    ] as const) {
      const headers = { ...a2aHeaders, ...(isKeyed && { "idempotency-key": path }) };
      expect(await refusalOf(admin.fetch("POST", path, body, headers)), path).toBe("session_quota");
    }
  }
  const { client } = await connected(admin);
  expect(await client.callTool({ name: "create_sandbox" })).toMatchObject({
    isError: true,
    _meta: { "drover/refusal": { error_code: "session_quota", retry_after_seconds: 60 } },
  });
  expect(await admin.post(`/v1/deployments/${deployment.id}/run`)).toMatchObject({
    session_id: null,
    error: { type: "session_rate_limited_error" },
  });
  expect(await admin.ok("POST", "/v1/sessions", starting({ agent }), keyed)).toMatchObject({ id });
  expect([await admin.ids("/v1/sessions"), await admin.ids("/v1/memory_stores")]).toEqual([[id], [store.id]]);
  expect(await usedBy(admin)).toMatchObject({ sessions: 1, sandboxes: 1 });
  expect(await turn(admin, id)).toMatchObject(ended);

  await admin.post(`/v1/sessions/${id}/archive`);
  await admin.session();
  expect((await set({ quotas: { sessions: null } })).quotas.sessions).toEqual({ limit: 50, is_default: true, used: 1 });
});

test.concurrent("a sandbox past the quota is refused, and one that is shared counts once", async () => {
  const { admin } = await tenantWith(rig, { quotas: { sandboxes: 2 } });
  const [first, second] = [await admin.session(), await admin.session()];
  const attach = (body: object) => admin.fetch("POST", `/drover/v1/sessions/${second.id}/sandboxes`, body);
  expect(await refusalOf(attach({ name: "more" }))).toBe("sandbox_quota");
  expect(await refusalOf(admin.fetch("POST", "/v1/sessions", starting()))).toBe("sandbox_quota");
  expect((await attach({ name: "shared", sandbox_id: first.drover.sandboxes[0].id })).status).toBe(200);
  expect(await usedBy(admin)).toMatchObject({ sessions: 2, sandboxes: 2 });
});

test.concurrent("what does not fit the storage is refused whole, and an upload before its body is sent", async () => {
  const { id, admin } = await tenantWith(rig, { quotas: { storage_bytes: 3000 } });
  const store = await admin.post("/v1/memory_stores", { name: "notes" });
  const large = "x".repeat(3001);
  for (const [path, body] of [
    ["/v1/files", formOf("file", "a.txt", large)],
    ["/v1/skills", skillForm(large)],
    [`/v1/memory_stores/${store.id}/memories`, { path: "/a.md", content: large }],
    ["/drover/v1/images?name=big", tarOf(file("bin/bash", randomBytes(4000), 0o755))],
  ] as const)
    expect(await refusalOf(admin.fetch("POST", path, body)), path).toBe("storage_quota");
  expect((await usedBy(admin)).storage_bytes).toBe(0);
  const blobs = join(rig.server.data, "blobs", id);
  const left = existsSync(blobs) ? readdirSync(blobs, { recursive: true, withFileTypes: true }) : [];
  expect(left.filter((entry) => entry.isFile())).toEqual([]);

  const headers = { "x-api-key": admin.secret, "content-length": 20_000_000 };
  const unsent = request(`${rig.server.url}/v1/files`, { method: "POST", headers }).on("error", () => {});
  unsent.flushHeaders();
  const [response] = await once(unsent, "response");
  unsent.destroy();
  expect([response.statusCode, response.headers["x-should-retry"]]).toEqual([429, "false"]);

  const exact = await admin.upload("x".repeat(3000));
  await admin.ok("DELETE", `/v1/files/${exact.id}`);
});

test.concurrent("a turn stops when the spend is used up, deleting refunds nothing, and a raise lets it go on", async () => {
  const { admin, set } = await tenantWith(rig, { quotas: { spend_cents: 3 } });
  const { requests } = rig.model.add(steps(...[1, 2, 3, 4].map((n) => bash(`echo ${n}`))), "priced");
  const agent = (await admin.post("/v1/agents", { name: "spender", model: "priced", tools: [toolset] })).id;
  const { id } = await admin.session({ agent });
  expect(await turn(admin, id)).toMatchObject({ drover: { cause: "spend_quota" } });
  expect(requests).toHaveLength(3);
  expect(await refusalOf(sending(admin, id, userMessage("more")))).toBe("spend_quota");
  const eager = starting({ agent, initial_events: [userMessage("go")] });
  expect(await refusalOf(admin.fetch("POST", "/v1/sessions", eager))).toBe("spend_quota");
  expect((await sending(admin, id, { type: "user.interrupt" })).status).toBe(200);

  await set({ quotas: { spend_cents: 100 } });
  expect(await turn(admin, id)).toMatchObject(ended);
  await admin.ok("DELETE", `/v1/sessions/${id}`);
  expect((await usedBy(admin)).spend_cents).toBe(5);

  const unpriced = await admin.session({ agent: await admin.agent(steps()) });
  expect(await turn(admin, unpriced.id)).toMatchObject({ drover: { cause: "spend_quota" } });
});

test.concurrent("an end user's turn stops when their checkpoints fill their storage, and nobody else's does", async () => {
  const { admin } = await tenantWith(rig);
  await admin.post("/drover/v1/quotas", { end_user_quotas: { storage_bytes: 500_000 } });
  // A checkpoint is stored while the model thinks.
  const onceStored = async () => {
    await until(async () => (await usedBy(admin, "ann")).storage_bytes > 500_000);
    return { calls: [bash("true")] };
  };
  const writes = [bash("head -c 600000 /dev/urandom > large"), onceStored];
  const { id } = await admin.session({ agent: await admin.agent(steps(...writes)), drover: { end_user: "ann" } });
  expect(await turn(admin, id)).toMatchObject({ drover: { cause: "storage_quota" } });
  expect(await refusalOf(sending(admin, id, userMessage("more")))).toBe("storage_quota");
  const adding = [`/drover/v1/sessions/${id}/workspace`, tarOf(file("a", "x"))] as const;
  for (const headers of [{}, { "idempotency-key": "a" }])
    expect(await refusalOf(admin.fetch("PUT", ...adding, headers))).toBe("storage_quota");
  const other = await admin.session({ agent: await admin.agent(steps()), drover: { end_user: "bob" } });
  expect(await turn(admin, other.id)).toMatchObject(ended);

  await admin.post("/drover/v1/quotas/end_users/ann", { quotas: { storage_bytes: "unlimited" } });
  expect(await turn(admin, id)).toMatchObject(ended);
});

test("an end user has the default or an exception, never more than the tenant, and erasure leaves no name", async () => {
  const { id, admin } = await tenantWith(rig, { quotas: { sessions: 5 } });
  const name = "carol-canary";
  const own = `/drover/v1/quotas/end_users/${name}`;
  const creating = () => admin.fetch("POST", "/v1/sessions", starting({ drover: { end_user: name } }));
  expect(await admin.tries("POST", own, { quotas: { sessions: 6 } })).toMatch(/^403 quotas.sessions: .* is 5/);
  expect(await admin.tries("POST", "/drover/v1/quotas", { end_user_quotas: { sessions: 6 } })).toMatch(/^403 /);
  expect(await admin.tries("POST", `/drover/v1/tenants/${id}/quotas`, { quotas: { sessions: 6 } })).toMatch(/^403 /);
  expect(await admin.tries("POST", own, { quotas: { sessions: -1 } })).toMatch(/^400 quotas.sessions: must be/);
  expect(await admin.tries("POST", own, { quotas: { cats: 1 } })).toMatch(/^400 quotas.cats: /);

  await admin.post("/drover/v1/quotas", { end_user_quotas: { sessions: 0 } });
  expect(await refusalOf(creating())).toBe("session_quota");
  await admin.post(own, { quotas: { sessions: 1 } });
  expect((await creating()).status).toBe(200);
  expect(await refusalOf(creating())).toBe("session_quota");

  const erasure = await admin.post("/drover/v1/erasures", { end_user: name });
  await until(async () => (await admin.get(`/drover/v1/erasures/${erasure.id}`)).status === "completed");
  expect((await admin.get("/drover/v1/quotas/end_users")).data).toEqual([]);
  expect(filesHolding(rig.server.data, name)).toEqual([]);
  expect(await usedBy(admin)).toMatchObject({ sessions: 0, sandboxes: 0, storage_bytes: 0 });
});

test.concurrent("a key's rate is shared with what it issues, on every door, and it can still stop things", async () => {
  const { admin, set } = await tenantWith(rig);
  const { id } = await admin.session();
  const parent = await admin.issue({ preset: "admin", requests_per_minute: 6 });
  const more = { name: "more", preset: "viewer", requests_per_minute: 7 };
  expect(await parent.tries("POST", "/drover/v1/keys", more)).toMatch(/^403 requests_per_minute: .* own, 6/);
  const child = await parent.issue({ preset: "admin" });
  const statuses = await Promise.all(Array.from({ length: 30 }, () => child.tries("GET", "/v1/agents")));
  expect(statuses.filter((status) => status === "200")).toHaveLength(4);
  for (const path of ["/v1/sessions", "/a2a/agent_starter", "/a2a/agent_starter/message:send", "/mcp"])
    expect(await refusalOf(parent.fetch("POST", path, {}))).toBe("rate_limit");

  expect(await refusalOf(sending(parent, id, userMessage("go")))).toBe("rate_limit");
  expect((await sending(parent, id, { type: "user.interrupt" })).status).toBe(200);
  await parent.post(`/drover/v1/keys/${child.id}/revoke`);
  await admin.get("/v1/agents");

  await set({ rate_limits: { requests_per_minute: 1 } });
  await admin.get("/v1/agents");
  expect(await refusalOf(admin.fetch("GET", "/v1/agents"))).toBe("rate_limit");
  await set({ rate_limits: { requests_per_minute: "unlimited" } });
  await admin.get("/v1/agents");
});

test.concurrent("a browser that is signed in counts as its key", async () => {
  const key = await (await tenantWith(rig)).admin.issue({ preset: "viewer", requests_per_minute: 2 });
  const [, code] = (await key.post("/drover/v1/sign_in_links")).url.match(/#.*?([\w-]{20,})/);
  const headers = { origin: rig.server.url };
  const signedIn = await new Holder(rig, { secret: code }).fetch("POST", "/drover/v1/sign_in", {}, headers);
  const { csrf_token } = await signedIn.json();
  const [cookie] = signedIn.headers.getSetCookie()[0].split(";");
  expect(
    await refusalOf(
      fetch(`${rig.server.url}/v1/agents`, { headers: { ...headers, cookie, [csrfHeader]: csrf_token } }),
    ),
  ).toBe("rate_limit");
});

test.concurrent("a stream past the bound is refused before its work is taken, and closing one makes room", async () => {
  const { admin } = await tenantWith(rig, { rate_limits: { open_streams: 1 } });
  const agent = await admin.agent(steps(), { drover: { publish: true } });
  const { id } = await admin.session();
  const path = `/v1/sessions/${id}/events/stream`;
  const open = await admin.fetch("GET", path);
  expect(await refusalOf((await admin.issue({ preset: "viewer" })).fetch("GET", path))).toBe("stream_limit");
  const streaming = admin.fetch("POST", `/a2a/${agent}`, a2aMessage("SendStreamingMessage"), a2aHeaders);
  expect(await refusalOf(streaming)).toBe("stream_limit");
  expect(await admin.ids("/v1/sessions")).toEqual([id]);
  await open.body?.cancel();
  await until(async () => (await admin.tries("GET", path)) === "200");
});

test.concurrent("the command line sets quotas and rates, and shows them beside their use", async () => {
  const env = cleanEnv(rig.server.home, { DROVER_URL: rig.server.url, DROVER_API_KEY: apiKey });
  const drover = async (line: string) =>
    (await launch(process.execPath, [droverBin, ...line.split(" ")], { env }).ended).output;
  await drover("tenants create acme");
  const shown = await drover(
    "tenants quotas acme --sessions unlimited --storage 2GB --spend 12.50 --requests-per-minute 60",
  );
  expect(shown).toMatch(
    /sessions +0 +unlimited\n.*storage_bytes +0 +2000000000\nspend_cents +0 +1250\nrequests_per_minute.* 60\n/s,
  );
  const key = JSON.parse(await drover("keys create ci --preset viewer --tenant acme --requests-per-minute 90 --json"));
  expect(key.rate_limits).toEqual([{ key_id: key.id, requests_per_minute: 90 }]);
});
