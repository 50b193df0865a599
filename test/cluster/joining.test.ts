import { createPrivateKey, generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { afterAll, beforeAll, expect, test } from "vitest";
import { lastingPort } from "../../scripts/cluster/launch.ts";
import { sealAnnouncement } from "../../src/hand/joining/seals.ts";
import { selfSigned } from "../../src/net/self-signed.ts";
import { handProtocol } from "../../src/protocol/hand.ts";
import { limits } from "../../src/protocol/limits.ts";
import { blobsOf, obedient, output } from "../support/obedient.ts";
import { dropRoot } from "../support/ordinary-user.ts";
import { cleanEnv, droverBin, launch, root, scratchFolder, statusField, until } from "../support/processes.ts";
import { Rig } from "../support/rig.ts";
import { ServerProcess } from "../support/server-process.ts";
import { StoredInFolder } from "../support/stored.ts";

// A single-machine server with one joined hand beside its local one. The hand runs as an ordinary user.

const token = randomBytes(32).toString("base64");
const rig = new Rig();
/** Only its folder and its way of running `drover` are used. */
const machine = new ServerProcess();
const overheard: Buffer[] = [];
const wiretap = createServer((socket) => {
  const onward = connect(Number(new URL(rig.server.url).port), "127.0.0.1");
  for (const [from, to] of [
    [socket, onward],
    [onward, socket],
  ])
    from
      .on("data", (bytes) => overheard.push(bytes))
      .on("error", () => to.destroy())
      .pipe(to);
});
let hand: ReturnType<typeof launch>;
let [id, port] = ["", 0];
let earlier;

beforeAll(async () => {
  await rig.start({ config: { hands: { lost_after_seconds: 3 }, sandboxes: { pool_max: 0 } } });
  earlier = await rig.sessionIn({ checkpoints: { enabled: false } }, obedient);
  await output(earlier, "touch before");
  rig.server.setup.env = { ...rig.server.setup.env, DROVER_HAND_TOKEN: token };
  await rig.server.restart("SIGTERM");
  await once(wiretap.listen(0, "127.0.0.1"), "listening");

  dropRoot(machine);
  writeFileSync(join(machine.home, "plotter.ts"), readFileSync(join(root, "examples", "plotter-tool.ts")));
  port = await lastingPort();
  const flags = ["--port", `${port}`, "--data", machine.data, "--label", "site=afar", "--module", "plotter.ts"];
  const joins = [await lastingPort(), wiretap.address().port].flatMap((each) => ["--join", `http://127.0.0.1:${each}`]);
  const [program, ...args] = [...machine.command, "hand", ...joins, ...flags];
  const env = cleanEnv(machine.home, { DROVER_HAND_TOKEN: token, DROVER_MASTER_KEY: "canary-master-key" });
  hand = launch(program, args, { cwd: machine.home, env });
  [, id] = await hand.printed(/joined as (\w+)/);
});

afterAll(async () => {
  hand.child.kill("SIGKILL");
  await hand.ended;
  wiretap.close();
  await rig[Symbol.asyncDispose]();
  await machine[Symbol.asyncDispose]();
});

async function refusal(args: string[], given = token): Promise<string> {
  const home = scratchFolder();
  const command = [droverBin, "hand", "--join", rig.server.url, "--port", "0", ...args];
  const env = cleanEnv(home, { DROVER_HAND_TOKEN: given });
  const { code, stderr } = await launch(process.execPath, command, { cwd: home, env }).ended;
  expect(code).not.toBe(0);
  expect(stderr).not.toMatch(/^\s+at /m);
  return stderr;
}

const identity = () => JSON.parse(readFileSync(join(machine.data, "identity.json"), "utf8"));

async function announce(changes: object, key = createPrivateKey(identity().key)) {
  const load = { running: 0, paused: 0, stopped: 0, warm: 0, calls: 0 };
  const own = { protocol: handProtocol, version: "0.0.1", sent_at: Date.now(), id, address: `127.0.0.1:${port}` };
  const offer = { trusts: identity().servers, state: "left", labels: {}, capacity: 1, drivers: [], tools: [], load };
  const sealed = await sealAnnouncement({ ...own, ...offer, ...changes }, key, token);
  return (await rig.http("POST", "/hands/announce", sealed)).body.error.message;
}

test("a hand joins beside the local one, and takes the sandboxes that need its labels or its tools", async () => {
  // The server's own connection to it may come a moment after it has joined.
  const data = await until(async () => {
    const { body } = await rig.http("GET", "/drover/v1/hands");
    return body.data.every(({ state }) => state === "connected") && body.data;
  });
  expect(data).toMatchObject([
    { is_local: true, state: "connected" },
    {
      id,
      state: "connected",
      labels: { site: "afar" },
      tools: [{ name: "plot" }],
      host: { address: `127.0.0.1:${port}` },
    },
  ]);
  const labelled = await rig.sessionIn({ hand_labels: { site: "afar" } }, obedient);
  const seen = await output(labelled, `cat /proc/*/environ /proc/*/cmdline; ls ${machine.data}`);
  expect(seen).toContain("No such file");
  expect(seen).not.toContain(token);
  expect(await labelled.sandbox()).toMatchObject({ hand_id: id });

  const plotting = await rig.session(obedient, { agent: { drover: { hand_tools: [{ name: "plot" }] } } });
  await output(plotting, "true");
  expect(await plotting.sandbox()).toMatchObject({ hand_id: id });
  expect(await output(earlier, "ls")).toBe("before\n");
  expect(await earlier.sandbox()).toMatchObject({ hand_id: data[0].id });
  const bad = await rig.http("POST", "/v1/environments", { name: "x", drover: { hand_labels: { site: "a b" } } });
  expect(bad.body.error.message).toContain("drover.hand_labels.site: must be");
});

test("the process that was started is the hand, holds no key of the servers', and never sends its token", () => {
  const { pid } = hand.child;
  expect(readFileSync(join(machine.data, "hand.pid"), "utf8")).toBe(`${pid}\n`);
  expect(statusField(pid, "Uid")).not.toBe(0);
  expect(readFileSync(`/proc/${pid}/environ`, "utf8")).not.toContain("canary-master-key");
  const traffic = Buffer.concat(overheard).toString();
  const layers = (text: string) =>
    (text.match(/[\w-]{40,}/g) ?? []).map((part) => Buffer.from(part, "base64url").toString()).join(" ");
  const readable = [traffic, layers(traffic), layers(layers(traffic))].join(" ");
  expect(readable).toContain('"site":"afar"');
  expect(readable).not.toContain(token);
});

test("a hand answers nobody but its servers, and no hand can speak for another", async () => {
  const { privateKey } = generateKeyPairSync("ed25519");
  for (const credentials of [{}, await selfSigned(privateKey, "Drover server"), identity()]) {
    const socket = connectTls({ host: "127.0.0.1", port, rejectUnauthorized: false, ...credentials });
    await once(socket, "secureConnect");
    const heard: Buffer[] = [];
    socket.on("data", (bytes) => heard.push(bytes) && socket.destroy()).on("error", () => {});
    socket.write(`${JSON.stringify({ n: 1, method: "list" })}\n`);
    await new Promise((resolve) => socket.on("close", resolve));
    expect(heard).toEqual([]);
  }
  expect(await announce({}, privateKey)).toContain("joined with another key");
  expect(await announce({ sent_at: Date.now() - 60_000 })).toContain("A later announcement of it is on record");
});

test("a hand that cannot join is told why", async () => {
  const cases = {
    "Its DROVER_HAND_TOKEN is not the server's": refusal([], "w".repeat(40)),
    "must have at least 32 characters": refusal([], "short"),
    "The server cannot reach it at 127.0.0.1": refusal(["--advertise", `127.0.0.1:${await lastingPort()}`]),
    [`Port ${port} of 127.0.0.1 is in use`]: refusal(["--port", `${port}`]),
    "Another hand is already using": refusal(["--data", machine.data]),
    "It must be NAME=VALUE": refusal(["--label", "gpu"]),
    [`It speaks protocol 99 (Drover 0.0.1), and the server ${handProtocol}`]: announce({ protocol: 99 }),
    "s ahead of the server's": announce({ sent_at: Date.now() + 3_600_000 }),
    "belongs to another installation": announce({ trusts: "0".repeat(64) }),
    "is already running at": announce({ address: `localhost:${port}` }),
  };
  for (const [reason, said] of Object.entries(cases)) expect(await said).toContain(reason);
  expect((await rig.http("GET", "/drover/v1/hands")).body.data).toHaveLength(2);
});

test("a checkpoint that could not be stored is stored later, with no further call", async () => {
  const session = await rig.sessionIn({ hand_labels: { site: "afar" } }, obedient);
  const blobs = join(rig.server.data, "blobs");
  await output(session, "echo 1 > n");
  renameSync(blobs, `${blobs}.away`);
  writeFileSync(blobs, "");
  expect(await output(session, "echo 2 >> n; cat n")).toBe("1\n2\n");
  expect((await session.facts("sandbox.checkpointed")).at(-1).checkpoints[0]).toHaveProperty("problem");
  rmSync(blobs);
  renameSync(`${blobs}.away`, blobs);

  // A server that starts looks at its hands at once.
  const stored = () => blobsOf(rig).some((blob) => blob.includes("1\n2\n"));
  expect(stored()).toBe(false);
  await rig.server.restart("SIGTERM");
  await until(stored);
  expect(await output(session, "cat n")).toBe("1\n2\n");
});

test("handListedMs: once the token has been changed, a hand that still runs can be shut out, and one that left long ago is forgotten", async () => {
  const forget = async () => (await rig.http("DELETE", `/drover/v1/hands/${id}`)).status;
  const listed = async () => (await rig.http("GET", "/drover/v1/hands")).body.data.map((each) => each.id);
  expect(await forget()).toBe(409);
  const left = `insert into hands (id, fingerprint, joined_at, seen_at, sent_at, behind, body)
    select ?, fingerprint, 0, ?, 0, 0, json_set(body, '$.id', ?, '$.state', 'left') from hands where id = ?`;
  const stored = new StoredInFolder(rig.server.data);
  await stored.query(left, "jrnl_long_ago", Date.now() - limits.handListedMs - 1, "jrnl_long_ago", id);
  await stored.query(left, "jrnl_lately", Date.now() - limits.handListedMs + 600_000, "jrnl_lately", id);
  rig.server.setup.env.DROVER_HAND_TOKEN = randomBytes(32).toString("base64");
  await rig.server.restart("SIGTERM");
  await hand.printed(/Its DROVER_HAND_TOKEN is not the server's/);
  await until(async () => !(await listed()).includes("jrnl_long_ago"));
  expect(await listed()).toEqual(expect.arrayContaining([id, "jrnl_lately"]));
  await rig.http("DELETE", "/drover/v1/hands/jrnl_lately");
  await until(async () => (await forget()) === 200);
  expect((await rig.http("GET", "/drover/v1/hands")).body.data).toMatchObject([{ is_local: true }]);
});
