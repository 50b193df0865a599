import { once } from "node:events";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { timeoutSignal } from "../../src/protocol/timeout.ts";
import { root } from "../support/processes.ts";

test("a time-out aborts as the built-in one does, and what was made from it is then collected", async () => {
  setFlagsFromString("--expose-gc");
  const [stopping, late] = [new AbortController(), timeoutSignal(1)];
  const joined = new WeakRef(AbortSignal.any([stopping.signal, late]));
  AbortSignal.any([joined.deref()]);
  await once(late, "abort");
  await setTimeout(0);
  runInNewContext("gc()");
  expect([late.reason.name, joined.deref()]).toEqual(["TimeoutError", undefined]);
});

test("nothing uses the built-in one", () => {
  const uses = (file: string) => readFileSync(join(root, file), "utf8").includes("AbortSignal.timeout(");
  expect(globSync("src/**/*.ts", { cwd: root }).filter(uses)).toEqual([]);
});
