/** @module-tag slow */
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { totalmem } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, describe, expect, test } from "vitest";
import { lastingPort } from "../../scripts/cluster/launch.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { sealAnnouncement } from "../../src/hand/joining/seals.ts";
import { splice } from "../../src/net/splice.ts";
import { handProtocol } from "../../src/protocol/hand.ts";
import { limits } from "../../src/protocol/limits.ts";
import { droverWith } from "../support/lowered.ts";
import { listen } from "../support/network.ts";
import { obedient, order, output } from "../support/obedient.ts";
import { cleanEnv, droverBin, isAlive, launch, scratchFolder, until } from "../support/processes.ts";
import { resultsOf, sharedRig, userMessage } from "../support/rig.ts";

// One server with the usual times. Each test has a real hand of its own, which it tells apart by a label.

const token = randomBytes(32).toString("base64");
const rig = sharedRig({ env: { DROVER_HAND_TOKEN: token }, config: { sandboxes: { pool_max: 0 } } });
const started = new AsyncDisposableStack();
afterAll(() => started.disposeAsync());

function startHand(team: string, { flags = ["--port", "0"], command = [process.execPath, droverBin] } = {}) {
  const home = started.adopt(scratchFolder(), removeTree);
  const data = join(home, "hand");
  const [program, ...args] = [...command, "hand", "--join", rig.server.url, "--data", data, "--label", `team=${team}`];
  const running = launch(program, [...args, ...flags], {
    cwd: home,
    env: cleanEnv(home, { DROVER_HAND_TOKEN: token }),
  });
  const pid = () => Number(readFileSync(join(data, "hand.pid"), "utf8"));
  started.defer(async () => {
    if (existsSync(join(data, "hand.pid")) && isAlive(pid())) process.kill(pid(), "SIGKILL");
    await running.ended;
  });
  return { ...running, data, pid };
}

async function joinedHand(...given: Parameters<typeof startHand>) {
  const hand = startHand(...given);
  const [, id] = await hand.printed(/joined as (\w+)/);
  const listed = async () => (await rig.http("GET", "/drover/v1/hands")).body.data.find((each) => each.id === id);
  await until(async () => (await listed()).state === "connected");
  return { ...hand, listed };
}

const sessionOf = (team: string) => rig.sessionIn({ hand_labels: { team } }, obedient);

/** Returns once the command has begun. */
async function running(team: string, { data }: { data: string }, command: string) {
  const session = await sessionOf(team);
  await session.send(userMessage(order("bash", { command: `touch begun; ${command}`, timeout_ms: 300_000 })));
  await until(() => existsSync(join(data, "sandboxes/default", session.sandboxId, "volume/files/workspace/begun")));
  return async () => resultsOf(await session.settled()).join();
}

/** The flags of a hand that is dialled through `pass`, which is given each connection and the way onward. */
async function behind(pass: (socket: Socket, onward: () => Socket) => unknown) {
  const port = await lastingPort();
  const relay = createServer((socket) =>
    pass(
      socket.on("error", () => {}),
      () => connect(port, "127.0.0.1"),
    ),
  ).unref();
  return ["--port", `${port}`, "--advertise", `127.0.0.1:${await listen(relay)}`];
}

describe.concurrent("at their real values", () => {
  test("handDrainMs: a command that ends within it is finished, and a longer one is stopped", async () => {
    const hand = await joinedHand("drain");
    const endless = await running("drain", hand, "sleep 290");
    const brief = await running("drain", hand, `sleep ${limits.handDrainMs / 3000}; echo ended`);
    const start = performance.now();
    hand.child.kill("SIGTERM");
    expect((await hand.ended).output).toContain("Left, with every sandbox stored.");
    expect(performance.now() - start).toBeGreaterThan(limits.handDrainMs);
    expect([await brief(), await endless()]).toEqual(["ended\n", expect.stringContaining("its hand is shutting down")]);
  });

  test("placementWaitMs: a call runs on a hand that joins within it, and otherwise fails", async () => {
    const start = performance.now();
    const [lucky, unlucky] = ["late", "never"].map(async (team) => output(await sessionOf(team), "echo ran"));
    await setTimeout(limits.placementWaitMs / 10);
    await joinedHand("late");
    expect([await lucky, await unlucky]).toEqual(["ran\n", expect.stringContaining("the label team=never")]);
    expect(performance.now() - start).toBeGreaterThan(limits.placementWaitMs);
  });

  test("handLostMs: a call outlasts a shorter silence of its hand, and is unknown after a longer one", async () => {
    const hand = await joinedHand("frozen");
    const brief = await running("frozen", hand, "sleep 2; echo ended");
    hand.child.kill("SIGSTOP");
    await setTimeout(limits.handLostMs / 3);
    hand.child.kill("SIGCONT");
    expect(await brief()).toBe("ended\n");

    const lost = await running("frozen", hand, "sleep 290");
    const start = performance.now();
    hand.child.kill("SIGSTOP");
    expect(await lost()).toContain("unknown");
    // It was last heard up to a beat before it froze.
    expect(performance.now() - start).toBeGreaterThan(limits.handLostMs * 0.75);
    await until(async () => (await hand.listed()).state === "lost");
  });

  test("handDialMs: a hand whose handshake takes less can join, and one whose takes longer cannot", async () => {
    const slowedBy = (ms: number) => behind(async (socket, onward) => splice(await setTimeout(ms, socket), onward()));
    await joinedHand("near", { flags: await slowedBy(limits.handDialMs / 5) });
    const far = startHand("far", { flags: await slowedBy(limits.handDialMs + 1000) });
    expect((await far.ended).stderr).toContain("nothing answered in time");
  });

  test("handGlanceMs: a hand that answers later is listed without its sandboxes", async () => {
    let delayMs = 0;
    const flags = await behind((socket, onward) => {
      const hand = onward().on("error", () => socket.destroy());
      let sent = Promise.resolve();
      hand.on("data", (bytes) => {
        sent = Promise.all([sent, setTimeout(delayMs)]).then(() => void socket.write(bytes));
      });
      socket.on("close", () => hand.destroy()).pipe(hand);
    });
    const hand = await joinedHand("slow", { flags });
    await output(await sessionOf("slow"), "sleep 290 &");
    const isListedWith = async (count: number) => {
      const { state, sandboxes } = await hand.listed();
      return state === "connected" && sandboxes.running + sandboxes.paused === count;
    };
    delayMs = limits.handGlanceMs / 4;
    await until(() => isListedWith(1));
    delayMs = limits.handGlanceMs + 500;
    await until(() => isListedWith(0));
    delayMs = 0;
  });
});

test("announcementBytesMax: a larger announcement is refused", async () => {
  const { privateKey } = generateKeyPairSync("ed25519");
  const load = { running: 0, paused: 0, stopped: 0, warm: 0, calls: 0 };
  const own = { protocol: handProtocol, version: "0", sent_at: Date.now(), id: "jrnl_large", address: "127.0.0.1:1" };
  // As it trusts no server yet, it is answered and not dialled.
  const offer = { trusts: null, state: "ready", labels: {}, capacity: 1, drivers: [], load };
  const sealed = (length: number) =>
    sealAnnouncement(
      { ...own, ...offer, tools: [{ name: "t", description: "x".repeat(length), input_schema: {} }] },
      privateKey,
      token,
    );
  // Its text is in base64 twice over.
  let length = Math.floor(((limits.announcementBytesMax - (await sealed(0)).length) * 9) / 16) - 3;
  while ((await sealed(length + 1)).length <= limits.announcementBytesMax) length++;
  const statusOf = async (body: string) =>
    (await fetch(`${rig.server.url}/hands/announce`, { method: "POST", body })).status;
  expect([await statusOf(await sealed(length)), await statusOf(await sealed(length + 1))]).toEqual([200, 413]);
});

test("handBytesPerSandbox, launcherLookMs: a hand's capacity follows its memory, and it ends at a look for its launcher", async () => {
  const launcher = `require("node:child_process").spawn(process.execPath, process.argv.slice(1), {
    stdio: ["ignore", "inherit", "inherit", "pipe"], env: { ...process.env, DROVER_LAUNCHER: process.pid } })`;
  const through = (bin: string) => ({ command: [process.execPath, "-e", launcher, bin] });
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const [, changed] = droverWith({ handBytesPerSandbox: Math.ceil(memory / 3), launcherLookMs: 3_600_000 });
  const hands = [await joinedHand("usual", through(droverBin)), await joinedHand("changed", through(changed))];
  const usual = Math.min(Math.ceil(memory / limits.handBytesPerSandbox), limits.sandboxesLiveMax);
  expect(await Promise.all(hands.map(({ listed }) => listed()))).toMatchObject([{ capacity: usual }, { capacity: 3 }]);

  for (const { child } of hands.toReversed()) await once(child.kill("SIGKILL") && child, "exit");
  await hands[0].ended;
  await setTimeout(4 * limits.launcherLookMs);
  expect(isAlive(hands[1].pid())).toBe(true);
});
