/** @module-tag slow */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { limits } from "../../src/protocol/limits.ts";
import { ReconnectingHand } from "../../src/sandboxes/hand-client.ts";
import { dialLocalHand } from "../../src/sandboxes/local-hand.ts";
import { Forgetting } from "../../src/tools/sandbox/forgetting.ts";
import { lowering } from "../support/lowered.ts";
import { cleanEnv, isAlive, scratchFolder, until } from "../support/processes.ts";
import { bound, deadline } from "./support.ts";

/** A data folder, whose hand is ended with it. */
function machine(modules: (data: string) => string[] = () => []) {
  const data = scratchFolder();
  const paths = modules(data);
  const pid = () => until(() => Number(readIfThere(join(data, "hand", "hand.pid"))));
  return {
    pid,
    dial: () => dialLocalHand(data, cleanEnv(data), paths),
    async [Symbol.asyncDispose]() {
      const last = await pid();
      process.kill(last, "SIGTERM");
      await until(() => !isAlive(last));
      await removeTree(data);
    },
  };
}

function readIfThere(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

deadline("handStartMs", /started/, /the hand did not start/, async (waitMs) => {
  await using slow = machine((data) => {
    // It counts from the start of the process, so that a busy machine adds nothing.
    const wait = `await new Promise((resolve) => setTimeout(resolve, ${waitMs} - performance.now()))`;
    writeFileSync(join(data, "slow.mjs"), `${wait}; export default () => ({});`);
    return [join(data, "slow.mjs")];
  });
  (await slow.dial()).destroy();
  return "started";
});

test.concurrent("handGraceMs: a server that is back within it finds the same hand, which otherwise exits", async () => {
  await using local = machine();
  (await local.dial()).destroy();
  const first = await local.pid();
  await setTimeout(limits.handGraceMs / 6);
  (await local.dial()).destroy();
  const left = performance.now();
  expect(await local.pid()).toBe(first);
  await until(() => !isAlive(first), 3 * limits.handGraceMs, 200);
  expect(performance.now() - left).toBeGreaterThan(limits.handGraceMs * 0.99);
  (await local.dial()).destroy();
  expect(await local.pid()).not.toBe(first);
});

test("handStartLookMs: a hand that has started is found at the next look", async () => {
  using _ = lowering({ handStartLookMs: 5000 });
  await using local = machine();
  const start = performance.now();
  (await local.dial()).destroy();
  expect(performance.now() - start).toBeGreaterThan(limits.handStartLookMs * 0.99);
});

bound("handAttempts", "a request is made on so many connections", /connection to the hand broke/, async (needed) => {
  await using local = machine();
  let dialled = 0;
  const hand = new ReconnectingHand(async () => {
    const socket = await local.dial();
    // The first reply is the greeting, and the second would be the answer.
    if (++dialled < needed) socket.once("data", () => process.nextTick(() => socket.destroy()));
    return socket;
  });
  expect(await hand.request({ method: "load" })).toMatchObject({ calls: 0 });
});

test("forgetDelayMs: a hand is told then, and at once of all that was logged meanwhile", () => {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const [forgetting, session] = [new Forgetting(), { tenant: "default", id: "sesn_1" }];
  const hand = { request: vi.fn(async () => null) };
  for (const [id, thenMs] of Object.entries({ a: limits.forgetDelayMs - 1, b: 1, c: limits.forgetDelayMs })) {
    forgetting.note(session, id, hand);
    forgetting.forget(session, [id]);
    vi.advanceTimersByTime(thenMs);
  }
  expect(hand.request.mock.calls.map(([{ call_ids }]) => call_ids)).toEqual([["a", "b"], ["c"]]);
});
