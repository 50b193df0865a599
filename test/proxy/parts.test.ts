import { Readable } from "node:stream";
import { afterEach, expect, test, vi } from "vitest";
import { readPush } from "../../src/hand/egress/git.ts";
import { Holds } from "../../src/hand/egress/holds.ts";
import { Scrubber } from "../../src/hand/egress/scrub.ts";
import { formsOf } from "../../src/hand/egress/swap.ts";
import { limits } from "../../src/protocol/limits.ts";

afterEach(() => void vi.useRealTimers());

const scrubbed = (forms, ...chunks) =>
  Array.fromAsync(new Scrubber(forms).stream(Readable.from(chunks.map((chunk) => Buffer.from(chunk)))), String);

test("a secret is scrubbed wherever the chunks divide it, and where it overlaps another or spans lines", async () => {
  const text = "<abcdEFGH> <one\ntwo>";
  for (let cut = 0; cut <= text.length; cut++) {
    const pieces = await scrubbed(["abcdef", "defgh", "one\ntwo"], text.slice(0, cut), text.slice(cut));
    expect(pieces.join("")).toBe("<********> <*******>");
  }
});

test("what is kept back does not tell a right guess from a wrong one", async () => {
  const lengths = async (guess) => (await scrubbed(["abcdefgh"], `.......${guess}`)).map(({ length }) => length);
  expect(await lengths("abc")).toEqual(await lengths("xyz"));
});

test.each(["", "a", "ab"])("a secret is found in base64 after %j", (before) => {
  const secret = "a-made-up-value";
  expect(new Scrubber(formsOf(secret)).text(btoa(`${before}${secret}`))).toMatch(/^\w{0,3}\*{18,}[\w=]{0,3}$/);
});

const packets = (...lines) =>
  Buffer.from(`${lines.map((line) => (line.length + 4).toString(16).padStart(4, "0") + line).join("")}0000PACK`);
const [id, longId] = ["a".repeat(40), "b".repeat(64)];

test("a push is read up to its pack, from a shallow clone and with long hashes too", () => {
  const push = packets(
    `shallow ${id}\n`,
    `${id} ${id} refs/heads/a\0 report-status`,
    `${longId} ${longId} refs/tags/b\n`,
  );
  expect(readPush(push)).toEqual({ refs: ["refs/heads/a", "refs/tags/b"], capabilities: ["report-status"] });
  expect(readPush(push.subarray(0, 60))).toBeUndefined();
});

test.each([
  packets("push-cert\0 report-status"),
  packets(`${id} ${id} HEAD`),
  packets(`${id} ${id} refs/heads/a\n${id} ${id} refs/heads/main`),
  packets(`${id} ${id} refs/heads/a\0 caps\n${id} ${id} refs/heads/main`),
  Buffer.from("0001"),
  Buffer.from("+010aaaaaaaaaaaa0000"),
])("an odd push is not guessed at: %#", (bytes) => {
  expect(() => readPush(bytes)).toThrow("cannot be read");
});

test("heldMsMax: a call's writes wait for a bounded time in all, during which its clock stands still", async () => {
  vi.useFakeTimers();
  const holds = new Holds();
  const writeTo = (path) => ({ method: "POST", url: `https://a.test/${path}`, credential: "c" });
  const ask = (path) => holds.ask(writeTo(path), new AbortController().signal);
  const expire = vi.fn();
  holds.setTimer(expire, 10_000);
  const first = ask("a");
  vi.advanceTimersByTime(limits.heldMsMax - 1);
  holds.answer([{ write: writeTo("a"), allowed: true }]);
  const second = ask("b");
  vi.advanceTimersByTime(1);
  expect([await first, await second, await ask("c"), expire.mock.calls]).toEqual([true, undefined, undefined, []]);
  vi.advanceTimersByTime(10_000);
  expect(expire).toHaveBeenCalledOnce();
});
