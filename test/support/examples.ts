import { join } from "node:path";
import { cleanEnv, launch, root, scratchFolder } from "./processes.ts";
import type { Rig } from "./rig.ts";
import type { Script } from "./scripted/server.ts";
import { apiKey } from "./server-process.ts";
import { openLoopback } from "./site.ts";

export const servingExamples = { config: { ...openLoopback, default_model: "anthropic/example" } };

/** Runs an example in a folder of its own, with this script as the default model. */
export function runExample(rig: Rig, name: string, script: Script, ...args: string[]) {
  rig.model.add(script, "example");
  const cwd = scratchFolder();
  const env = cleanEnv(cwd, { DROVER_URL: rig.server.url, DROVER_API_KEY: apiKey });
  return { cwd, ...launch(process.execPath, [join(root, "examples", name), ...args], { cwd, env, stdio: "pipe" }) };
}
