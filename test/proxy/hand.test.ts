import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ReconnectingHand } from "../../src/sandboxes/hand-client.ts";
import { dialLocalHand } from "../../src/sandboxes/local-hand.ts";
import { isAlive, scratchFolder, until } from "../support/processes.ts";
import { newSecret, setup, siteAt } from "./world.ts";

/** What the server can tell a hand's proxy, apart from any session. */

const site = await siteAt("127.0.0.2", { endless: (_, response) => response.write("begun\n") });
const data = scratchFolder();
const hand = new ReconnectingHand(() => dialLocalHand(data, { ...process.env, ...setup.env }));
const [session, sandbox] = ["sesn_1", "sbx_1"].map((id) => ({ tenant: "default", id }));
const secret = newSecret();
const credential = { id: "vcrd_1", placeholder: "stand-in", secret, hosts: null, header: true, body: false };
const rules = {
  ...setup.config.egress,
  allowed_hosts: null,
  requests_max: 100,
  bytes_max: 1_000_000,
  upstream: { http: "", https: "", except: "" },
};
const loan = {
  agent: "runtime",
  mcp_hosts: [],
  granted_hosts: [],
  answers: [],
  credentials: [credential],
  repositories: [],
};
const path = (name) => join(data, "hand/sandboxes/default", sandbox.id, "volume/files/workspace", name);
const file = (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : "");

let calls = 0;
async function run(command, egress: object = rules) {
  const call = { session, epoch: 1, journal: (await hand.info()).journal, call_id: `c${++calls}` };
  const { result } = await hand.request({
    method: "execute",
    ...call,
    sandbox,
    egress,
    name: "bash",
    input: { command },
  });
  return result.content.map(({ text }) => text).join("\n");
}

beforeAll(async () => {
  chmodSync(data, 0o700);
  const blueprint = {
    environment_id: "env_1",
    driver: "bubblewrap",
    mounts: [],
    quotas: {},
    checkpoints: null,
    pool_max: 0,
  };
  await hand.request({ method: "open", sandbox, blueprint, layers: {} });
});
afterAll(async () => {
  const { pid } = await hand.info();
  await hand.close();
  await until(() => !isAlive(pid));
});

test("a loan lasts while its call runs, and then expires", async () => {
  const sending = (path) => `curl -s -H 'x-key: stand-in' ${site.https}${path}`;
  const lingering = `(until [ -e go ]; do sleep 0.02; done; ${sending("/after")}) &`;
  await run(`sleep 0.1; ${sending("/during")}; ${lingering}`, { ...rules, loan: { ...loan, ms: 0 } });
  await hand.request({ method: "list" });
  writeFileSync(path("go"), "");
  const after = await until(() => site.at("/after")[0]);
  expect([site.at("/during")[0].headers["x-key"], after.headers["x-key"]]).toEqual([secret, "stand-in"]);
});

test.each([
  ["a request", site.http, {}],
  ["a tunnel", site.https, {}],
  ["a tunnel that is looked into", site.https, { inspect: true }],
])("a block cuts %s at once, and refuses the next", async (name, url, more) => {
  const running = run(`curl -sN ${url}/endless >'${name}'; curl -s ${url}/blocked`, { ...rules, ...more });
  await until(() => file(name));
  await hand.request({ method: "block", tenant: sandbox.tenant, hosts: [site.host] });
  expect(await running).toContain(`an operator has blocked ${site.host}`);
  expect(site.begun).not.toContain("/blocked");
});

test("a protocol that the proxy cannot read passes through a credential's host, whoever speaks first", async () => {
  const greeter = createServer((socket) => socket.on("error", () => {}).end("hello\n"));
  await new Promise((resolve) => greeter.listen(0, site.host, resolve));
  const through = `socat -t 20 - PROXY:127.0.0.1:${site.host}:${greeter.address().port},proxyport=3128,shut-none`;
  const both = `echo SSH-2.0-test | ${through}; ${through} </dev/null`;
  expect(await run(both, { ...rules, loan: { ...loan, ms: 0 } }).finally(() => greeter.close())).toBe("hello\nhello\n");
});

test("a halt ends a running call and background processes, and keeps the files", async () => {
  const running = run("sleep 300 & echo kept >halted; sleep 300");
  await until(() => file("halted"));
  await hand.request({ method: "halt", sandbox });
  expect(await running).toContain("killed");
  expect(await run("cat halted; pgrep -c sleep")).toMatch(/^kept\n0\n/);
});

test("a purge leaves no byte of a forgotten call", async () => {
  const holders = () => execFileSync("sh", ["-c", 'grep -rl -D skip "private words" "$0" || true', data]).toString();
  await run(`printf '%s words' private`);
  expect(holders()).toContain("journal");
  await hand.request({ method: "forget", session, call_ids: [`c${calls}`] });
  await hand.request({ method: "purge" });
  expect(holders()).toBe("");
});
