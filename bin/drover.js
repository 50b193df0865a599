#!/usr/bin/env node
// Plain JavaScript, since it must run on a Node that is too old for the rest.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { cacheCompiledCode, dieWithLauncher, isNewEnough, launch, newEnoughNode } from "./node.js";

const main = new URL("../dist/cli/main.js", import.meta.url);

if (!existsSync(main)) {
  console.error("Drover is not built yet: run `npm run setup` in its folder.");
  process.exitCode = 1;
} else if (isNewEnough()) {
  dieWithLauncher();
  cacheCompiledCode();
  await import(main.href);
} else {
  launch(newEnoughNode(), [fileURLToPath(import.meta.url), ...process.argv.slice(2)]);
}
