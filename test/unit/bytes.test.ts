import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Capture } from "../../src/hand/tools/capture.ts";
import { splice } from "../../src/hand/tools/splice.ts";

const seeded = { seed: 1, numRuns: 500 };
const text = fc.string({ unit: fc.constantFrom("a", "b", "\n", "é", "😀", "$&"), maxLength: 12 });

test("an edit changes only its match, in files with either line ending", async () => {
  await fc.assert(
    fc.property(text, text, text, text, fc.constantFrom("\n", "\r\n"), (before, inside, after, replacement, ending) => {
      const saved = (middle) =>
        Buffer.concat([Buffer.from([0xff]), Buffer.from(`${before}${middle}${after}\n`.replaceAll("\n", ending))]);
      const { content } = splice(saved(`<${inside}>`), { old_string: `<${inside}>`, new_string: replacement });
      expect(content).toEqual(saved(replacement));
    }),
    seeded,
  );
});

test("an edit in a file of mixed endings uses those of its own line", () => {
  const { content } = splice(Buffer.from("x\nx\r\n"), { old_string: "x", new_string: "1\n2", replace_all: true });
  expect(content.toString()).toBe("1\n2\n1\r\n2\r\n");
});

test("captured output is a true head and tail with an exact count, however it is chunked", async () => {
  await fc.assert(
    fc.property(fc.array(text, { maxLength: 8 }), fc.integer({ min: 1, max: 9 }), (pieces, size) => {
      const whole = Buffer.from(pieces.join(""));
      const capture = new Capture(20);
      for (let at = 0; at < whole.length; at += size) capture.write(whole.subarray(at, at + size));
      const [head, dropped = 0, tail = ""] = capture.text().split(/\n\[… (\d+) bytes left out …\]\n/);
      expect([whole.toString().startsWith(head), whole.toString().endsWith(tail)]).toEqual([true, true]);
      expect(Buffer.byteLength(head + tail) + Number(dropped)).toBe(whole.length);
    }),
    seeded,
  );
});
