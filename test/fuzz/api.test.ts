import { join } from "node:path";
import { expect, test } from "vitest";
import { pythonSdk } from "../support/python.ts";
import { inOwnNetwork } from "./support.ts";

test("Schemathesis gets no 5xx from any operation", { tags: "slow", timeout: 3_600_000 }, async () => {
  const { python, folder } = pythonSdk("4.32.5", "schemathesis");
  const { code, output } = await inOwnNetwork(join(import.meta.dirname, "api-run.ts"), python, folder);
  console.log(output);
  expect(code).toBe(0);
});

test("a session's bundle with one wrong value is refused, or can be read", {
  tags: "slow",
  timeout: 3_600_000,
}, async () => {
  const { code, output } = await inOwnNetwork(join(import.meta.dirname, "imports-run.ts"));
  expect(code, output).toBe(0);
});
