import { gvisorNeeds } from "../hand/drivers/gvisor/needs.ts";
import type { Needs } from "../hand/drivers/jailed/needs.ts";
import { microvmNeeds } from "../hand/drivers/microvm/needs.ts";
import { installProgram } from "../host/install.ts";
import { unpackKit } from "../host/unpack.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Isolation } from "../protocol/sandbox.ts";
import { note } from "./terminal.ts";

/** Sandboxes see only the host's system folders, so the bridge to the proxy must come from the system's own packages. */
const programs = [
  { program: "bwrap", apt: "bubblewrap", conda: "bubblewrap" },
  { program: "socat", apt: "socat" },
];

/** Installs what sandboxes need, if it is missing. Failing that it says how, and goes on: only tool calls need one. */
export async function installSandbox(env: NodeJS.ProcessEnv, say: (line: string) => void = note): Promise<void> {
  if (process.platform !== "linux") return;
  for (const program of programs)
    await installProgram(program, env, say).catch((error: unknown) => say(messageOf(error)));
}

const needsOf: Partial<Record<Isolation, Needs>> = { gvisor: gvisorNeeds, microvm: microvmNeeds };

/** Installs what a driver needs beyond bubblewrap, or throws and says how. */
export async function installDriver(name: Isolation, env: NodeJS.ProcessEnv, report: (line: string) => void) {
  const needs = needsOf[name];
  if (!needs) return;
  for (const [program, apt] of Object.entries(needs.programs)) await installProgram({ program, apt }, env, report);
  await unpackKit(needs.kit, env, report);
}
