import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { Line } from "../../src/hand/drivers/jailed/line.ts";
import { Marks } from "../../src/hand/drivers/jailed/marks.ts";
import { Switchboard } from "../../src/hand/drivers/jailed/switchboard.ts";
import { clockKeeper, correctionMs } from "../../src/hand/drivers/microvm/clock.ts";
import { qemu } from "../../src/hand/drivers/microvm/machine.ts";
import { limits } from "../../src/protocol/limits.ts";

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

  test.each(["stranger\n", "x".repeat(limits.guestLineBytesMax + 1)])(
    "a connection named %j is dropped",
    async (name) => {
      expect(await closing(await guestCalls(new Switchboard(), name))).toBe("closed");
    },
  );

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

describe("a microVM", () => {
  test("has its clock moved only by an error that a slow answer cannot explain", () => {
    expect([1000, 1400, 1510, Number.NaN].map((shown) => correctionMs(shown, 1000, 1500))).toEqual([0, 0, 0, 0]);
    expect([250, 2250].map((shown) => correctionMs(shown, 1000, 1500))).toEqual([1000, -1000]);
  });

  test("that has lost an hour gets it back, and is then left alone", async () => {
    const asked = [];
    const keep = clockKeeper({ ask: async (order) => (asked.push(order) ? `${Date.now() / 1000 - 3600}` : "") });
    await Promise.all([keep(), keep()]);
    expect(asked).toEqual(["time", expect.stringMatching(/^step 3(599|600)\.\d+$/)]);
  });

  test("is sized by its quotas, within what the host has", () => {
    const size = (quotas) => {
      const args = qemu({ quotas }, { accelerator: "tcg", cores: 4, tscKhz: 1, openFilesMax: 1024 });
      return ["-m", "-smp"].map((flag) => args[args.indexOf(flag) + 1]);
    };
    expect([{}, { memory_mb: 64, cpus: 1.5 }, { cpus: 100 }].map(size)).toEqual([
      ["4224M", "1"],
      ["192M", "2"],
      ["4224M", "4"],
    ]);
  });
});
