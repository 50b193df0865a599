import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Masker } from "../../src/policy/masking.ts";
import { promptEditor } from "../../src/policy/texts.ts";
import { personalKinds } from "../../src/protocol/interception.ts";

const masker = (key = "one") => new Masker(Buffer.from(key), personalKinds);
const labelled = (text: string) =>
  masker()
    .mask(text)
    .replace(/([A-Z]+)_[a-z]{12}/g, "<$1>");
const wide = (text: string) => text.replace(/[!-~]/g, (char) => String.fromCharCode(char.charCodeAt(0) + 0xfee0));

/** Both check digits are worked out here another way than in the scanner. */
function withLuhn(digits: string): string {
  const doubled = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
  const sum = Array.from(digits, Number)
    .reverse()
    .reduce((total, digit, at) => total + (at % 2 ? digit : doubled[digit]), 0);
  return digits + ((10 - (sum % 10)) % 10);
}
function withCheck(digits: string): string {
  const weights = [7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2];
  return digits + "10X98765432"[weights.reduce((total, weight, at) => total + weight * Number(digits[at]), 0) % 11];
}
function grouped(digits: string, sizes: number[], separator: string): string {
  let at = 0;
  return sizes.map((size) => digits.slice(at, (at += size))).join(separator);
}

const residentId = withCheck("11010519491231002");

test.each([
  ["Write to ann.lee+herd@mail.example.org.", "Write to <EMAIL>."],
  ["<josé@example.org>,bo@example.org", "<<EMAIL>>,<EMAIL>"],
  [`邮箱${wide("ann@example.org")}，谢谢`, "邮箱<EMAIL>，谢谢"],
  ["13800138000@example.org", "<EMAIL>"],
  ["/find?who=ann%40example.org", "/find?who=<EMAIL>"],
  [String.raw`"to:\nann@example.org\u753513800138000"`, String.raw`"to:\n<EMAIL>\u7535<PHONE>"`],
  ["电话13800138000或138 0013 8000，微信vx138-0013-8000", "电话<PHONE>或<PHONE>，微信vx<PHONE>"],
  [`${wide("138")}\u3000${wide("0013")}\u3000${wide("8000")}`, "<PHONE>"],
  ["+86 138 0013 8000, +8613800138000, 010-12345678, (021) 1234 5678", "<PHONE>, <PHONE>, <PHONE>, <PHONE>"],
  ["(415) 555-0132, 415.555.0132, 1-415-555–0132, +1 (415) 555-0132", "<PHONE>, <PHONE>, <PHONE>, <PHONE>"],
  ["+44 20 7946 0958 12 times, 020 7946 0958, 01 99 00 12 34", "<PHONE> 12 times, <PHONE>, <PHONE>"],
  ["+44 (0)20 7946 0958, +49 30 23125000, +999 1234 5678", "<PHONE>, <PHONE>, +999 1234 5678"],
  ['{"phone": "4155550132"} 手机号：55550132', '{"phone": "<PHONE>"} 手机号：<PHONE>'],
  ["4111 1111 1111 1111 12/29 123", "<CARD> 12/29 123"],
  ["2024 4111-1111-1111-1111 3782 822463 10005", "2024 <CARD> <CARD>"],
  [`身份证号${residentId}。`, "身份证号<IDNO>。"],
  [grouped(residentId.toLowerCase(), [6, 8, 4], " "), "<IDNO>"],
])("%j is masked as %j", (text, masked) => expect(labelled(text)).toBe(masked));

test.each([
  "4111 1111 1111 1112",
  `${residentId.slice(0, -1)}1`,
  "2024-01-15 10:30:00 +0800, 1700000000, 1700000000000, 192.168.100.200, 1,234,567.89, 0.4111111111111111",
  "git@github.com:herd/count.git icon@2x.png react@18.2.0 @types/node",
  "3f13800138000e9 123e4567-e89b-12d3-a456-426614174000 @@ -120,7 +1200,17 @@",
])("%j is not", (text) => expect(labelled(text)).toBe(text));

const digits = (length: number) =>
  fc.string({ unit: fc.constantFrom(..."0123456789".split("")), minLength: length, maxLength: length });
const written = (number: fc.Arbitrary<string>, ...groupings: number[][]) =>
  fc
    .tuple(number, fc.constantFrom(...groupings), fc.constantFrom("", " ", "-", "\u3000", "\u2013"), fc.boolean())
    .map(([value, sizes, separator, isWide]) => (isWide ? wide : String)(grouped(value, sizes, separator)));
const day = fc.date({ min: new Date("1930-01-01"), max: new Date("2020-01-01"), noInvalidDate: true });
const personal = fc.oneof(
  fc.stringMatching(/^[a-z][a-z0-9._]{3,12}@[a-z]{2,8}\.(org|co\.uk|cn)$/).map((value) => ({ label: "EMAIL", value })),
  written(
    digits(9).map((rest) => `13${rest}`),
    [3, 4, 4],
  ).map((value) => ({ label: "PHONE", value })),
  written(
    digits(13).map((rest) => withLuhn(`45${rest}`)),
    [4, 4, 4, 4],
  ).map((value) => ({ label: "CARD", value })),
  written(
    fc
      .tuple(digits(4), day, digits(3))
      .map(([area, born, order]) =>
        withCheck(`11${area}${born.toISOString().slice(0, 10).replaceAll("-", "")}${order}`),
      ),
    [6, 8, 4],
    [6, 4, 2, 2, 4],
  ).map((value) => ({ label: "IDNO", value })),
);
const between = fc.constantFrom(", ", "，", "或者", "\n", " and ", '": "', "/", "😀", "; ");
const record = fc.array(fc.tuple(personal, between), { maxLength: 6 });
/** Pieces that run into each other. */
const jumble = fc
  .array(
    fc.oneof(
      personal.map(({ value }) => value),
      fc.string({ unit: "binary", maxLength: 4 }),
      fc.stringMatching(/^[0-9 +@.()\\nX-]{0,8}$/),
    ),
  )
  .map((pieces) => pieces.join(""));
const seeded = { seed: 20_240_115, numRuns: 500 };

test("each value is masked whole, however it is written, and nothing around it is", async () => {
  const holds = fc.property(record, (pairs) => {
    const text = pairs.map(([{ value }, gap]) => value + gap).join("");
    expect(labelled(text)).toBe(pairs.map(([{ label }, gap]) => `<${label}>${gap}`).join(""));
  });
  await fc.assert(holds, seeded);
});

test("restoring undoes masking, in text and inside JSON", async () => {
  const holds = fc.property(jumble, (text) => {
    const { mask, restore } = masker();
    expect(restore(mask(text))).toBe(text);
    expect(JSON.parse(restore(JSON.stringify({ text: mask(text) })))).toEqual({ text });
  });
  await fc.assert(holds, seeded);
});

test("a placeholder depends on the key and the value, and on nothing that came before", async () => {
  const holds = fc.property(personal, jumble, ({ value }, earlier) => {
    const used = masker();
    used.mask(earlier);
    expect(used.mask(value)).toBe(masker().mask(value));
    const other = masker("two");
    expect(other.mask(value)).not.toBe(used.mask(value));
    expect(other.restore(used.mask(value))).toBe(used.mask(value));
  });
  await fc.assert(holds, seeded);
});

test("a step scans only the messages that are new, and gives the old ones as the same objects", () => {
  const scanned: string[] = [];
  const edit = promptEditor((text) => (scanned.push(text), text.toUpperCase()));
  const say = (role: "user" | "assistant", text: string) => ({ role, parts: [{ type: "text" as const, text }] });
  const first = { system: "be brief", tools: [], messages: [say("user", "a"), say("assistant", "b")] };
  const before = edit(first);
  const after = edit({ ...first, messages: [...first.messages, say("user", "c")] });
  expect(scanned).toEqual(["be brief", "a", "b", "c"]);
  expect(after.messages[1]).toBe(before.messages[1]);
});
