import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { NotOpen } from "../../src/protocol/hand.ts";
import { ReconnectingHand } from "../../src/sandboxes/hand-client.ts";
import { dialLocalHand } from "../../src/sandboxes/local-hand.ts";
import { isAlive, scratchFolder, until } from "../support/processes.ts";

let data;
let hand;
let call;
const session = { tenant: "default", id: "sesn_1" };
const sandbox = { tenant: "default", id: "sbx_1" };
const blueprint = {
  environment_id: "env_1",
  driver: "bubblewrap",
  mounts: [],
  quotas: {},
  checkpoints: null,
  pool_max: 0,
};
const open = () => hand.request({ method: "open", sandbox, blueprint, layers: {} });
const pid = () => Number(readFileSync(join(data, "hand", "hand.pid"), "utf8"));
const file = (name) => join(data, "hand", "sandboxes", "default", sandbox.id, "volume/files/workspace", name);
const execute = (command, more = {}) =>
  hand.request({ method: "execute", ...call, sandbox, name: "bash", input: { command }, ...more });

beforeEach(async () => {
  data = scratchFolder();
  chmodSync(data, 0o700);
  hand = new ReconnectingHand(() => dialLocalHand(data, process.env));
  call = { session, epoch: 2, journal: (await hand.info()).journal, call_id: "c1" };
  await open();
});
afterEach(async () => {
  const running = pid();
  await hand.close();
  await until(() => !isAlive(running));
});

test("a known id attaches to the running command, or gets the stored result", async () => {
  const command = "echo x >> n; sleep 0.2; cat n";
  const outcomes = [
    ...(await Promise.all([execute(command), execute(command, { epoch: 3 })])),
    await execute(command, { epoch: 3 }),
  ];
  expect(outcomes.map(({ result }) => result.content[0].text)).toEqual(["x\n", "x\n", "x\n"]);
});

test("an older epoch is refused, even by the next hand and for a released id", async () => {
  await execute("echo x >> n");
  await hand.request({ method: "forget", session, call_ids: ["c1"] });
  process.kill(pid(), "SIGKILL");
  expect(await execute("echo x >> n", { epoch: 1 })).toEqual({ status: "stale" });
  expect(readFileSync(file("n"), "utf8")).toBe("x\n");
});

test("a call that was cancelled before it came never runs", async () => {
  expect(await hand.request({ method: "cancel", ...call })).toEqual({ status: "cancelled" });
  expect(await execute("touch f")).toEqual({ status: "cancelled" });
  expect(existsSync(file("f"))).toBe(false);
});

test("a call whose intent names another journal is not run", async () => {
  expect(await execute("touch f", { journal: "jrnl_other" })).toEqual({ status: "unknown" });
  expect(existsSync(file("f"))).toBe(false);
});

test("a destroyed sandbox does not come back, and a malformed request is refused", async () => {
  await execute("touch f");
  await hand.request({ method: "retire", session });
  await hand.request({ method: "destroy", sandbox });
  expect(await execute("touch f", { call_id: "c2", epoch: 9 })).toEqual({ status: "stale" });
  await expect(hand.request({ method: "destroy", sandbox: { tenant: "..", id: "x" } })).rejects.toThrow(
    /sandbox\.tenant/,
  );
  await expect(open()).rejects.toThrow(/destroyed/);
  expect(existsSync(file("."))).toBe(false);
});

test("a call for a sandbox that is not open is not recorded, and so can be sent again", async () => {
  const other = { ...sandbox, id: "sbx_2" };
  await expect(execute("echo ran", { sandbox: other })).rejects.toThrow(NotOpen);
  await hand.request({ method: "open", sandbox: other, blueprint, layers: {} });
  expect((await execute("echo ran", { sandbox: other })).result.content[0].text).toBe("ran\n");
});
