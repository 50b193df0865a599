import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { searchLimits } from "../../src/memory/limits.ts";
import { memoryLimits } from "../../src/protocol/memory.ts";
import { root } from "../support/processes.ts";

const units = { "": 1, s: 1000, min: 60_000, KiB: 1024 };

test("docs/memory.md gives every limit its present value", () => {
  const rows = readFileSync(join(root, "docs/memory.md"), "utf8").matchAll(/^\| `(\w+)` +\| ([\d,]+) ?(\w*) +\|/gm);
  const values = rows.map(([, name, value, unit]) => [name, Number(value.replaceAll(",", "")) * units[unit]]);
  expect(Object.fromEntries(values)).toEqual({ ...memoryLimits, ...searchLimits });
});
