import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Node, Nodes } from "../../scripts/cluster/nodes.ts";
import { type Postgres, startPostgres } from "../../scripts/cluster/postgres.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { aim, cellsOf, envFor, hasCopy, idOf } from "../support/hands.ts";
import { downloaded, obedient, order, output } from "../support/obedient.ts";
import { descendantsOf, isAlive, scratchFolder, until } from "../support/processes.ts";
import { Rig, resultsOf, TestSession, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

// Each test has hands of its own, told apart by a label, so that they can fail side by side.

const lostAfterSeconds = 4;
const [rig, other] = [new Rig(), new Rig()];
const folder = scratchFolder();
let postgres: Postgres;
let nodes: Nodes;

beforeAll(async () => {
  mkdirSync(join(folder, "blobs"));
  postgres = await startPostgres(join(folder, "postgres"), { fsync: "off" });
  const shared = { DROVER_DATABASE_URL: postgres.url, DROVER_BLOB_URL: `file://${join(folder, "blobs")}` };
  const hands = { lost_after_seconds: lostAfterSeconds, wait_seconds: 10, drain_seconds: 3 };
  const config = { hands, sandboxes: { pool_max: 0 } };
  nodes = new Nodes({ folder, env: { ...shared, ...envFor((await rig.model.start()).url) }, config });
  aim(rig, await nodes.addServer());
  aim(other, await nodes.addServer());
});

afterAll(async () => {
  await nodes[Symbol.asyncDispose]();
  await postgres[Symbol.asyncDispose]();
  rig.model.stop();
  for (const { output } of [...nodes.servers, ...nodes.hands]) {
    expect(output).not.toMatch(/^\s+at |Warning/m);
    expect(output).not.toContain(nodes.env.DROVER_HAND_TOKEN);
  }
  await removeTree(folder);
});

/** One at a time, as a hand is named by how many there are. */
let adding: Promise<unknown> = Promise.resolve();
function addHand(team: string, ...more: string[]): Promise<Node> {
  const added = adding.then(() => nodes.addHand(["--label", `team=${team}`, ...more]));
  adding = added;
  return added;
}

const sessionOf = (team: string, more = {}) => rig.sessionIn({ hand_labels: { team }, ...more }, obedient);
const listed = async (hand: Node, through = rig) =>
  (await through.http("GET", "/drover/v1/hands")).body.data.find(({ id }) => id === idOf(hand));
const becomes = (hand: Node, state: string) => until(async () => (await listed(hand))?.state === state);
const workspaceOf = (hand: Node, session: TestSession) =>
  join(hand.data, "sandboxes", "default", session.sandboxId, "volume", "files", "workspace");
const journalled = (hand: Node, text: string) =>
  ["journal.sqlite", "journal.sqlite-wal"].some((name) => readFileSync(join(hand.data, name)).includes(text));

/** Returns once the command has got as far as `touch begun`. */
async function begin(session: TestSession, hand: Node, command: string): Promise<void> {
  await session.send(userMessage(order("bash", { command })));
  await until(() => existsSync(join(workspaceOf(hand, session), "begun")));
}

test.concurrent("a hand is killed in mid-command: the session goes on elsewhere with its files, and the hand catches up", async () => {
  const first = await addHand("kill");
  const session = await sessionOf("kill");
  const { environment_id } = await session.retrieve();
  const erased = await rig.session(obedient, { session: { environment_id, drover: { end_user: "ann" } } });
  await output(session, "echo kept > a; export KEPT=yes");
  await output(erased, "true");
  const second = await addHand("kill");
  await begin(erased, first, "touch begun; sleep 300");
  await begin(session, first, "echo once >> a; touch begun; sleep 300");

  const processes = descendantsOf(first.running?.child.pid ?? 0);
  expect(processes.map(({ command }) => command).join()).toContain("sleep");
  await first.stop("SIGKILL");
  await until(() => !processes.some(({ pid }) => isAlive(pid)));
  expect(resultsOf(await session.settled()).at(-1)).toMatch(/unknown/);
  const after = await output(session, "cat a; echo $KEPT");
  expect(after).toMatch(/^kept\nyes\n/);
  expect(after).toMatch(/rebuilt from its last checkpoint.*What these calls changed is lost: bash .*echo once/s);
  expect(await session.sandbox()).toMatchObject({ hand_id: idOf(second) });
  await becomes(first, "lost");

  await erased.settled();
  const erasedCall = (await erased.facts("tool.started"))[1].call_id;
  const erasure = (await rig.http("POST", "/drover/v1/erasures", { end_user: "ann" })).body;
  await until(async () => (await rig.http("GET", `/drover/v1/erasures/${erasure.id}`)).body.completed_at);
  expect(journalled(first, erasedCall)).toBe(true);
  const id = idOf(first);
  await first.start();
  expect(first.output.match(/joined as \w+/g)).toEqual([`joined as ${id}`, `joined as ${id}`]);
  await until(() => cellsOf(first).length === 0 && !journalled(first, erasedCall));
  expect(await output(session, "cat a")).toBe("kept\n");

  await rig.client.beta.sessions.delete(session.id);
  await until(() => cellsOf(second).length === 0);
  await first.stop();
  const calls = `const db = new (require("node:sqlite").DatabaseSync)(process.argv[1]);
    console.log(db.prepare("select count(*) as n from calls").get().n)`;
  expect(execFileSync(process.execPath, ["-e", calls, join(first.data, "journal.sqlite")]).toString()).toBe("0\n");
  expect((await rig.http("DELETE", `/drover/v1/hands/${idOf(second)}`)).status).toBe(409);
  expect((await rig.http("DELETE", `/drover/v1/hands/${id}`)).status).toBe(200);
  expect(await listed(first, other)).toBeUndefined();
});

test.concurrent("a frozen hand that returns runs nothing late and never serves its old copy, even when the sandbox comes back", async () => {
  const first = await addHand("freeze");
  const session = await sessionOf("freeze");
  await output(session, "echo 1 > n");
  const blocked = await sessionOf("freeze");
  await output(blocked, "sleep 300 &");
  // Its brain has the sandbox open, so its next call goes straight into the frozen hand's socket.
  const frozen = Promise.withResolvers();
  const thinking = () => frozen.promise.then(() => ({ calls: [bash("touch late")] }));
  const late = await rig.sessionIn({ hand_labels: { team: "freeze" } }, steps(bash("touch begun"), thinking));
  const lateTurn = late.turn();
  await until(() => late.requests.length === 2);
  const second = await addHand("freeze");

  first.signal("SIGSTOP");
  frozen.resolve();
  expect(await output(session, "echo 2 >> n; cat n")).toMatch(/^1\n2\n/);
  expect(hasCopy(second, session)).toBe(true);
  // On a slow machine the silence may be noticed first, and the call then runs elsewhere.
  expect(resultsOf(await lateTurn)[1]).toMatch(hasCopy(second, late) ? /rebuilt/ : /unknown/);
  const block = await rig.http("POST", "/drover/v1/blocks", { kind: "session", target: blocked.id });
  expect(block.body.enforced_at).toEqual(expect.any(String));
  expect(await blocked.sandbox()).toMatchObject({ state: "unreachable", hand_id: idOf(first) });
  first.signal("SIGCONT");
  await until(async () => (await blocked.sandbox()).state === "stopped");
  await until(() => !hasCopy(first, session));
  expect(existsSync(join(workspaceOf(first, late), "late"))).toBe(false);

  await becomes(first, "connected");
  const { body } = await other.http("POST", `/drover/v1/hands/${idOf(second)}/drain`);
  expect(body).toMatchObject({ id: idOf(second), state: "draining" });
  await until(() => !hasCopy(second, session));
  expect(await output(session, "cat n")).toBe("1\n2\n");
  expect(await session.sandbox()).toMatchObject({ hand_id: idOf(first) });
  expect((await rig.http("DELETE", `/drover/v1/hands/${idOf(second)}/drain`)).body.state).toBe("connected");

  // One that is busy goes between two of its calls, and its model notices nothing.
  const counts = Array.from({ length: 12 }, (_, index) => `${index + 1}\n`);
  const count = bash("echo >> c; wc -l < c");
  const draining = async () => {
    expect(hasCopy(second, busy)).toBe(true);
    await other.http("POST", `/drover/v1/hands/${idOf(second)}/drain`);
    await becomes(second, "draining");
    return { calls: [count] };
  };
  const script = steps(...counts.map((_, index) => (index === 5 ? draining : count)));
  const busy = await rig.sessionIn({ hand_labels: { team: "freeze" } }, script);
  expect(resultsOf(await busy.turn())).toEqual(counts);
  expect(await busy.sandbox()).toMatchObject({ hand_id: idOf(first) });
});

test.concurrent("SIGTERM lets a command end, stops one that does not, stores every sandbox and leaves", async () => {
  const first = await addHand("drain");
  const [brief, endless, idle] = [await sessionOf("drain"), await sessionOf("drain"), await sessionOf("drain")];
  await output(idle, "(sleep 0.2; echo background > b) &");
  await begin(endless, first, "touch begun; sleep 300");
  await until(() => existsSync(join(workspaceOf(first, idle), "b")));
  await begin(brief, first, "touch begun; sleep 1; echo ended | tee e");

  expect(await first.stop()).toBe(0);
  expect(first.output).toContain("Left, with every sandbox stored.");
  expect(cellsOf(first)).toEqual([]);
  expect(resultsOf(await brief.settled())).toEqual(["ended\n"]);
  expect(resultsOf(await endless.settled())[0]).toContain("its hand is shutting down");
  expect(await listed(first)).toMatchObject({ state: "left" });
  expect((await brief.facts("sandbox.checkpointed")).at(-1).checkpoints.at(-1)).toHaveProperty("tree");

  // The call is made while no hand fits, and runs when one has joined.
  const waiting = output(brief, "cat e");
  await until(async () => (await brief.facts("tool.started")).some(({ journal }) => journal === null));
  await addHand("drain");
  expect(await waiting).toBe("ended\n");
  expect(await output(idle, "cat b")).toBe("background\n");
  expect(await output(endless, "ls")).toMatch(/^begun\n/);
});

test.concurrent("a hand never has more than its capacity, and idle sandboxes make way", async () => {
  const hand = await addHand("small", "--capacity", "2");
  const sessions = await Promise.all([0, 1, 2, 3].map(() => sessionOf("small")));
  const through = (session: TestSession, index: number) =>
    index % 2 ? session : new TestSession(other, { id: session.id, drover: { sandboxes: [{}] } }, []);
  let most = 0;
  using _ = setInterval(() => (most = Math.max(most, sessions.filter((each) => hasCopy(hand, each)).length)), 5);
  const written = sessions.map((each, index) => output(through(each, index), `echo ${index} | tee n`));
  expect(await Promise.all(written)).toEqual(["0\n", "1\n", "2\n", "3\n"]);
  expect(most).toBe(2);
  for (const [index, each] of sessions.entries()) expect(await output(each, "cat n")).toBe(`${index}\n`);
  expect(await listed(hand)).toMatchObject({ capacity: 2, labels: { team: "small" }, host: { placed: 2 } });

  const busy = sessions.slice(2);
  for (const each of busy) await begin(each, hand, "touch begun; sleep 300");
  expect(await output(sessions[0], "true")).toContain("nothing was run: every hand that fits it is full");
  for (const each of busy) await each.exchange([{ type: "user.interrupt" }]);
  expect(await output(sessions[0], "cat n")).toBe("0\n");
});

test.concurrent("with no hand that fits, a call can be interrupted, and otherwise fails and says why", async () => {
  await adding;
  const session = await sessionOf("nobody");
  await session.send(userMessage(order("bash", { command: "true" })));
  await until(async () => (await session.facts("tool.started")).length > 0);
  expect(resultsOf(await session.exchange([{ type: "user.interrupt" }]))[0]).toContain("before it began");
  expect(await output(session, "true")).toContain("nothing was run: it needs a hand with the label team=nobody");
  await session.expectUsable();
});

test.concurrent("two servers work on one sandbox at once, and build its environment once", async () => {
  const hand = await addHand("pair");
  const session = await sessionOf("pair", { setup_script: "sleep 1; echo $RANDOM$RANDOM > built" });
  const { environment_id } = await session.retrieve();
  const builds = `/drover/v1/environments/${environment_id}/builds`;
  const begun = await Promise.all([rig, other].map((each) => each.http("POST", builds)));
  expect(begun[0].body.id).toBe(begun[1].body.id);
  const stamp = await output(session, "cat built");
  expect((await other.http("GET", builds)).body.data).toMatchObject([{ status: "succeeded" }]);

  // Each download has its server store a checkpoint, while the other's brain does too.
  const afar = new TestSession(other, await session.retrieve(), []);
  const counting = output(session, "for n in $(seq 40); do echo $n > n; sleep 0.03; done");
  const countIn = async (through: TestSession) => {
    const { status, body } = await through.drover("GET", "diff");
    expect(status, JSON.stringify(body)).toBe(200);
    return Number(/^\+(\d+)$/m.exec(body.data.find(({ path }) => path === "n")?.patch ?? "+0")?.[1]);
  };
  const watch = async (through: TestSession) => {
    for (let last = 0; last < 40; ) {
      const count = await countIn(through);
      expect(count || last).toBeGreaterThanOrEqual(last);
      last = count || last;
    }
  };
  await Promise.all([counting, watch(session), watch(afar)]);
  expect(readFileSync(join(await downloaded(afar), "n"), "utf8")).toBe("40\n");

  // A second sandbox finds the layer on the hand.
  const layers = join(hand.data, "sandboxes", ".layers", "default");
  const inodes = () => execFileSync("ls", ["-i", layers]).toString();
  const before = inodes();
  expect(await output(await rig.session(obedient, { session: { environment_id } }), "cat built")).toBe(stamp);
  expect(inodes()).toBe(before);
});

test("a tenant sees its own sandboxes on the hands, and nothing of their hosts", async () => {
  await rig.http("POST", "/drover/v1/tenants", { id: "guest", name: "Guest" });
  const made = await rig.http(
    "POST",
    "/drover/v1/keys",
    { name: "k", scopes: ["admin", "environments:read"] },
    { "anthropic-workspace-id": "guest" },
  );
  const asGuest = { "x-api-key": made.body.secret };
  const { data } = (await rig.http("GET", "/drover/v1/hands", undefined, asGuest)).body;
  expect(data.length).toBeGreaterThan(1);
  for (const hand of data) expect(hand).toMatchObject({ host: null, sandboxes: { running: 0, paused: 0, stopped: 0 } });
  expect((await rig.http("POST", `/drover/v1/hands/${data[0].id}/drain`, {}, asGuest)).status).toBe(403);
});

test("an outage of the database moves no sandbox", async () => {
  const session = await sessionOf("pair");
  await output(session, "touch /tmp/alive");
  await postgres.stop();
  await setTimeout(1500 * lostAfterSeconds);
  await postgres.start();
  await until(async () => (await rig.http("GET", "/drover/v1/hands")).status === 200);
  expect(await output(session, "ls /tmp")).toBe("alive\n");
});
