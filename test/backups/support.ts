import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { expect } from "vitest";
import { cleanEnv, droverBin, launch, scratchFolder } from "../support/processes.ts";
import { Rig, TestSession } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";

export function drover(args: string[], env = {}) {
  const home = scratchFolder();
  return launch(process.execPath, [droverBin, ...args], { cwd: home, env: cleanEnv(home, env) });
}

/** The command of a later Drover, which has this many more migrations. */
export function laterVersion(more: number): string[] {
  const adding = `for (let n = 0; n < ${more}; n++) migrations.push(["create table later_" + n + " (id text)"]);`;
  const hook = `import { registerHooks } from "node:module";
    registerHooks({ load(url, context, next) {
      const loaded = next(url, context);
      const source = String(loaded.source);
      return /^(export )?const migrations = /m.test(source) ? { ...loaded, source: source + ${JSON.stringify(`\n${adding}`)} } : loaded;
    } });`;
  return [process.execPath, "--import", `data:text/javascript,${encodeURIComponent(hook)}`, droverBin];
}

/** Restores a backup of this rig's, with its key, and starts a second server there, on the same scripted model. */
export async function restored(origin: Rig, file: string): Promise<Rig> {
  const rig = new Rig();
  const { server } = rig;
  mkdirSync(server.data);
  copyFileSync(join(origin.server.data, "master.key"), join(server.data, "master.key"));
  const { code, stderr } = await drover(["restore", file, "--data", server.data]).ended;
  expect(code, stderr).toBe(0);
  server.setup = origin.server.setup;
  await server.start();
  rig.client = new Anthropic({ baseURL: server.url, apiKey, maxRetries: 0 });
  return rig;
}

export async function sameSession(rig: Rig, { id, requests }: TestSession): Promise<TestSession> {
  return new TestSession(rig, await rig.client.beta.sessions.retrieve(id), requests);
}
