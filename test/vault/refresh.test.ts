import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { deleteCredential } from "../../src/store/vaults/credentials.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { startIssuer } from "./issuer.ts";
import { newMasterKey, startNode } from "./nodes.ts";
import { bearer, newSecret, variable } from "./support.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

const expired = { expires_at: 1 };

/** In one process, a second connection that waited for SQLite's lock would keep the first from letting go of it. */
async function sharedSqlite() {
  const database = openSqlite(join(scratchFolder(), "test.sqlite"));
  return () => ({ ...database, close: async () => {} });
}

async function sharedPostgres() {
  const url = await postgres.newDatabase();
  return () => openPostgres(url);
}

describe.each([
  ["SQLite", sharedSqlite],
  ["PostgreSQL", sharedPostgres],
])("two nodes on %s", (_, create) => {
  const env = { DROVER_MASTER_KEY: newMasterKey(), DROVER_NEXT_MASTER_KEY: newMasterKey() };
  let a;
  let b;
  beforeAll(async () => {
    const connect = await create();
    [a, b] = await Promise.all([startNode(connect(), env), startNode(connect(), env)]);
  });
  afterAll(() => Promise.all([a, b].map((node) => node[Symbol.asyncDispose]())));
  const onBoth = (ask) => Promise.all(Array.from({ length: 20 }, (_, n) => ask((n % 2 ? a : b).vaults)));
  const tokensIn = (bearers) => [...new Set(bearers.map((each) => each?.token))];

  test("a token is refreshed once under parallel calls, when it expires and when it is refused", async () => {
    using issuer = await startIssuer();
    const holder = await a.holderOf(issuer.stale({}, expired));
    const first = await onBoth((vaults) => vaults.bearerFor(holder, `${issuer.url}/tool`, "below"));
    expect([tokensIn(first), issuer.requests.length]).toEqual([[issuer.access], 1]);
    const second = await onBoth((vaults) => vaults.renew(holder, first[0]));
    expect([tokensIn(second), issuer.requests.length]).toEqual([[issuer.access], 2]);
    expect(await b.vaults.renew(holder, first[0])).toEqual(second[0]);
    expect(await b.vaults.bearerFor(holder, issuer.url, "exact")).toEqual(second[0]);
    expect(issuer.requests).toHaveLength(2);
    expect(await a.vaults.secretsOf(holder)).toEqual(expect.arrayContaining([first[0].token, issuer.refresh]));
  });

  test("a refresh that fails is not repeated by those who waited, and is tried again after a pause", async () => {
    using issuer = await startIssuer();
    const auth = issuer.stale({}, expired);
    const holder = await a.holderOf(auth);
    issuer.before = () => [503, {}];
    const bearers = await onBoth((vaults) => vaults.bearerFor(holder, issuer.url, "exact"));
    expect([tokensIn(bearers), issuer.requests.length]).toEqual([[auth.access_token], 1]);
    issuer.before = () => {};
    b.clock.aheadMs += limits.refreshPauseMs;
    expect((await b.vaults.renew(holder, bearers[0])).token).toBe(issuer.access);
    b.clock.aheadMs = 0;
  });

  test("a node that falls silent in a refresh is taken over, and blocks no write meanwhile", async () => {
    using issuer = await startIssuer();
    const holder = await a.holderOf(issuer.stale({}, expired));
    const answer = Promise.withResolvers();
    issuer.before = () => issuer.requests.length === 1 && answer.promise;
    const silent = a.vaults.bearerFor(holder, issuer.url, "exact");
    await until(() => issuer.requests.length === 1);
    await b.store.transaction((tx) => b.vaults.safe.find(tx, holder.refs[0]));
    b.clock.aheadMs += limits.refreshLeaseMs;
    expect((await b.vaults.bearerFor(holder, issuer.url, "exact")).token).toBe(issuer.access);
    b.clock.aheadMs = 0;
    answer.resolve([200, { access_token: newSecret("late"), refresh_token: newSecret("late") }]);
    expect((await silent).token).toBe(issuer.access);
    expect((await a.vaults.safe.find(a.store, holder.refs[0])).secrets.refresh_token).toBe(issuer.refresh);
  });

  test("a refresh does not undo what was done to its credential meanwhile", async () => {
    using issuer = await startIssuer();
    const replaced = await a.holderOf(issuer.stale({}, expired));
    const given = { value: newSecret(), refresh_token: newSecret() };
    issuer.before = () =>
      b.store.transaction(async (tx) => {
        const { credential } = await b.vaults.safe.find(tx, replaced.refs[0]);
        await b.vaults.safe.save(tx, "default", credential, given);
      });
    expect((await a.vaults.bearerFor(replaced, issuer.url, "exact")).token).toBe(given.value);

    const deleted = await a.holderOf(issuer.stale({}, expired));
    issuer.before = () => b.store.transaction((tx) => deleteCredential(tx, deleted.refs[0]));
    expect(await a.vaults.bearerFor(deleted, issuer.url, "exact")).toBeUndefined();
    expect(await a.vaults.safe.find(a.store, deleted.refs[0])).toBeUndefined();
  });

  test("one node follows the other's rotation of the master key", async () => {
    const before = await b.holderOf(variable("OLD"));
    const [old] = await b.vaults.variablesOf(before);
    const derived = a.vaults.deriveKey("use");
    const { id } = await a.vaults.keyring.rotate(Date.now());
    const auth = variable("NEW");
    expect(await b.vaults.variablesOf(await a.holderOf(auth))).toMatchObject([{ secret: auth.secret_value }]);
    expect(await b.vaults.variablesOf(before)).toEqual([old]);
    expect([b.vaults.deriveKey("use"), (await b.vaults.keyring.describe()).id]).toEqual([derived, id]);
  });
});

describe("one node", () => {
  let node;
  beforeAll(async () => {
    node = await startNode(openSqlite(join(scratchFolder(), "test.sqlite")));
  });
  afterAll(() => node[Symbol.asyncDispose]());

  const client_secret = "a+b:c é";
  test.each([
    [{ type: "none" }, { client_id: "my client" }, undefined],
    [{ type: "client_secret_post", client_secret }, { client_id: "my client", client_secret }, undefined],
    [{ type: "client_secret_basic", client_secret }, {}, `Basic ${btoa("my+client:a%2Bb%3Ac+%C3%A9")}`],
  ])("authenticates to a token endpoint by %j", async (token_endpoint_auth, fields, authorization) => {
    using issuer = await startIssuer();
    const asked = { scope: "read write", resource: issuer.url, refresh_token: issuer.refresh };
    const holder = await node.holderOf(
      issuer.stale({ ...asked, client_id: "my client", token_endpoint_auth }, expired),
    );
    expect((await node.vaults.bearerFor(holder, issuer.url, "exact")).token).toBe(issuer.access);
    const [{ form, headers }] = issuer.requests;
    expect([form, headers.authorization]).toEqual([
      { grant_type: "refresh_token", ...asked, ...fields },
      authorization,
    ]);
    expect(headers["drover-agent"]).toContain(holder.session.id);
  });

  test("keeps a refresh token that the server does not rotate, and sends it after no redirect", async () => {
    using issuer = await startIssuer();
    const holder = await node.holderOf(issuer.stale({}, expired));
    issuer.before = () => [200, { access_token: issuer.access, refresh_token: null, expires_in: "soon" }];
    const first = await node.vaults.bearerFor(holder, issuer.url, "exact");
    issuer.before = () => [307, {}, { location: "/token" }];
    expect([first.token, await node.vaults.renew(holder, first)]).toEqual([issuer.access, undefined]);
    expect(issuer.requests.map(({ form }) => form.refresh_token)).toEqual([issuer.refresh, issuer.refresh]);
  });

  test.each([
    ["exact", "HTTPS://API.example.test:443/v1/", "v1"],
    ["exact", "https://api.example.test/v1/items", undefined],
    ["exact", "https://api.example.test/v1?other", undefined],
    ["below", "https://api.example.test/v1/items?q=1", "v1"],
    ["below", "https://api.example.test/v1/admin/users", "admin"],
    ["below", "https://api.example.test/v1/administrators", "v1"],
    ["below", "https://api.example.test/v10", undefined],
    ["below", "https://api.example.test/v1/../v2", undefined],
    ["below", "https://api.example.test/v1/..%2Fv2", undefined],
    ["below", "https://api.example.test/v1/..;/v2", undefined],
    ["below", "http://api.example.test/v1", undefined],
    ["below", "https://api.example.test:8443/v1", undefined],
    ["below", "https://api.example.test.other.test/v1", undefined],
  ])("%s: %s gets %s", async (match, url, token) => {
    const base = "https://api.example.test/v1";
    const holder = await node.holderOf(bearer(base, "v1"), bearer(`${base}/admin/`, "admin"));
    expect((await node.vaults.bearerFor(holder, url, match))?.token).toBe(token);
  });

  test("the first vault that has a server or a name wins, and another tenant's has none", async () => {
    const url = "https://api.example.test";
    const make = (value) => node.holderOf(bearer(url, value), variable("KEY", value));
    const holders = [await make("first"), await make("second")];
    for (const [winner, order] of [
      ["first", holders],
      ["second", holders.toReversed()],
    ]) {
      const settings = { ...order[0].settings, vault_ids: order.flatMap((each) => each.settings.vault_ids) };
      const holder = { ...order[0], settings };
      expect((await node.vaults.bearerFor(holder, url, "exact")).token).toBe(winner);
      expect(await node.vaults.variablesOf(holder)).toMatchObject([{ secret: winner }]);
      expect(await node.vaults.secretsOf({ settings, session: { tenant: "other", id: "sesn_1" } })).toEqual([]);
    }
  });

  test("a session with no vault or repository costs no query", async () => {
    const closed = await startNode(openSqlite(join(scratchFolder(), "test.sqlite")));
    const holder = await closed.holderOf();
    await closed[Symbol.asyncDispose]();
    const { vaults } = closed;
    await expect(vaults.secretsOf(holder)).rejects.toThrow(/not open/);
    holder.settings.vault_ids = [];
    expect(await Promise.all([vaults.secretsOf(holder), vaults.variablesOf(holder), vaults.tokensOf(holder)])).toEqual([
      [],
      [],
      {},
    ]);
  });
});
