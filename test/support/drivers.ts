import { cpSync } from "node:fs";
import { join } from "node:path";
import { installDriver } from "../../src/cli/setup.ts";
import { hostLimits } from "../../src/host/install.ts";
import { cacheDir } from "../../src/host/programs.ts";
import type { Isolation } from "../../src/protocol/sandbox.ts";
import { type Rig, resultsOf, type TestSession } from "./rig.ts";
import { bash, type Script } from "./scripted/server.ts";
import type { Json, ScriptedCall } from "./scripted/shapes.ts";

export const installMs = hostLimits.installMs;

/** Installs a driver on this machine, as `drover setup` does, and copies what was fetched into another home. */
export async function provideDriver(driver: Isolation, home: string): Promise<void> {
  await installDriver(driver, process.env, console.log);
  if (driver === "bubblewrap") return;
  cpSync(join(cacheDir(process.env), driver), join(cacheDir({ HOME: home }), driver), { recursive: true });
}

/** Makes the calls that the user's latest message lists, so that one session, and one boot, can serve many tests. */
const ordered: Script = ({ messages }) => {
  const last = messages.at(-1);
  return last?.role === "user" && last.text.startsWith("[") ? { calls: JSON.parse(last.text) } : { text: "done" };
};

export function orderedSession(rig: Rig, drover: object, more: Json = {}): Promise<TestSession> {
  return rig.sessionIn({ pool_max: 0, ...drover }, ordered, more);
}

/** What to say to such a session. A string is a command. */
export const orders = (...calls: (string | ScriptedCall)[]) =>
  JSON.stringify(calls.map((call) => (typeof call === "string" ? bash(call) : call)));

export async function perform(session: TestSession, ...calls: (string | ScriptedCall)[]): Promise<string[]> {
  return resultsOf(await session.turn(orders(...calls)));
}
