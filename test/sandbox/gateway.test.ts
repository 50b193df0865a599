import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { poolTarget } from "../../src/hand/pool.ts";
import { obedient, order, output, shell } from "../support/obedient.ts";
import { descendantsOf, isAlive, until } from "../support/processes.ts";
import { Rig, resultsOf, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();

const reaches = (session, state) => until(async () => (await session.sandbox()).state === state);
const handOf = async (own) => (await own.http("GET", "/drover/v1/hands")).body.data[0];
const cellsOf = (own) => readdirSync(join(own.server.data, "hand", "sandboxes", ".cells"));
const ticker = "while sleep 0.02; do echo >> ticks; done &";

test("the registry lists hands and sandboxes, with their state, capabilities and owner", async () => {
  const session = await rig.sessionIn({ quotas: { cpus: 1 } }, obedient);
  expect(await session.sandbox()).toMatchObject({
    state: "unplaced",
    hand_id: null,
    owner: session.id,
    session_ids: [session.id],
  });
  await shell(session, "sleep 300 &");
  const hand = await handOf(rig);
  expect(hand.drivers).toContainEqual({
    name: "bubblewrap",
    isolation: "bubblewrap",
    unavailable: null,
    shows_volumes: expect.any(Boolean),
    quotas: expect.any(Object),
  });
  expect(hand.sandboxes.running).toBeGreaterThan(0);
  expect((await rig.http("GET", "/drover/v1/sandboxes?limit=1")).body.data).toMatchObject([
    {
      id: session.sandboxId,
      state: "running",
      hand_id: hand.id,
      driver: "bubblewrap",
      quotas: { cpus: 1, memory_mb: 4096 },
      enforcement: hand.drivers[0].quotas,
    },
  ]);
  await rig.client.beta.sessions.delete(session.id);
  expect((await session.sandbox()).error.type).toBe("not_found_error");
});

test("a sandbox is paused while the model thinks, that time is not counted, and the next call does not notice", async () => {
  const thought = Promise.withResolvers();
  const session = await rig.session(steps(bash("touch /tmp/kept"), () => thought.promise, bash("ls /tmp")));
  await session.send(userMessage("go"));
  await reaches(session, "paused");
  const { usage } = await session.sandbox();
  await setTimeout(200);
  expect((await session.sandbox()).usage.awake_seconds).toBe(usage.awake_seconds);
  thought.resolve({ calls: [bash("ls /tmp")] });
  expect(resultsOf(await session.settled())).toEqual(["(no output)", "kept\n", "kept\n"]);
  expect((await session.sandbox()).usage.awake_seconds).toBeGreaterThan(usage.awake_seconds);
});

test("a background process keeps it awake while the model thinks, and is paused once the session has been idle", async () => {
  const thought = Promise.withResolvers();
  const session = await rig.sessionIn(
    { pause_after_seconds: 1 },
    steps(
      bash(ticker),
      () => thought.promise,
      bash("n=$(wc -l < ticks); until [ $(wc -l < ticks) -gt $n ]; do sleep 0.02; done"),
    ),
  );
  await session.send(userMessage("go"));
  // Each tick takes 20 ms or more, so this many are well past the limit.
  await until(() => session.file("ticks")?.length > 80);
  expect((await session.sandbox()).state).toBe("running");
  thought.resolve({ text: "ok" });

  await reaches(session, "paused");
  await setTimeout(100);
  const ticks = session.file("ticks");
  await setTimeout(200);
  expect(session.file("ticks")).toBe(ticks);
  expect(resultsOf(await session.turn())).toEqual(["(no output)"]);
  await rig.client.beta.sessions.delete(session.id);
});

test("an idle sandbox is released, and comes back unseen unless a process was lost", async () => {
  const session = await rig.sessionIn({ release_after_seconds: 1 }, obedient);
  await shell(session, "mkdir d; cd d; echo kept > f; export V=1");
  await reaches(session, "released");
  expect(existsSync(session.folder)).toBe(false);
  expect(await output(session, "cat f; echo $V; (sleep 0.3; echo late > g; sleep 300) &")).toBe("kept\n1\n");
  await until(() => session.file("d/g"));
  await reaches(session, "released");
  expect(await output(session, "cat g")).toMatch(
    /^late\n\n\[The sandbox was restored from its checkpoint. Any process that was running has ended/,
  );
});

test("work that comes at the deadline is never lost, and the deadline outlasts a restart", async () => {
  await using own = await new Rig().start({ config: { sandboxes: { release_after_seconds: 1 } } });
  const session = await own.session(obedient);
  let expected = "";
  for (const waitMs of [0, 960, 990, 1005, 1030]) {
    await setTimeout(waitMs);
    expected += `${waitMs}\n`;
    expect(await output(session, `echo ${waitMs} >> n; cat n`)).toBe(expected);
  }
  await session.send(userMessage(order("bash", { command: "touch begun; sleep 2; cat n" })));
  await until(() => session.file("begun") === "");
  await own.server.restart();
  expect(resultsOf(await session.settled()).at(-1)).toBe(expected);

  const hand = own.server.handPid;
  await own.server.stop();
  await until(() => !isAlive(hand));
  await own.server.start();
  await reaches(session, "released");
  expect(await output(session, "cat n")).toBe(expected);
  await session.expectUsable();
});

test("what has no record is gone after one sweep, and so is a sandbox whose session was deleted just before a kill", async () => {
  await using own = await new Rig().start({ config: { sandboxes: { pool_max: 0 } } });
  const [kept, doomed] = [await own.session(obedient), await own.session(obedient)];
  await shell(kept, "touch f");
  await shell(doomed, "sleep 3013 &");
  const root = join(own.server.data, "hand", "sandboxes");
  mkdirSync(join(root, ".cells", "stray"));
  writeFileSync(join(root, ".cells", "stray", "f"), "");
  symlinkSync("../.cells/stray", join(root, "default", "sbx_stray"));

  process.kill(own.server.handPid, "SIGSTOP");
  await own.client.beta.sessions.delete(doomed.id);
  await own.server.stop("SIGKILL");
  process.kill(own.server.handPid, "SIGCONT");
  await own.server.start();
  await expect.poll(() => cellsOf(own).length, { timeout: 20_000 }).toBe(1);
  expect(readdirSync(join(root, "default"))).toEqual([kept.sandboxId]);
  expect(descendantsOf(own.server.handPid).filter(({ command }) => command.includes("3013"))).toEqual([]);
  expect(await output(kept, "ls")).toBe("f\n");
});

test("a pool grows with the load, serves only its own environment, and leaves nothing behind", async () => {
  await using own = await new Rig().start();
  const warm = async () => (await handOf(own)).pools;
  const first = await own.sessionIn({ pool_max: 2 }, obedient);
  const { environment_id } = await first.retrieve();
  const another = () => own.session(obedient, { session: { environment_id } });
  expect(await warm()).toEqual([]);
  await shell(first, "touch mine /tmp/mine");
  await expect.poll(warm, { timeout: 20_000 }).toEqual([{ environment_id, driver: "bubblewrap", warm: 1 }]);

  const [spare] = cellsOf(own).filter(
    (cell) => !existsSync(join(own.server.data, "hand/sandboxes/.cells", cell, "volume/files/workspace/mine")),
  );
  const [second, stranger] = [await another(), await own.sessionIn({ pool_max: 0 }, obedient)];
  await shell(stranger, "true");
  expect(await output(second, "ls . /tmp; echo 2 > second")).toBe(".:\n\n/tmp:\n");
  expect(
    readFileSync(join(own.server.data, "hand/sandboxes/.cells", spare, "volume/files/workspace/second"), "utf8"),
  ).toBe("2\n");
  await Promise.all([1, 2, 3].map(async () => shell(await another(), "true")));
  await expect.poll(warm, { timeout: 20_000 }).toMatchObject([{ warm: 2 }]);

  const hand = own.server.handPid;
  await own.server.stop();
  await until(() => !isAlive(hand));
  expect(cellsOf(own).length).toBe(6);
});

test("a pool's size is the busiest ten seconds of the last five minutes", () => {
  const now = 600_000;
  expect(poolTarget([], now, 4)).toBe(0);
  expect(poolTarget([100_000, 100_001], now, 4)).toBe(0);
  expect(poolTarget([400_000, 500_000, 590_000], now, 4)).toBe(1);
  expect(poolTarget([400_000, 401_000, 409_000, 590_000], now, 4)).toBe(3);
  expect(poolTarget([400_000, 401_000, 409_000], now, 2)).toBe(2);
});

test("an operator can set the weakest driver allowed, and a driver that does not exist is refused", async () => {
  const create = (own, driver) => own.http("POST", "/v1/environments", { name: "e", drover: { driver } });
  expect((await create(rig, "docker")).body.error.message).toMatch(
    /^drover.driver: there is no driver named docker. The drivers are: bubblewrap/,
  );

  await using own = await new Rig().start();
  const session = await own.sessionIn({ driver: "bubblewrap" }, obedient);
  own.server.setup.config.sandboxes = { weakest_driver: "gvisor" };
  await own.server.restart("SIGTERM");
  expect((await create(own, "bubblewrap")).body.error.message).toContain("isolates less than gvisor");
  expect(await output(session, "touch f")).toMatch(
    /^No sandbox could be started, so nothing was run: the driver bubblewrap isolates less than gvisor/,
  );
  expect(existsSync(session.folder)).toBe(false);
  await session.expectUsable();
});
