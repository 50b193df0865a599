/** @module-tag slow */
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { lastingPort } from "../../scripts/cluster/launch.ts";
import { Door } from "../../src/hand/joining/door.ts";
import { Identity } from "../../src/hand/joining/identity.ts";
import { Membership } from "../../src/hand/joining/membership.ts";
import { openAnnouncement, sealWelcome } from "../../src/hand/joining/seals.ts";
import { dialPinned, fingerprintOf } from "../../src/net/pinned.ts";
import { selfSigned } from "../../src/net/self-signed.ts";
import { splice } from "../../src/net/splice.ts";
import { handProtocol } from "../../src/protocol/hand.ts";
import { limits } from "../../src/protocol/limits.ts";
import { quotas } from "../../src/protocol/sandbox.ts";
import { HandLink } from "../../src/sandboxes/hands/link.ts";
import { lowering } from "../support/lowered.ts";
import { listen, onLoopback } from "../support/network.ts";
import { obedient, output } from "../support/obedient.ts";
import { scratchFolder } from "../support/processes.ts";
import { Rig } from "../support/rig.ts";
import { bound, edge, times } from "./support.ts";

// The parts with which a hand joins and is dialled, in this process, around a hand that runs nothing.

const token = randomBytes(32).toString("base64");
const { privateKey } = generateKeyPairSync("ed25519");
const never = new AbortController().signal;
const unenforced = Object.fromEntries(quotas.keyof().options.map((name) => [name, "none"]));
const info = {
  protocol: handProtocol,
  journal: "jrnl_hollow",
  drivers: [
    { name: "bubblewrap", isolation: "bubblewrap", unavailable: null, quotas: unenforced, shows_volumes: false },
  ],
  tools: [],
};

function hollowHand(answers = {}) {
  const load = { running: 0, paused: 0, stopped: 0, warm: 0, calls: 0 };
  const all = { hello: () => info, list: () => ({ sandboxes: [], pools: [] }), sessions: () => [], ...answers };
  return {
    info: () => info,
    load: () => load,
    interrupt: async () => {},
    answer: async ({ method }) => all[method]?.() ?? null,
  };
}

async function joined(hand, url: string, { port = 0, advertised = port || undefined } = {}) {
  const said: string[] = [];
  const where = { host: "127.0.0.1", port, advertised: { host: "127.0.0.1", port: advertised } };
  const terms = { urls: [url], ...where, labels: { team: "hollow" }, capacity: 1, version: "0" };
  const identity = await Identity.open(scratchFolder());
  const membership = new Membership(terms, { hand, identity, token, say: (line) => said.push(line) });
  await membership.join(never);
  return { membership, said };
}

/** A door, and a server's link to it. */
async function linked(hand) {
  const identity = await Identity.open(scratchFolder());
  identity.trust(fingerprintOf(privateKey));
  const port = await new Door(hand, identity).open("127.0.0.1", 0);
  const endpoint = { address: `127.0.0.1:${port}`, fingerprint: fingerprintOf(identity.key) };
  const credentials = await selfSigned(privateKey, "Drover server");
  return {
    port,
    link: new HandLink(
      info.journal,
      (signal) => dialPinned(endpoint, credentials, signal),
      () => {},
    ),
  };
}

test("handStoreMs, drainLookMs: a draining hand keeps announcing itself, and leaves with what is not stored by then", async () => {
  const leaving = [limits.handStoreMs / 3, 2 * limits.handStoreMs].map(async (storedAfterMs) => {
    let heard = 0;
    async function welcome(request, response) {
      const { said } = await openAnnouncement(await text(request), token);
      heard++;
      const terms = { servers: "theirs", lost_after_ms: limits.handLostMs, drain_ms: 0, staying: 0 };
      response.end(await sealWelcome({ ...terms, answers: said.sent_at }, token));
    }
    using server = await onLoopback(createHttpServer((request, response) => void welcome(request, response)));
    const hand = hollowHand();
    const { membership, said } = await joined(hand, `http://127.0.0.1:${server.port}`);
    const [start, before] = [performance.now(), heard];
    hand.load().stopped = 1;
    void setTimeout(storedAfterMs, undefined, { ref: false }).then(() => (hand.load().stopped = 0));
    await membership.leave();
    const tookMs = performance.now() - start;
    expect(tookMs).toBeGreaterThan(Math.min(storedAfterMs, limits.handStoreMs) * 0.99);
    expect(heard - before).toBeLessThan(3 + tookMs / limits.drainLookMs);
    // More often than its beats.
    expect(heard - before).toBeGreaterThan(3 + (tookMs / limits.handLostMs) * limits.handBeatsMissed);
    return said.at(-1);
  });
  expect(await Promise.all(leaving)).toEqual([
    "Left, with every sandbox stored.",
    "Left. Sandboxes whose files stay in this folder: 1.",
  ]);
});

bound(
  "handBeatsMissed",
  "a request outlasts fewer beats without a byte",
  /stopped answering/,
  async (beats) => {
    const thawed = Promise.withResolvers();
    using link = (await linked(hollowHand({ ping: () => thawed.promise, load: () => thawed.promise }))).link;
    await link.connect();
    const asking = link.request({ method: "load" });
    // The first beat still hears the greeting.
    times(1 + beats, () => link.beat());
    thawed.resolve("answered");
    expect(await asking).toBe("answered");
  },
  { at: limits.handBeatsMissed - 1 },
);

edge("handConnectionsMax", "a further connection is dropped", async (count, isPast) => {
  using _ = lowering({ handDialMs: 600_000 });
  const { port, link } = await linked(hollowHand());
  using sockets = new DisposableStack();
  sockets.use(link);
  for (let open = 1; open < count; open++)
    await once(
      sockets.adopt(connect(port, "127.0.0.1"), (socket) => socket.destroy()),
      "connect",
    );
  await link.connect();
  expect(link.isReachable).toBe(!isPast);
});

test("placementsPerCallMax: a call is placed again when its hand's connection breaks, but only so often", async () => {
  await using rig = await new Rig().start({ env: { DROVER_HAND_TOKEN: token } });
  const [port, sockets] = [await lastingPort(), new Set<Socket>()];
  const relay = createServer((socket) => sockets.add(socket) && splice(socket, connect(port, "127.0.0.1"))).unref();
  let breaks = 0;
  function open() {
    if (breaks-- > 0) for (const socket of sockets) socket.destroy();
    throw new Error("it has got through");
  }
  const { membership } = await joined(hollowHand({ open }), rig.server.url, { port, advertised: await listen(relay) });
  const stop = new AbortController();
  using _ = { [Symbol.dispose]: () => stop.abort() };
  void membership.stay(stop.signal);

  const session = await rig.sessionIn({ hand_labels: { team: "hollow" } }, obedient);
  const intents = async () => (await session.facts("tool.started")).length;
  breaks = limits.handAttempts;
  expect(await output(session, "true")).toContain("it has got through");
  const before = await intents();
  breaks = Infinity;
  expect(await output(session, "true")).toContain("it keeps losing its hand");
  expect((await intents()) - before).toBe(limits.placementsPerCallMax);
});
