import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { Client } from "../../src/cli/client.ts";
import { obedient, shell } from "../support/obedient.ts";
import { cleanEnv, droverBin, launch, until } from "../support/processes.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { ServerProcess } from "../support/server-process.ts";
import { Holder, newTenant } from "./support.ts";

const rig = sharedRig();
const operator = new Holder(rig);
const keys = "/drover/v1/keys";

/** Resolves when the stream has ended, however it does. */
async function openStream(holder: Holder, session: string): Promise<{ ended: Promise<unknown> }> {
  const response = await holder.fetch("GET", `/v1/sessions/${session}/events/stream`);
  expect(response.status).toBe(200);
  return { ended: response.text().catch(() => {}) };
}

describe("a key", () => {
  test("is shown once, and is in no file of the server's, even if its request is repeated", async () => {
    const issue = () => operator.ok("POST", keys, { name: "ci", preset: "viewer" }, { "idempotency-key": "one" });
    const { secret, ...key } = await issue();
    expect(await new Holder(rig, { secret }).tries("GET", "/v1/agents")).toBe("200");
    expect(await issue()).toEqual({ ...key, secret: null });
    expect(await operator.get(`${keys}/${key.id}`)).toEqual(key);
    const stored = await rig.server.stored.text();
    expect(stored).toContain(key.id);
    expect(stored + rig.server.output).not.toContain(secret);
  });

  test("is never given the reply to another key's idempotent request", async () => {
    const [first, second] = [await operator.issue({ preset: "admin" }), await operator.issue({ preset: "admin" })];
    const make = (holder) => holder.ok("POST", "/v1/memory_stores", { name: "n" }, { "idempotency-key": "same" });
    const made = await make(first);
    expect((await make(second)).id).not.toBe(made.id);
    expect(await make(first)).toEqual(made);
  });

  test("cannot issue or revoke a stronger one", async () => {
    const terms = { scopes: ["keys:write", "sessions:write"], expires_in_seconds: 3600 };
    const weak = await operator.issue({ ...terms, agent_ids: ["agent_starter"] });
    const issuing = (more) => weak.tries("POST", keys, { name: "k", scopes: ["sessions:read"], ...more });
    expect(await issuing({ scopes: ["sessions:approve"] })).toMatch(/^403 .* needs the scope sessions:approve/);
    expect(await issuing({ preset: "admin" })).toMatch(/^403 /);
    expect(await issuing({ expires_in_seconds: 3601 })).toMatch(/^403 expires_in_seconds: cannot outlast/);
    expect(await issuing({ agent_ids: [await operator.agent(steps())] })).toMatch(/^404 /);
    expect(await issuing({ operator: true })).toMatch(/^400 operator: is not a known field/);
    expect(await issuing({ scopes: ["work:queue"] })).toMatch(/^400 scopes/);
    const { expires_at } = await operator.get(`${keys}/${weak.id}`);
    expect(await weak.post(keys, { name: "k", scopes: ["sessions:read"] })).toMatchObject({
      agent_ids: ["agent_starter"],
      expires_at,
      created_by: weak.id,
      operator: false,
    });

    const clerk = await operator.issue(terms);
    const admin = await operator.issue({ preset: "admin" });
    expect(await clerk.tries("POST", `${keys}/${admin.id}/revoke`)).toMatch(/^403 Revoking this key needs/);
    const environmentKeys = `/drover/v1/environments/${await operator.selfHosted()}/keys`;
    expect(await clerk.tries("POST", environmentKeys, { name: "k" })).toMatch(/^403 Issuing this key needs/);
  });

  test("that is revoked loses its open streams and forwarded ports, and other keys keep theirs", async () => {
    const session = await rig.session(obedient);
    await shell(
      session,
      "socat TCP4-LISTEN:4000,fork EXEC:cat &>/dev/null & until grep -q :0FA0 /proc/net/tcp; do sleep 0.02; done",
    );
    const [doomed, other] = [await operator.issue({ preset: "admin" }), await operator.issue({ preset: "viewer" })];
    const stream = await openStream(doomed, session.id);
    const kept = await other.sdk.sessions.events.stream(session.id);
    const client = new Client(() => ({ url: rig.server.url, key: doomed.secret }));
    const socket = await client.upgrade(session.id, 4000);
    socket.write("hello");
    expect((await once(socket, "data")).join()).toBe("hello");
    const closed = new Promise((resolve) => socket.on("error", () => {}).on("close", resolve));

    expect((await doomed.post(`${keys}/${doomed.id}/revoke`)).revoked_at).toEqual(expect.any(String));
    await Promise.all([stream.ended, closed]);
    expect(await doomed.tries("GET", "/v1/agents")).toMatch(/^401 Key \w+ was revoked/);
    expect(await operator.ids(keys)).not.toContain(doomed.id);
    expect(await operator.ids(`${keys}?include_revoked=true`)).toContain(doomed.id);
    await session.expectUsable();
    expect((await kept[Symbol.asyncIterator]().next()).value.type).toBe("session.status_running");
    kept.controller.abort();
  });

  test("that expires loses its open streams too", async () => {
    const { id } = await operator.session();
    // On a busy machine a key may be gone before its stream is open.
    const { brief, response } = await until(async () => {
      const holder = await operator.issue({ preset: "viewer", expires_in_seconds: 1 });
      const reply = await holder.fetch("GET", `/v1/sessions/${id}/events/stream`);
      return reply.ok && { brief: holder, response: reply };
    });
    await expect(response.text()).rejects.toThrow();
    expect(await brief.tries("GET", "/v1/agents")).toMatch(/^401 Key \w+ expired/);
  });

  test("that is blocked is refused and cut off, but no admin can shut the operator out", async () => {
    const admin = await newTenant(rig, "blocking");
    const user = await admin.issue({ preset: "viewer" });
    const stream = await openStream(user, (await admin.session()).id);
    await admin.post("/drover/v1/blocks", { kind: "key", target: user.id });
    await stream.ended;
    expect(await user.tries("GET", "/v1/agents")).toMatch(/^403 Cannot use this key/);
    const visitor = new Holder(rig, {}, "blocking");
    await visitor.session();
    await admin.post("/drover/v1/blocks", { kind: "key", target: "key_admin" });
    expect(await visitor.tries("GET", "/drover/v1/blocks")).toBe("200");

    await admin.post("/drover/v1/blocks", { kind: "agent", target: "agent_starter" });
    const start = { agent: "agent_starter", environment_id: "env_starter" };
    expect(await admin.tries("POST", "/v1/sessions", start)).toMatch(/^403 Cannot start a session/);
  });
});

describe("a tenant", () => {
  test("begins with the starters, runs sandboxes of its own, and only the operator can enter it", async () => {
    const id = "a-tenant-whose-id-is-the-longest";
    const admin = await newTenant(rig, id);
    expect([await admin.ids("/v1/agents"), await admin.ids("/v1/environments")]).toEqual([
      ["agent_starter"],
      ["env_starter"],
    ]);
    const session = await admin.session({
      agent: await admin.agent(steps(bash("echo ours"))),
      initial_events: [userMessage("go")],
    });
    expect(session.drover.key_id).toBe(admin.id);
    const path = `/v1/sessions/${session.id}`;
    await until(async () => (await admin.get(path)).status === "idle");
    expect((await admin.get(`${path}/events?types=agent.tool_result`)).data[0].content[0].text).toBe("ours\n");

    expect(await operator.tries("GET", path)).toMatch(/^404 /);
    expect((await operator.sdk.sessions.retrieve(session.id, { workspace_id: id })).id).toBe(session.id);
    const defaultAdmin = await operator.issue({ preset: "admin" });
    expect(await new Holder(rig, defaultAdmin, id).tries("GET", path)).toMatch(/^403 .*belongs to "default"/);
    expect(await new Holder(rig, {}, "nobody").tries("GET", "/v1/agents")).toMatch(/^404 No tenant/);
  });

  test("has an id that is its own and can name a folder, and when archived has no keys", async () => {
    const tenants = "/drover/v1/tenants";
    for (const id of ["../up", "Upper", ""]) expect(await operator.tries("POST", tenants, { id })).toMatch(/^400 id: /);
    const admin = await newTenant(rig, "leaving");
    expect(await operator.tries("POST", tenants, { id: "leaving" })).toMatch(/^409 /);
    expect((await operator.post(`${tenants}/leaving`, { name: "Leaving" })).name).toBe("Leaving");
    await operator.post(`${tenants}/leaving/archive`);
    expect(await admin.tries("GET", "/v1/agents")).toMatch(/^401 /);
    const inside = new Holder(rig, {}, "leaving");
    expect(await inside.tries("POST", keys, { name: "k", preset: "admin" })).toBe("400 Tenant leaving is archived.");
    expect(await inside.ids("/v1/agents")).toEqual(["agent_starter"]);
    expect(await operator.ids(tenants)).not.toContain("leaving");
    expect(await operator.tries("POST", `${tenants}/default/archive`)).toMatch(/^400 /);
  });
});

test("the key of the first start is the operator's, which no admin can revoke, and the next start replaces it", async () => {
  await using server = await new ServerProcess({ env: { DROVER_API_KEY: undefined } }).start();
  const printed = () => server.output.match(/drv_\w+/g).map((secret) => new Holder({ server }, { secret }));
  const [first] = printed();
  const [id] = await first.ids(keys);
  const admin = await first.issue({ preset: "admin" });
  expect(await admin.tries("POST", `${keys}/${id}/revoke`)).toMatch(/^403 Only the operator/);
  await first.post(`${keys}/${id}/revoke`);
  await server.restart("SIGTERM");
  const answers = await Promise.all(printed().map((holder) => holder.tries("GET", "/drover/v1/tenants")));
  expect(answers).toEqual([expect.stringMatching(/^401 /), "200"]);
});

test("`drover tenants` and `drover keys` manage both", async () => {
  const drover = (...args: string[]) =>
    launch(process.execPath, [droverBin, ...args, "--data", rig.server.data], { env: cleanEnv(rig.server.home) }).ended;
  expect((await drover("tenants", "create", "acme", "--name", "Acme")).code).toBe(0);
  const terms = ["--preset", "approver", "--agent", "agent_starter", "--expires-in", "30d", "--tenant", "acme"];
  const created = await drover("keys", "create", "on\ncall\u001b[2J", ...terms);
  const holder = new Holder(rig, { secret: created.stdout.trim() });
  expect(await holder.ids("/v1/agents")).toEqual(["agent_starter"]);

  const [id] = /key_\w+/.exec(created.stderr);
  const [tenants, listed, vague] = await Promise.all([
    drover("tenants", "list"),
    drover("keys", "list", "--tenant", "acme"),
    drover("keys", "create", "vague"),
  ]);
  expect(tenants.stdout).toMatch(/^acme +Acme /m);
  expect(listed.stdout).toMatch(new RegExp(`^ID .*\n${id} +on call +until \\S+ +agent_starter +\\(approver\\)\n$`));
  expect(vague).toMatchObject({ code: 2, stderr: expect.stringContaining("Say what the key may do") });
  expect((await drover("keys", "revoke", id, "--tenant", "acme")).code).toBe(0);
  expect(await holder.tries("GET", "/v1/agents")).toMatch(/^401 /);
});
