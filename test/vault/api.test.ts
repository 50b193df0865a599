import { describe, expect, test } from "vitest";
import { providerKey, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { startIssuer } from "./issuer.ts";
import { bearer, newSecret, oauth, variable } from "./support.ts";

const rig = sharedRig({ config: { egress: { allow_private: ["127.0.0.1"] } } });
const api = () => rig.client.beta.vaults;
const url = "https://mcp.example.test/mcp";
const newVault = (more = {}) => api().create({ display_name: "mine", ...more });
const sessionWith = (session: object) => rig.session(steps(), { session });
const repository = (more = {}) => ({
  type: "github_repository",
  url: "https://git.example.test/team/app.git",
  ...more,
});

test("no sealed secret outlives its credential, vault or session", async () => {
  const sealed = () =>
    rig.server.stored.query(
      "select sealed from credentials where sealed is not null union select sealed from repository_tokens",
    );
  const before = await sealed();
  const vaults = [await newVault(), await newVault(), await newVault()];
  const made = await Promise.all(vaults.map(({ id }) => api().credentials.create(id, { auth: bearer(url) })));
  const session = await sessionWith({ resources: [repository({ authorization_token: newSecret() })] });
  expect(await sealed()).toHaveLength(before.length + 4);
  await api().credentials.archive(made[0].id, { vault_id: vaults[0].id });
  await api().archive(vaults[1].id);
  await api().delete(vaults[2].id);
  await rig.client.beta.sessions.delete(session.id);
  expect(await sealed()).toEqual(before);
});

describe("vaults", () => {
  test("are made, changed, listed by end user, archived and deleted", async () => {
    const vault = await newVault({ metadata: { a: "1", b: "2" }, drover: { end_user: "listed" } });
    await newVault();
    const updated = await api().update(vault.id, { display_name: "renamed", metadata: { a: null } });
    expect(updated).toMatchObject({ display_name: "renamed", drover: { end_user: "listed" } });
    expect(updated.metadata).toEqual({ b: "2" });
    expect(await api().retrieve(vault.id)).toEqual(updated);
    expect((await api().list({ end_user: "listed" })).data).toEqual([updated]);
    await expect(api().update(vault.id, { drover: { end_user: "other" } })).rejects.toThrow(/cannot change/);

    const credential = await api().credentials.create(vault.id, { auth: bearer(url) });
    const archived = await api().archive(vault.id);
    expect((await api().list({ end_user: "listed" })).data).toEqual([]);
    expect((await api().list({ end_user: "listed", include_archived: true })).data).toEqual([archived]);
    const { archived_at } = await api().credentials.retrieve(credential.id, { vault_id: vault.id });
    expect(archived_at).toBe(archived.archived_at);
    await expect(api().credentials.create(vault.id, { auth: bearer(url) })).rejects.toThrow(/archived/);
    await expect(sessionWith({ vault_ids: [vault.id] })).rejects.toThrow(/archived/);

    expect(await api().delete(vault.id)).toEqual({ type: "vault_deleted", id: vault.id, vault_id: vault.id });
    await expect(api().retrieve(vault.id)).rejects.toMatchObject({ status: 404 });
    await expect(sessionWith({ vault_ids: [vault.id] })).rejects.toMatchObject({ status: 404 });
  });

  test("one user's session cannot attach another's vault", async () => {
    const [own, shared] = [await newVault({ drover: { end_user: "u1" } }), await newVault()];
    const vault_ids = [shared.id, own.id];
    const session = await sessionWith({ vault_ids, drover: { end_user: "u1" } });
    expect((await session.retrieve()).vault_ids).toEqual(vault_ids);
    for (const drover of [{ end_user: "u2" }, {}]) {
      await expect(sessionWith({ vault_ids, drover })).rejects.toThrow(/^403 .*vault_ids\[1\].*wrong_end_user/);
      await sessionWith({ vault_ids: [shared.id], drover });
    }
  });
});

describe("credentials", () => {
  test("no reply holds a secret, of any of the three kinds", async () => {
    const { id: vault_id } = await newVault();
    const expires_at = new Date(Date.now() + 3_600_000).toISOString();
    const kinds = [
      [bearer(`${url}/a`), { token: newSecret() }],
      [oauth(url, { scope: "read" }, { expires_at }), { access_token: newSecret(), refresh: { scope: "" } }],
      [variable("KEY"), { secret_value: newSecret(), injection_location: { body: false } }],
    ];
    const replies = [];
    for (const [auth, change] of kinds) {
      const made = await api().credentials.create(vault_id, { auth });
      replies.push(made, await api().credentials.update(made.id, { vault_id, auth: { type: auth.type, ...change } }));
    }
    const { data } = await api().credentials.list(vault_id);
    expect(JSON.stringify([replies, data])).not.toContain("canary");
    expect(data.map(({ auth }) => auth).sort((a, b) => a.type.localeCompare(b.type))).toEqual([
      {
        type: "environment_variable",
        secret_name: "KEY",
        networking: { type: "unrestricted" },
        injection_location: { header: true, body: false },
      },
      {
        type: "mcp_oauth",
        mcp_server_url: url,
        expires_at,
        refresh: {
          token_endpoint: "https://mcp.example.test/token",
          client_id: "client",
          token_endpoint_auth: { type: "client_secret_basic" },
          resource: null,
          scope: null,
        },
      },
      { type: "static_bearer", mcp_server_url: `${url}/a` },
    ]);
  });

  test("a server or a name is in a vault once, until it is archived or deleted", async () => {
    const { id: vault_id } = await newVault();
    const create = (auth) => api().credentials.create(vault_id, { auth });
    const first = await create(bearer(url));
    await expect(create(oauth("HTTPS://MCP.example.test:443/mcp/"))).rejects.toMatchObject({ status: 409 });
    await api().credentials.archive(first.id, { vault_id });
    await expect(api().credentials.update(first.id, { vault_id, display_name: "x" })).rejects.toThrow(/archived/);
    await create(oauth(url));

    const named = await create(variable("KEY"));
    await expect(create(variable("KEY"))).rejects.toMatchObject({ status: 409 });
    const elsewhere = { vault_id: (await newVault()).id };
    await expect(api().credentials.delete(named.id, elsewhere)).rejects.toMatchObject({ status: 404 });
    expect(await api().credentials.delete(named.id, { vault_id })).toMatchObject({ vault_credential_id: named.id });
    await Promise.all(Array.from({ length: 19 }, (_, n) => create(variable(n ? `KEY_${n}` : "KEY"))));
    await expect(create(variable("ONE_MORE"))).rejects.toThrow(/at most 20/);
  });

  test.each([
    ...["PATH", "https_proxy", "LD_PRELOAD", "BASH_ENV", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE"].map((name) => [
      `${name} as a name`,
      variable(name),
      /secret_name: is a variable that the sandbox itself needs/,
    ]),
    ["a command as a name", variable("A;id"), /secret_name: must be/],
    ["no place", variable("A", newSecret(), { injection_location: {} }), /injection_location: must enable/],
    ["a line break in a value", variable("A", `${newSecret()}\n`), /secret_value: holds a line break/],
    ["a line break in a token", bearer(url, `${newSecret()}\r\nx: y`), /token: must be printable/],
    ["the server's own key", variable("A", providerKey), /own provider keys/],
    ["a password in a URL", bearer(`https://u:${newSecret()}@example.test`), /no user, password/],
    ["an expiry that has passed", oauth(url, null, { expires_at: "2001-01-01T00:00:00Z" }), /in the future/],
    [
      "a URL as a host",
      variable("A", newSecret(), { networking: { type: "limited", allowed_hosts: [url] } }),
      /allowed_hosts\[0\]/,
    ],
  ])("refuses %s, and does not quote the secret", async (_, auth, message) => {
    const { status, body } = await rig.http("POST", `/v1/vaults/${(await newVault()).id}/credentials`, { auth });
    expect([status, body.error.message]).toEqual([400, expect.stringMatching(message)]);
    expect(JSON.stringify(body)).not.toContain("canary");
  });

  test("an update cannot send a secret to another server", async () => {
    const { id: vault_id } = await newVault();
    const { id } = await api().credentials.create(vault_id, { auth: oauth(url) });
    const other = "https://other.example.test";
    for (const auth of [
      { type: "mcp_oauth", mcp_server_url: other },
      { type: "mcp_oauth", refresh: { token_endpoint: other } },
      { type: "static_bearer" },
    ])
      await expect(api().credentials.update(id, { vault_id, auth })).rejects.toThrow(/cannot change/);
  });
});

describe("mcp_oauth_validate", () => {
  async function validate(auth) {
    const { id: vault_id } = await newVault();
    const { id } = await api().credentials.create(vault_id, { auth });
    const verdict = await api().credentials.mcpOAuthValidate(id, { vault_id });
    expect(JSON.stringify(verdict)).not.toMatch(/canary|Basic \w/);
    return verdict;
  }
  const refused = {
    method: "initialize",
    http_response: { status_code: 401, body: '{"refused":"Bearer [redacted]"}' },
  };

  test("finds a token valid, after a refresh if need be", async () => {
    using issuer = await startIssuer();
    const valid = { status: "valid", has_refresh_token: true, mcp_probe: null };
    expect(await validate(issuer.stale({}, { access_token: issuer.access }))).toMatchObject({
      ...valid,
      refresh: null,
    });
    expect(await validate(issuer.stale())).toMatchObject({ ...valid, refresh: { status: "succeeded" } });
  });

  test("shows why one is invalid, without the secrets that the servers echo", async () => {
    using issuer = await startIssuer();
    expect(await validate(oauth(issuer.url, null))).toMatchObject({
      status: "invalid",
      mcp_probe: refused,
      refresh: { status: "no_refresh_token" },
    });
    expect(await validate(oauth(issuer.url))).toMatchObject({
      status: "invalid",
      mcp_probe: refused,
      refresh: {
        status: "failed",
        http_response: { status_code: 400, body: expect.stringContaining("invalid_grant") },
      },
    });
  });

  test.each([
    ["invalid", 401, { error: "invalid_client" }],
    ["invalid", 200, { error: "bad_refresh_token" }],
    ["invalid", 403, {}],
    ["unknown", 400, { error: "temporarily_unavailable" }],
    ["unknown", 500, { error: "invalid_grant" }],
    ["unknown", 408, {}],
    ["unknown", 200, "Down for maintenance"],
    ["unknown", 302, {}],
  ])("finds it %s when the token endpoint answers %i %j", async (status, ...answer) => {
    using issuer = await startIssuer();
    issuer.before = () => answer;
    expect(await validate(issuer.stale())).toMatchObject({ status, refresh: { status: "failed" } });
  });

  test("cannot tell when a server is down", async () => {
    using issuer = await startIssuer();
    issuer.before = () => [503, {}];
    expect(await validate(issuer.stale())).toMatchObject({ status: "unknown", refresh: { status: "failed" } });
    issuer[Symbol.dispose]();
    expect(await validate(issuer.stale())).toMatchObject({ status: "unknown", mcp_probe: { http_response: null } });
  });
});

describe("repositories", () => {
  test("are resources whose token can be replaced, and is never shown", async () => {
    const session = await sessionWith({ resources: [repository({ authorization_token: newSecret() })] });
    const { resources } = rig.client.beta.sessions;
    const at = { session_id: session.id };
    const [made] = (await session.retrieve()).resources;
    expect(made).toMatchObject({ mount_path: "/workspace/app", checkout: null, drover: { branches: null } });
    const updated = await resources.update(made.id, { ...at, authorization_token: newSecret() });
    expect(await resources.retrieve(made.id, at)).toEqual(updated);
    await session.expectUsable();
    expect(JSON.stringify([made, updated, await session.log()])).not.toContain("canary");
    await resources.delete(made.id, at);
    expect((await resources.list(session.id)).data).toEqual([]);
  });

  test.each([
    [{ url: "http://git.example.test/a/b" }, /url: must be like/],
    [{ url: "https://u:p@git.example.test/a/b" }, /url: must be like/],
    [{ url: "https://git.example.test/a/../b" }, /url: must be like/],
    [{ url: "https://git.example.test/a%2fb" }, /url: must be like/],
    [{ mount_path: "/workspace/../etc" }, /mount_path: must be a folder below/],
    [{ checkout: { type: "branch", name: "--upload-pack=x" } }, /name of a branch/],
    [{ checkout: { type: "commit", sha: "abc123" } }, /whole hash/],
    [{ url: "https://git.example.test/team/app/", mount_path: "/workspace/b" }, /a second time/],
    [{ url: "https://git.example.test/other/app" }, /conflicts with \/workspace\/app/],
  ])("refuses %j", async (more, message) => {
    await expect(sessionWith({ resources: [repository(), repository(more)] })).rejects.toThrow(message);
  });
});
