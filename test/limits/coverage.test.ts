import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { root } from "../support/processes.ts";

/** It needs a host whose KVM a sandbox's user may open. */
const untried = ["kvmProbeMs"];

test("every limit is named by a test's title, or by a row of a table of tests", () => {
  const sources = globSync(join(root, "test/**/*.ts")).filter((file) => file !== import.meta.filename);
  const titles = sources.flatMap((file) => [...readFileSync(file, "utf8").matchAll(/["`]((?:\w+, )*\w+)["`:]/g)]);
  const named = new Set(titles.flatMap(([, names]) => names.split(", ")));
  expect(Object.keys(limits).filter((name) => !named.has(name))).toEqual(untried);
});
