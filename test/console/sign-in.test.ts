import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, test } from "vitest";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { onLoopback } from "../support/network.ts";
import { sharedRig } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";

/** A reverse proxy that serves Drover under a path, and rewrites the Host header as nginx does by default. */
const proxy = await onLoopback(
  createServer((incoming, outgoing) => {
    if (!incoming.url.startsWith("/tools/drover/")) return void outgoing.writeHead(404).end();
    const { host: _, ...headers } = incoming.headers;
    const url = rig.server.url + incoming.url.replace("/tools/drover", "");
    const onward = request(url, { method: incoming.method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  }),
  "127.0.0.5",
);
afterAll(() => proxy[Symbol.dispose]());
const publicUrl = `http://127.0.0.5:${proxy.port}/tools/drover`;
const rig = sharedRig({ config: { public_url: publicUrl } });
const tabs = sharedTabs(rig);

/** `fetch` would not send a Host of our choosing. */
async function ask(method, path, headers) {
  const [reply] = await once(request(rig.server.url + path, { method, headers }).end(), "response");
  return { status: reply.statusCode, headers: reply.headers, text: await text(reply) };
}

async function signIn(key) {
  const { headers, text } = await ask("POST", "/drover/v1/sign_in", { "x-api-key": key });
  return { cookie: headers["set-cookie"][0].split(";")[0], "drover-csrf-token": JSON.parse(text).csrf_token };
}

const statusOf = async (headers, path = "/drover/v1/caller") => (await ask("GET", path, headers)).status;
const issue = async (name, preset, more = {}) =>
  (await rig.http("POST", "/drover/v1/keys", { name, preset, ...more })).body;

describe("in a browser", () => {
  test("the start-up link signs in once, behind a reverse proxy, and leaves no secret that a script could read", async () => {
    const [link] = /http\S+#\/sign-in\S+/.exec(rig.server.output);
    expect(link.startsWith(`${publicUrl}/#`)).toBe(true);
    const page = await tabs.blank();
    await page.goto(link);
    await eventually(page.getByRole("button", { name: /Operator/ })).toBeVisible();
    expect(page.url()).not.toContain("code=");
    expect(await page.evaluate("document.cookie")).toBe("");
    expect(await page.context().cookies()).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);

    await page.goto(link);
    await page.getByRole("link", { name: "Go on as Operator" }).click();
    await eventually(page.getByRole("button", { name: /Operator/ })).toBeVisible();

    const other = await tabs.blank();
    await other.goto(link);
    await eventually(other.getByRole("alert")).toContainText("This link has been used");
    await expectAccessible(other, "sign-in");
  });

  test("a teammate signs in with their key, sees what it allows, and is signed out when it is revoked", async () => {
    const { id, secret } = await issue("Night shift", "approver", { agent_ids: ["agent_starter"] });
    const page = await tabs.open("/nowhere", secret);
    await eventually(page.getByRole("heading", { name: "No such page" })).toBeVisible();
    await eventually(page.getByRole("button", { name: /Night shift/ })).toBeVisible();
    await eventually(page.getByRole("link", { name: /Keys|Sandboxes/ })).toHaveCount(0);
    expect(await page.evaluate("JSON.stringify([localStorage, sessionStorage])")).not.toContain(secret);
    await page.getByRole("button", { name: /Night shift/ }).click();
    await expectAccessible(page, "account");
    await rig.http("POST", `/drover/v1/keys/${id}/revoke`);
    await eventually(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
  });

  test("Copy works where the browser has no clipboard API, as over plain HTTP", async () => {
    const page = await tabs.open("/agents/agent_starter");
    await page.addInitScript("delete Navigator.prototype.clipboard");
    await page.reload();
    await page.getByRole("button", { name: "Copy the id" }).click();
    await page.getByRole("link", { name: "Its sessions" }).click();
    await page.getByRole("searchbox").press("Control+V");
    await eventually(page.getByRole("searchbox")).toHaveValue("agent_starter");
  });
});

describe("a sign-in", () => {
  test("needs both its cookie and its token, and ends at sign-out", async () => {
    const [own, other] = [await signIn(apiKey), await signIn(apiKey)];
    expect(await statusOf(own)).toBe(200);
    expect(await statusOf({ cookie: own.cookie })).toBe(401);
    expect(await statusOf({ ...own, cookie: "" })).toBe(401);
    expect(await statusOf({ ...own, cookie: other.cookie })).toBe(401);
    expect((await ask("POST", "/drover/v1/sign_in_links", own)).status).toBe(403);
    expect((await ask("POST", "/drover/v1/sign_out", own)).status).toBe(200);
    expect([await statusOf(own), await statusOf(other)]).toEqual([401, 200]);
  });

  test("is refused from another origin and under another name, while a key is not", async () => {
    const own = await signIn(apiKey);
    expect(await statusOf({ ...own, origin: rig.server.url })).toBe(200);
    expect(await statusOf({ ...own, origin: "http://127.0.0.1:1" })).toBe(403);
    expect(await statusOf({ ...own, host: "rebound.example" })).toBe(421);
    expect(await ask("GET", "/", { host: "rebound.example" })).toMatchObject({
      status: 421,
      text: expect.stringContaining("public_url"),
    });
    expect(await statusOf({ "x-api-key": apiKey, host: "rebound.example" })).toBe(200);
  });

  test("by a link has the rights of the key that made it, and the code itself opens nothing else", async () => {
    const { id, secret } = await issue("Reader", "viewer");
    const { url } = (await rig.http("POST", "/drover/v1/sign_in_links", {}, { "x-api-key": secret })).body;
    const code = url.split("code=")[1];
    expect(await statusOf({ "x-api-key": code }, "/v1/sessions")).toBe(403);
    const both = await Promise.allSettled([signIn(code), signIn(code)]);
    const [{ value: own }, ...more] = both.filter(({ status }) => status === "fulfilled");
    expect(more).toEqual([]);
    expect(JSON.parse((await ask("GET", "/drover/v1/caller", own)).text)).toMatchObject({
      key_id: id,
      operator: false,
    });
    expect(await statusOf(own, "/drover/v1/keys")).toBe(403);
  });

  test("outlasts a restart, but not a change of DROVER_API_KEY", async () => {
    const own = await signIn(apiKey);
    await rig.server.restart();
    expect(await statusOf(own)).toBe(200);
    rig.server.setup.env.DROVER_API_KEY = "another-admin-key";
    await rig.server.restart();
    expect(await statusOf(own)).toBe(401);
  });
});

test("the page may load nothing from another host, and only the console's own files are served", async () => {
  const { headers } = await ask("GET", "/", {});
  expect(headers["content-security-policy"]).toMatch(/default-src 'none'; script-src 'self';.*connect-src 'self'/);
  expect(await statusOf({}, "/assets/..%2f..%2f..%2fpackage.json")).toBe(404);
});
