import { applyPatch } from "diff";
import { expect, test } from "vitest";
import { diffOf } from "../../src/sandboxes/diff.ts";

/** Here a chunk's name is its content. */
const reader = { content: ({ chunks }) => chunks.map((text) => Buffer.from(text)) };
const treeOf = (text) => new Map([["f", { type: "file", mode: 0o644, size: text.length, chunks: [text] }]]);
const patchOf = async (before, after) => (await diffOf(reader, treeOf(before), treeOf(after))).data[0].patch;

test("the server goes on while patches are made, and each diff gets its own", async () => {
  const lines = (every) => Array.from({ length: 50_000 }, (_, n) => (n % every ? "0\n" : "1\n")).join("");
  const pairs = [
    [lines(201), lines(203)],
    ["a\n", "b\n"],
  ];
  let turns = 0;
  using _ = setInterval(() => turns++, 1);
  const patches = await Promise.all(pairs.map(([before, after]) => patchOf(before, after)));
  expect(turns).toBeGreaterThan(3);
  expect(pairs.map(([before, after], at) => applyPatch(before, patches[at]) === after)).toEqual([true, true]);
  expect(await patchOf("c\n", "d\n"), "once the thread has ended").toContain("-c\n+d\n");
});
