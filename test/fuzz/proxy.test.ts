import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { branchObjection, readPush, rejectionOf } from "../../src/hand/egress/git.ts";
import { Scrubber } from "../../src/hand/egress/scrub.ts";
import { Refused } from "../../src/net/guard.ts";
import { cut, damage, damaged, inOwnNetwork, packets, place, runs, sizes } from "./support.ts";

test("the proxy stands up to generated requests and replies", async () => {
  const { code, output } = await inOwnNetwork(join(import.meta.dirname, "proxy-run.ts"));
  expect(output).toBe("");
  expect(code).toBe(0);
});

/** The data of git's packets up to a flush. */
function unpacked(bytes: Buffer): Buffer[] {
  const size = Number(`0x${bytes.toString("latin1", 0, 4)}`);
  if (size === 0) return [];
  expect(size).toSatisfy(() => size > 4 && size <= bytes.length);
  return [bytes.subarray(4, size), ...unpacked(bytes.subarray(size))];
}

const id = "a".repeat(40);
const refs = fc.array(
  fc.string({ unit: fc.constantFrom("a", "é", "-", "a/b", "a.b"), minLength: 1 }).map((name) => `refs/heads/${name}`),
  { minLength: 1, maxLength: 5 },
);
const pushOf = (names: string[], capabilities = "report-status") =>
  packets(names.map((ref, at) => `${id} ${id} ${ref}${at === 0 ? `\0${capabilities}` : ""}\n`));

test("a push's refs are all read, or none, and a damaged push is refused or read as git would", async () => {
  const property = fc.property(refs, place, damage, (names, end, changes) => {
    const push = pushOf(names);
    expect(readPush(Buffer.concat([push, Buffer.from("PACK")])).refs).toEqual(names);
    expect(readPush(push.subarray(0, end % push.length))).toBeUndefined();
    const bad = damaged(push, changes);
    let read: string[] | undefined;
    try {
      read = readPush(bad)?.refs;
    } catch (error) {
      expect(error).toBeInstanceOf(Refused);
    }
    if (read) expect(read).toEqual(unpacked(bad).map((line) => String(line).split(/[ \0\n]/)[2]));
  });
  await fc.assert(property, runs(300));
});

test("a rejection is whole packets that name each ref, and stays small however long the first is", async () => {
  const length = fc.constantFrom(0, 900, 40_000, 65_400);
  const property = fc.property(refs, length, fc.boolean(), ([first, ...others], more, hasBands) => {
    const names = [first + "a".repeat(more), ...others];
    let push: ReturnType<typeof readPush>;
    try {
      push = readPush(pushOf(names, hasBands ? "report-status side-band" : "report-status"));
    } catch (error) {
      return error instanceof Refused && more > 900;
    }
    const reply = rejectionOf(push, branchObjection({ branches: ["main"] }, push));
    const report = hasBands ? Buffer.concat(unpacked(reply).map((data) => data.subarray(1))) : reply;
    expect(unpacked(report).map((line) => String(line).split(" ")[1])).toEqual(["ok\n", ...names]);
    expect(reply.length).toBeLessThan(names.length * 10_000);
  });
  await fc.assert(property, runs(40));
});

test("scrubbing leaves no secret and changes nothing else, however a reply is cut", async () => {
  const text = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom("a", "A", "b", "\n", "\xe9"), minLength, maxLength, size: "max" });
  const secrets = fc.array(text(2, 5), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(secrets, text(0, 60), sizes, async (forms, reply, steps) => {
    const pieces = new Scrubber(forms).stream(cut(Buffer.from(reply, "latin1"), steps));
    const shown = (await buffer(pieces)).toString("latin1");
    const [lowReply, lowForms] = [reply.toLowerCase(), forms.map((form) => form.toLowerCase())];
    const isInSecret = (at: number) =>
      lowForms.some((form) => lowReply.slice(Math.max(at - form.length + 1, 0), at + form.length).includes(form));
    expect(lowForms.filter((form) => shown.toLowerCase().includes(form))).toEqual([]);
    expect(shown.replaceAll("*", (star, at) => (isInSecret(at) ? reply[at] : star))).toBe(reply);
  });
  await fc.assert(property, runs(300));
});
