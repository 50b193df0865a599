import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { madeOnce } from "../../src/hand/drivers/furniture.ts";
import { Channel } from "../../src/hand/drivers/jailed/channel.ts";
import { Line } from "../../src/hand/drivers/jailed/line.ts";
import { Marks } from "../../src/hand/drivers/jailed/marks.ts";
import { Output } from "../../src/hand/drivers/jailed/output.ts";
import { Switchboard } from "../../src/hand/drivers/jailed/switchboard.ts";
import { clockKeeper, correctionMs } from "../../src/hand/drivers/microvm/clock.ts";
import { qemu } from "../../src/hand/drivers/microvm/machine.ts";
import { limits } from "../../src/protocol/limits.ts";
import { fakeTimers } from "../support/fake-timers.ts";
import { scratchFolder } from "../support/processes.ts";

test("marks divide a stream the same way wherever it is cut, and whatever else it holds", async () => {
  const marks = new Marks();
  const prefix = marks.closed.subarray(0, -3);
  const nearMiss = fc
    .nat(prefix.length - 1)
    .map((length) => Buffer.concat([prefix.subarray(0, length), Buffer.from("!")]));
  const output = fc.array(fc.oneof(nearMiss, fc.uint8Array())).map((parts) => Buffer.concat(parts));
  await fc.assert(
    fc.property(output, fc.nat(255), fc.integer({ min: 1, max: 40 }), (bytes, status, size) => {
      const stream = Buffer.concat([bytes, prefix, Buffer.from(`${status}`.padStart(3, "0")), marks.closed]);
      const pieces = [];
      let held = Buffer.alloc(0);
      for (let at = 0; at < stream.length; at += size) {
        const split = marks.split(Buffer.concat([held, stream.subarray(at, at + size)]));
        pieces.push(...split.pieces);
        held = split.rest;
        expect(held.length).toBeLessThan(marks.closed.length);
      }
      expect([Buffer.concat(pieces.slice(0, -2)), ...pieces.slice(-2)]).toEqual([bytes, { status }, "closed"]);
    }),
  );
});

describe("what a guest sends is bounded", () => {
  async function guestCalls(switchboard: Switchboard, words: string): Promise<Socket> {
    const server = createServer({ allowHalfOpen: true }, switchboard.accept);
    await once(server.listen(0, "127.0.0.1"), "listening");
    const guest = connect(server.address().port, "127.0.0.1").on("error", () => {});
    onTestFinished(() => {
      guest.destroy();
      server.close();
    });
    guest.resume().write(words);
    return guest;
  }
  const closing = (socket: Socket) => new Promise((resolve) => socket.on("close", () => resolve("closed")));

  test("a connection that nobody expects is dropped", async () => {
    expect(await closing(await guestCalls(new Switchboard(), "stranger\n"))).toBe("closed");
  });

  test("guestLineBytesMax: a connection's name, and an answer", async () => {
    const longest = "x".repeat(limits.guestLineBytesMax);
    const switchboard = new Switchboard();
    const called = switchboard.expect(longest);
    expect(await closing(await guestCalls(switchboard, `${longest}x\n`))).toBe("closed");
    const guest = await guestCalls(switchboard, `${longest}\n`);
    const line = new Line(await called, () => {});
    const answer = (words) => guest.write(`${words}\n`) && line.ask("time");
    expect([await answer(longest), await answer(`${longest}x`)]).toEqual([longest, undefined]);
  });

  test("guestStrangersMax: one more is dropped, and the others can still name themselves", async () => {
    const switchboard = new Switchboard();
    const names = Array.from({ length: limits.guestStrangersMax }, (_, n) => `${n}`);
    const sockets = [...names, "one more"].map(() => new PassThrough());
    for (const socket of sockets) switchboard.accept(socket);
    expect(sockets.pop().destroyed).toBe(true);
    const called = Promise.all(names.map((name) => switchboard.expect(name)));
    for (const [n, socket] of sockets.entries()) socket.write(`${n}\n`);
    expect((await called).map((socket) => sockets.indexOf(socket))).toEqual([...names.keys()]);
  });

  test("guestAnswerMs: a guest that is late is ended", async () => {
    const switchboard = new Switchboard();
    const called = switchboard.expect("init");
    const guest = await guestCalls(switchboard, "init\n");
    let ended = false;
    const line = new Line(await called, () => (ended = true));
    fakeTimers();
    const answerAfter = async (ms) => {
      const answer = line.ask("time");
      vi.advanceTimersByTime(ms);
      guest.write("noon\n");
      return [await answer, ended];
    };
    expect(await answerAfter(limits.guestAnswerMs - 1)).toEqual(["noon", false]);
    expect(await answerAfter(limits.guestAnswerMs)).toEqual([undefined, true]);
  });

  test.each(["one\nunasked\n", "x".repeat(limits.guestLineBytesMax + 1)])(
    "the answer %j ends the guest",
    async (words) => {
      const switchboard = new Switchboard();
      const called = switchboard.expect("init");
      const guest = await guestCalls(switchboard, "init\n");
      let ended = false;
      const line = new Line(await called, () => (ended = true));
      guest.write("noon\n");
      expect(await line.ask("time")).toBe("noon");
      guest.write(words);
      expect([await line.ask("time"), ended]).toEqual([undefined, true]);
    },
  );
});

describe("a jailed guest's pipes", () => {
  /** The test is the guest: it ends each command, and says whether something goes on holding its pipes. */
  function channelOf() {
    const marks = new Marks();
    const relays = [];
    const openSlot = async (id) => {
      relays[id] = [new PassThrough(), new PassThrough()];
      const [stdout, stderr] = relays[id].map((relay) => new Output(relay, marks, () => {}));
      return { id, stdout, stderr };
    };
    let started;
    const supervisor = { tell: (order) => started(relays[order.split(" ")[1]]), ask: async () => "killed" };
    const channel = new Channel({ scripts: scratchFolder(), supervisor, openSlot, over: new AbortController().signal });
    async function begin() {
      const [stop, printed] = [new AbortController(), []];
      const pipes = new Promise((resolve) => (started = resolve));
      const stdout = (chunk) => printed.push(`${chunk}`);
      const status = channel.run({ script: "", stdout, stderr() {}, signal: stop.signal });
      return { pipes: await pipes, status, stop, printed };
    }
    async function run({ lingers }) {
      const { pipes, status } = await begin();
      for (const pipe of pipes) pipe.write(Buffer.concat([marks.closed.subarray(0, -3), Buffer.from("000")]));
      await status;
      if (!lingers) for (const pipe of pipes) pipe.write(marks.closed);
      await vi.advanceTimersByTimeAsync(limits.guestDrainMs);
      return pipes;
    }
    fakeTimers();
    return { begin, run };
  }

  test("lingeringPipesMax: the oldest are dropped for more, and not for a command that leaves nothing", async () => {
    const { run } = channelOf();
    const held = [];
    while (held.length < limits.lingeringPipesMax) held.push(...(await run({ lingers: true })));
    await run({ lingers: false });
    expect(held.filter(({ destroyed }) => destroyed)).toEqual([]);
    await run({ lingers: true });
    expect(held.flatMap(({ destroyed }, at) => (destroyed ? at : []))).toEqual([0, 1]);
  });

  test("guestDrainMs: a killed command's output is taken until then", async () => {
    const { pipes, status, stop, printed } = await channelOf().begin();
    stop.abort();
    await vi.advanceTimersByTimeAsync(limits.guestDrainMs - 1);
    pipes[0].write("in time");
    await vi.advanceTimersByTimeAsync(1);
    expect(await status).toBeNull();
    pipes[0].write("late");
    await vi.advanceTimersByTimeAsync(1);
    expect(printed).toEqual(["in time"]);
  });
});

test("what was left half made is not shared with guests", () => {
  const path = join(scratchFolder(), "shared");
  const cutShort = (draft) => {
    writeFileSync(draft, "half");
    throw new Error("the disk is full");
  };
  expect(() => madeOnce(path, cutShort)).toThrow("full");
  madeOnce(path, (draft) => writeFileSync(draft, "whole"));
  expect(readFileSync(madeOnce(path, cutShort), "utf8")).toBe("whole");
});

describe("a microVM", () => {
  test("clockErrorMsMax: has its clock moved only by an error that a slow answer cannot explain", () => {
    expect([1000, 1400, 1510, Number.NaN].map((shown) => correctionMs(shown, 1000, 1500))).toEqual([0, 0, 0, 0]);
    const edges = [999, 1000, 1500, 1501].map((ms) => ms + Math.sign(ms - 1250) * limits.clockErrorMsMax);
    expect(edges.map((shown) => correctionMs(shown, 1000, 1500) !== 0)).toEqual([true, false, false, true]);
    expect([250, 2250].map((shown) => correctionMs(shown, 1000, 1500))).toEqual([1000, -1000]);
  });

  test("that has lost an hour gets it back, and is then left alone", async () => {
    const asked = [];
    const keep = clockKeeper({ ask: async (order) => (asked.push(order) ? `${Date.now() / 1000 - 3600}` : "") });
    await Promise.all([keep(), keep()]);
    expect(asked).toEqual(["time", expect.stringMatching(/^step 3(599|600)\.\d+$/)]);
  });

  test("clockCheckMs: is asked the time again only after that long", async () => {
    fakeTimers("Date");
    const ask = vi.fn(async () => `${Date.now() / 1000}`);
    const keep = clockKeeper({ ask });
    const counts = [];
    for (const ms of [0, limits.clockCheckMs - 1, 1]) {
      vi.advanceTimersByTime(ms);
      await keep();
      counts.push(ask.mock.calls.length);
    }
    expect(counts).toEqual([1, 1, 2]);
  });

  test("vmMemoryBytes, vmKernelBytes, vmCpusMax: is sized by its quotas, within what the host has", () => {
    const size = (quotas, cores = 4) => {
      const args = qemu({ quotas }, { accelerator: "tcg", cores, tscKhz: 1, openFilesMax: 1024 });
      return ["-m", "-smp"].map((flag) => args[args.indexOf(flag) + 1]);
    };
    expect([{}, { memory_mb: 64, cpus: 1.5 }, { cpus: 100 }].map((quotas) => size(quotas))).toEqual([
      ["4224M", "1"],
      ["192M", "2"],
      ["4224M", "4"],
    ]);
    expect([7, 8, 9].map((cpus) => size({ cpus }, 64)[1])).toEqual(["7", "8", "8"]);
  });
});
