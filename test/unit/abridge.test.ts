import { expect, test } from "vitest";
import { abridge, tokensIn } from "../../src/session/context/size.ts";

test.each(["x", "é", "羊", "🐑"])(
  "a text that begins and ends in %s is abridged to its size, between characters",
  (end) => {
    const text = `${end.repeat(1000)}${"-".repeat(100_000)}${end.repeat(1000)}`;
    for (let tokensMax = 100; tokensMax < 110; tokensMax++) {
      const abridged = abridge(text, tokensMax, "[…]");
      expect(abridged).toMatch(new RegExp(`^${end}+\\n\\[…\\]\\n${end}+$`, "u"));
      expect(tokensMax - tokensIn(abridged)).toBeOneOf([0, 1, 2]);
    }
  },
);
