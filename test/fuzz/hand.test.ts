import { Duplex } from "node:stream";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { converse } from "../../src/hand/listen.ts";
import { receiveLine, receiveLines } from "../../src/net/lines.ts";
import { handProtocol, handRequest } from "../../src/protocol/hand.ts";
import { limits } from "../../src/protocol/limits.ts";
import { HandConnection, HandLost } from "../../src/sandboxes/connection.ts";
import { ReconnectingHand } from "../../src/sandboxes/hand-client.ts";
import { cut, damage, damaged, runs, sizes } from "./support.ts";

/** A socket that is given exactly these pieces, which the kernel would join as it liked. */
function socketWith(pieces: Buffer[]) {
  const written: string[] = [];
  const socket = new Duplex({
    read: () => queueMicrotask(() => pieces.length > 0 && socket.push(pieces.shift())),
    write: (chunk, _encoding, done) => done(void written.push(String(chunk))),
  });
  return { socket, written };
}

const linesOf = (messages: unknown[]) => Buffer.from(messages.map((each) => `${JSON.stringify(each)}\n`).join(""));

/** The values of the whole lines before the first that is not JSON. */
function plainly(bytes: Buffer) {
  const values = [];
  try {
    for (const line of String(bytes).split("\n").slice(0, -1)) values.push(JSON.parse(line));
    return { values, isBroken: false };
  } catch {
    return { values, isBroken: true };
  }
}

const anyJson = fc.jsonValue({ maxDepth: 2, stringUnit: "binary" });
const perhapsDamage = fc.oneof(fc.constant([]), damage);

test("lines are read the same however they are cut, up to the first bad one, which ends the connection", async () => {
  const property = fc.asyncProperty(fc.array(anyJson), perhapsDamage, sizes, async (messages, changes, steps) => {
    const bytes = damaged(linesOf(messages), changes);
    const { socket } = socketWith(cut(bytes, steps));
    const values = [];
    receiveLines(socket, (value) => values.push(value));
    await setImmediate();
    expect({ values, isBroken: socket.destroyed }).toEqual(plainly(bytes));
  });
  await fc.assert(property, runs(150));
});

test("the line that opens a forwarded port is read alone, and the bytes after it stay as they were", async () => {
  const property = fc.asyncProperty(anyJson, fc.uint8Array(), sizes, async (message, rest, steps) => {
    const { socket } = socketWith(cut(Buffer.concat([linesOf([message]), rest]), steps));
    expect(JSON.stringify(await receiveLine(socket, new AbortController().signal))).toBe(JSON.stringify(message));
    const after = [];
    socket.on("data", (chunk) => after.push(chunk)).resume();
    await setImmediate();
    expect(Buffer.concat(after)).toEqual(Buffer.from(rest));
  });
  await fc.assert(property, runs(100));
});

test("neither reader holds more than the limit of a line that never ends", async () => {
  const endless = () => socketWith(Array(limits.handMessageBytesMax / 2 ** 20 + 1).fill(Buffer.alloc(2 ** 20, "a")));
  const { socket } = endless();
  receiveLines(socket, () => expect.unreachable());
  await setImmediate();
  expect(socket.destroyed).toBe(true);
  await expect(receiveLine(endless().socket, AbortSignal.timeout(30_000))).rejects.toThrow("the line is too long");
});

test("a hand answers each numbered request once, and acts only on those that are well formed", async () => {
  const ref = { tenant: "default", id: "sbx_1" };
  const fieldsOf = ({ shape }) => {
    const likely = fc.oneof(fc.constantFrom(ref, "a", 1, [], { ...ref, id: ".." }), anyJson);
    const fields = Object.fromEntries(Object.keys(shape).map((name) => [name, likely]));
    return fc.record({ ...fields, method: fc.constant(shape.method.value) }, { requiredKeys: ["method"] });
  };
  const requests = fc.array(fc.oneof(...handRequest.options.map(fieldsOf)), { maxLength: 6 });
  const property = fc.asyncProperty(requests, perhapsDamage, sizes, async (given, changes, steps) => {
    const bytes = damaged(linesOf(given.map((request, n) => ({ ...request, n }))), changes);
    const { socket, written } = socketWith(cut(bytes, steps));
    const heard = [];
    const refuse = () => Promise.reject(new Error("no"));
    converse({ answer: refuse, forward: refuse }, socket, (request) => heard.push(request));
    await setImmediate();

    const { values, isBroken } = plainly(bytes);
    const unnumbered = values.findIndex((value) => !Number.isSafeInteger(value?.n));
    const taken = unnumbered < 0 ? values : values.slice(0, unnumbered);
    expect(heard).toEqual(taken.flatMap((value) => handRequest.safeParse(value).data ?? []));
    expect(socket.destroyed).toBe(isBroken || unnumbered >= 0);
    if (!socket.destroyed)
      expect(written.map((line) => JSON.parse(line).n).sort()).toEqual(taken.map(({ n }) => n).sort());
  });
  await fc.assert(property, runs(150));
});

test("whatever a hand sends, a request gets the first reply with its number, or hears that the hand is lost", async () => {
  const reply = fc.record({ n: fc.nat(3), result: anyJson, error: fc.string() }, { requiredKeys: ["n"] });
  const property = fc.asyncProperty(fc.array(fc.oneof(reply, anyJson)), sizes, async (replies, steps) => {
    const bytes = linesOf(replies);
    const connection = new HandConnection(socketWith(cut(bytes, steps)).socket);
    const outcome = Promise.allSettled([connection.request({ method: "ping" }, { timeoutMs: 60_000 })]);
    await setImmediate();
    connection.close();
    const first = plainly(bytes).values.find((value) => value === null || value.n === 1);
    const [{ value, reason }] = await outcome;
    if (!first) expect(reason).toBeInstanceOf(HandLost);
    else if ("error" in first) expect(reason.message).toBe(first.error);
    else expect(value).toEqual(first.result);
  });
  await fc.assert(property, runs(100));
});

test("a request that comes while a broken connection is still closing goes over a new one", async () => {
  const sockets: Duplex[] = [];
  const hand = new ReconnectingHand(async () => {
    const socket = new Duplex({
      read() {},
      write: (line, _encoding, done) =>
        done(void socket.push(linesOf([{ n: JSON.parse(line).n, result: { protocol: handProtocol } }]))),
      // As a real socket does, it closes in a later turn of the event loop.
      destroy: (error, done) => void setImmediate(error).then(done),
    });
    sockets.push(socket);
    return socket;
  });
  await hand.info();
  sockets[0].destroy();
  await hand.request({ method: "ping" });
  expect(sockets).toHaveLength(2);
});
