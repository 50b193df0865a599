import { expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Holder, newTenant } from "../identity/support.ts";
import { grade, inTurn, modelOf, outcome } from "../modes/support.ts";
import { until } from "../support/processes.ts";
import { customTool, sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { start, wait } from "../threads/support.ts";
import { startIssuer } from "../vault/issuer.ts";
import { bearer } from "../vault/support.ts";
import { endpoints, never, startReceiver } from "./receiver.ts";

const rig = sharedRig({ config: { egress: { allow_private: tenantsWithLoopback() } } });

function tenantsWithLoopback() {
  return Array.from({ length: 20 }, (_, index) => ({ host: "127.0.0.1", tenant: `t${index}` }));
}

let serial = 0;

/** A tenant of its own, with one endpoint. */
async function listening(terms = {}, tenant = `t${serial++}`) {
  const owner = await newTenant(rig, tenant);
  const receiver = await startReceiver();
  const { id, secret } = await owner.post(endpoints, { url: receiver.url, ...terms });
  const path = `${endpoints}/${id}`;
  const unwrap = ({ body, headers }, key = secret) => rig.client.beta.webhooks.unwrap(body, { headers, key });
  const deliveries = async (query = "") => (await owner.get(`${path}/deliveries?limit=100${query}`)).data;
  /** The data of all that was sent since the last look, as the SDK verifies it, by type. */
  async function sent() {
    await until(async () => (await owner.get(path)).deliveries.pending === 0);
    const data = receiver.received.splice(0).map((each) => unwrap(each).data);
    return data.sort((a, b) => a.type.localeCompare(b.type));
  }
  const types = async () => (await sent()).map(({ type }) => type);
  async function ping() {
    const delivery = await owner.post(`${path}/ping`);
    return ended(delivery.id);
  }
  const ended = (delivery) =>
    until(async () => {
      const found = await owner.get(`${path}/deliveries/${delivery}`);
      return found.status !== "pending" && found;
    });
  const parts = { tenant, owner, receiver, id, secret, path, unwrap, deliveries, sent, types, ping, ended };
  return { ...parts, [Symbol.dispose]: receiver[Symbol.dispose] };
}

async function turn(owner: Holder, session: string, event: object = userMessage("go")) {
  await owner.post(`/v1/sessions/${session}/events`, { events: [event] });
  await until(async () => (await owner.get(`/v1/sessions/${session}`)).status === "idle");
}

test("a session's life is announced in the SDK's shapes, and to its own tenant alone", async () => {
  using hook = await listening();
  using other = await listening();
  const { owner } = hook;
  const agent = await owner.agent(steps({ name: "look", input: {} }), { tools: [customTool("look")] });
  const { id } = await owner.session({ agent });
  expect(await hook.types()).toEqual(["agent.created"]);

  await turn(owner, id);
  const about = { id, session_id: id, organization_id: "drover", workspace_id: hook.tenant };
  expect(await hook.sent()).toEqual([
    { type: "session.requires_action", ...about },
    { type: "session.status_idled", ...about },
    { type: "session.status_run_started", ...about },
  ]);
  await turn(owner, id, { type: "user.interrupt" });
  await hook.sent();

  await owner.sdk.sessions.update(id, { title: "renamed" });
  await owner.sdk.sessions.archive(id);
  await until(() => hook.receiver.received.length >= 2);
  await owner.sdk.sessions.delete(id);
  expect(await hook.types()).toEqual(["session.deleted", "session.status_terminated", "session.updated"]);
  expect(await other.deliveries()).toEqual([]);
});

test("a session that waits to retry, or reaches its budget, says so", async () => {
  using hook = await listening({ event_types: ["session.status_rescheduled", "session.budget_reached"] });
  const { owner } = hook;
  let requests = 0;
  const agent = await owner.agent(() =>
    requests++ === 0 ? { error: { status: 529, message: "busy" } } : { calls: [{ name: "no", input: {} }] },
  );
  const { id } = await owner.session({ agent, drover: { limits: { steps: 2 } } });
  await turn(owner, id);
  expect(await hook.types()).toEqual(["session.budget_reached", "session.status_rescheduled"]);
});

test("a worker's thread is announced by its id, and the primary thread is not", async () => {
  using hook = await listening();
  const { owner } = hook;
  const multiagent = { type: "coordinator", agents: [await owner.agent(steps(), { name: "worker" })] };
  const { id } = await owner.session({
    agent: await owner.agent(steps({ calls: [start("worker"), wait] }), { multiagent }),
  });
  await hook.sent();
  await turn(owner, id);
  const [, { id: session_thread_id }] = await Array.fromAsync(owner.sdk.sessions.threads.list(id));
  expect(await hook.sent()).toMatchObject([
    { type: "session.status_idled" },
    { type: "session.status_run_started" },
    { type: "session.thread_created", session_id: id, session_thread_id },
    { type: "session.thread_idled", session_id: id, session_thread_id },
  ]);
  await owner.sdk.sessions.threads.archive(session_thread_id, { session_id: id });
  await until(() => hook.receiver.received.length > 0);
  expect(await hook.sent()).toMatchObject([{ type: "session.thread_terminated", session_thread_id }]);
});

test("each evaluation of an outcome is announced, and its grader's thread is not", async () => {
  using hook = await listening();
  const { owner } = hook;
  const { model } = modelOf(rig, inTurn(grade("needs_revision"), grade("satisfied")));
  const { id } = await owner.session({ agent: await owner.agent(steps(), { drover: { grader_model: model } }) });
  await hook.sent();
  await turn(owner, id, outcome());
  expect(await hook.sent()).toMatchObject([
    { type: "session.outcome_evaluation_ended", id },
    { type: "session.outcome_evaluation_ended", id },
    { type: "session.status_idled" },
    { type: "session.status_run_started" },
  ]);
});

test("each change of a resource is announced once, and what changes nothing is not", async () => {
  using hook = await listening();
  const { agents, environments, memoryStores, vaults } = hook.owner.sdk;
  const twice = async (change) => [await change(), await change()];

  const agent = await hook.owner.agent(steps());
  await twice(() => agents.update(agent, { name: "renamed" }));
  await expect(agents.update(agent, { name: "stale", version: 1 })).rejects.toThrow(/409/);
  await twice(() => agents.archive(agent));
  expect(await hook.types()).toEqual(["agent.archived", "agent.created", "agent.updated"]);

  const environment = await environments.create({ name: "e" });
  await twice(() => environments.update(environment.id, { name: "renamed" }));
  await twice(() => environments.archive(environment.id));
  await environments.delete(environment.id);
  expect(await hook.sent()).toMatchObject(
    ["archived", "created", "deleted", "updated"].map((verb) => ({
      type: `environment.${verb}`,
      environment_id: environment.id,
    })),
  );

  const store = await memoryStores.create({ name: "notes" });
  await memoryStores.update(store.id, { name: "renamed" });
  await twice(() => memoryStores.archive(store.id));
  await memoryStores.delete(store.id);
  const verbs = ["archived", "created", "deleted"];
  expect(await hook.sent()).toMatchObject(
    verbs.map((verb) => ({ type: `memory_store.${verb}`, memory_store_id: store.id })),
  );

  const { id: vault_id } = await vaults.create({ display_name: "v" });
  const { id } = await vaults.credentials.create(vault_id, { auth: bearer("https://mcp.test/") });
  await twice(() => vaults.archive(vault_id));
  await vaults.delete(vault_id);
  expect(await hook.sent()).toMatchObject([
    ...verbs.map((verb) => ({ type: `vault_credential.${verb}`, id, vault_credential_id: id, vault_id })),
    ...verbs.map((verb) => ({ type: `vault.${verb}`, id: vault_id, vault_id })),
  ]);
});

test("a refresh that fails is announced, and one that works is not", async () => {
  using hook = await listening({ event_types: ["vault_credential.refresh_failed", "vault_credential.deleted"] });
  using issuer = await startIssuer();
  const { vaults } = hook.owner.sdk;
  const { id: vault_id } = await vaults.create({ display_name: "v" });
  const { id } = await vaults.credentials.create(vault_id, { auth: issuer.stale() });
  issuer.before = () => [400, { error: "invalid_grant" }];
  await vaults.credentials.mcpOAuthValidate(id, { vault_id });
  expect(await hook.sent()).toMatchObject([{ type: "vault_credential.refresh_failed", id, vault_id }]);
  issuer.before = () => {};
  expect((await vaults.credentials.mcpOAuthValidate(id, { vault_id })).status).toBe("valid");
  await vaults.credentials.delete(id, { vault_id });
  expect(await hook.types()).toEqual(["vault_credential.deleted"]);
});

test("a secret is shown once, lies sealed, outlasts the master key, and overlaps with its successor", async () => {
  using hook = await listening();
  const { owner, path, receiver } = hook;
  expect(Buffer.from(hook.secret.replace("whsec_", ""), "base64")).toHaveLength(32);
  const rotate = (body) => owner.ok("POST", `${path}/rotate_secret`, body, { "idempotency-key": JSON.stringify(body) });
  async function accepted(...secrets) {
    await hook.ping();
    const request = receiver.received.at(-1);
    const verifies = async (secret) => hook.unwrap(request, secret);
    return (await Promise.allSettled(secrets.map(verifies))).map(({ status }) => status === "fulfilled");
  }

  await new Holder(rig).post("/drover/v1/master_key/rotate");
  const second = await rotate({});
  expect((await rotate({})).secret).toBeNull();
  expect(await accepted(hook.secret, second.secret)).toEqual([true, true]);
  const third = await rotate({ overlap_seconds: 0 });
  expect(await accepted(hook.secret, second.secret, third.secret)).toEqual([false, false, true]);

  const kept = [
    await rig.server.stored.text(),
    JSON.stringify([await owner.get(path), await owner.get(endpoints), await owner.get("/drover/v1/audit")]),
  ].join();
  expect(kept).toContain(receiver.url);
  expect([hook, second, third].filter(({ secret }) => kept.includes(secret.slice(6)))).toEqual([]);
});

test("a failure is tried again with the same id and body, and no redirect is followed", async () => {
  using hook = await listening();
  const { receiver } = hook;
  receiver.answer = () => (receiver.received.length === 1 ? 307 : 200);
  await hook.owner.agent(steps());
  const [{ id }] = await hook.deliveries();
  expect(await hook.ended(id)).toMatchObject({
    status: "succeeded",
    next_attempt_at: null,
    attempts: [
      { http_status: 307, error: "the endpoint answered 307, and redirects are not followed" },
      { http_status: 200, error: null },
    ],
  });
  const same = { path: "/hook", body: receiver.received[0].body, headers: { "webhook-id": id }, event: { id } };
  expect(receiver.received).toMatchObject([same, same]);
});

test("a private address that is not opened to the tenant gets no request", async () => {
  using hook = await listening({}, "closed");
  expect(await hook.ping()).toMatchObject({
    status: "failed",
    attempts: [{ http_status: null, error: "127.0.0.1 is a private address, which the operator has not opened" }],
  });
  expect(hook.receiver.received).toEqual([]);
});

test("a disabled endpoint gets nothing, and what was pending can be replayed, singly or all at once", async () => {
  using hook = await listening();
  const { owner, path, receiver } = hook;
  receiver.answer = () => 500;
  for (const name of ["a", "b", "c"]) await owner.sdk.environments.create({ name });
  await until(async () =>
    (await hook.deliveries()).every(({ next_attempt_at, attempts }) => next_attempt_at && attempts[0]),
  );
  expect(await owner.post(path, { enabled: false })).toMatchObject({ deliveries: { pending: 0, failed: 3 } });
  await owner.sdk.environments.create({ name: "unheard" });
  expect(await owner.tries("POST", `${path}/replay`)).toMatch(/^400 .* is disabled/);

  using mended = await startReceiver();
  await owner.post(path, { enabled: true, url: mended.url });
  const failed = (await hook.deliveries("&status=failed")).map(({ id }) => id);
  await owner.post(`${path}/deliveries/${failed[0]}/replay`);
  expect((await hook.ended(failed[0])).status).toBe("succeeded");
  expect(await owner.post(`${path}/replay`)).toEqual({ type: "webhook_replay", replayed: 2 });
  await until(async () => (await hook.deliveries("&status=succeeded")).length === 3);
  expect(mended.received.map(({ event }) => event.id).sort()).toEqual(failed.sort());

  await owner.ok("DELETE", path);
  expect(await owner.tries("GET", `${path}/deliveries`)).toMatch(/^404 /);
});

test("an endpoint that never answers holds up no other", async () => {
  using hook = await listening();
  using silent = await startReceiver(never);
  const { id } = await hook.owner.post(endpoints, { url: silent.url });
  const count = 3 * limits.webhookRequestsPerEndpointMax;
  await Promise.all(Array.from({ length: count }, () => hook.owner.sdk.environments.create({ name: "e" })));
  expect(await hook.sent()).toHaveLength(count);
  await until(() => silent.received.length >= limits.webhookRequestsPerEndpointMax);
  expect(silent.received).toHaveLength(limits.webhookRequestsPerEndpointMax);

  // Nobody is left to disable the endpoints of a tenant that is archived.
  await new Holder(rig).post(`/drover/v1/tenants/${hook.tenant}/archive`);
  expect(await new Holder(rig, {}, hook.tenant).get(`${endpoints}/${id}`)).toMatchObject({ enabled: false });
});

test("bad input is refused by name", async () => {
  const owner = await newTenant(rig, "careless");
  const { url } = rig.server;
  const refusals = [
    [{ url: "hooks" }, /^400 url: must be an http or https address/],
    [{ url: url.replace("http", "ftp") }, /^400 url: must be an http or https address/],
    [{ url: url.replace("//", "//name:word@") }, /^400 url: must not hold a user name or password/],
    [{ url, event_types: ["session.status_idle"] }, /^400 event_types.*session\.status_idled/],
    [{ url, event_types: [] }, /^400 event_types: must name at least one/],
  ] as const;
  for (const [body, refusal] of refusals) expect(await owner.tries("POST", endpoints, body)).toMatch(refusal);
});

test("webhookEndpointsMax: of one more than that at once, one is refused", async () => {
  const owner = await newTenant(rig, "eager");
  const { url } = rig.server;
  const answers = await Promise.all(
    Array.from({ length: limits.webhookEndpointsMax + 1 }, () => owner.tries("POST", endpoints, { url })),
  );
  expect(answers.filter((answer) => answer !== "200")).toEqual(["400 A tenant has at most 20 webhook endpoints."]);
});

test("across kill -9, every change that was committed is announced, and nothing else is", async () => {
  using hook = await listening({ event_types: ["environment.created", "session.status_idled"] });
  const { owner, receiver } = hook;
  const { id: session } = await owner.session({ agent: await owner.agent(steps()) });
  receiver.answer = never;
  await turn(owner, session);
  await until(() => receiver.received.length > 0);

  let made = 0;
  const create = () => owner.sdk.environments.create({ name: "e" });
  const writers = Array.from({ length: 4 }, async () => {
    while (await create().catch(() => undefined)) made++;
  });
  await until(() => made >= 12);
  await rig.server.stop("SIGKILL");
  await Promise.all(writers);
  const cutOff = receiver.received.splice(0).map(({ event }) => event.id);
  receiver.answer = () => 204;
  await rig.server.start();

  const committed = (await Array.fromAsync(owner.sdk.environments.list())).filter(({ name }) => name === "e");
  const announced = (await hook.sent()).map(({ id }) => id);
  expect([...new Set(announced)].sort()).toEqual([...committed.map(({ id }) => id), session].sort());
  for (const id of cutOff) expect((await hook.ended(id)).status).toBe("succeeded");
});
