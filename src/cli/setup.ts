import { installProgram } from "../host/install.ts";
import { messageOf } from "../protocol/errors.ts";
import { note } from "./terminal.ts";

/** Sandboxes see only the host's system folders, so the bridge to the proxy must come from the system's own packages. */
const programs = [
  { program: "bwrap", apt: "bubblewrap", conda: "bubblewrap" },
  { program: "socat", apt: "socat" },
];

/** Installs what sandboxes need, if it is missing. Failing that it says how, and goes on: only tool calls need one. */
export async function installSandbox(env: NodeJS.ProcessEnv): Promise<void> {
  if (process.platform !== "linux") return;
  for (const program of programs)
    await installProgram(program, env, note).catch((error: unknown) => note(messageOf(error)));
}

export async function setup(): Promise<number> {
  await installSandbox(process.env);
  const { examineSandbox, print } = await import("./doctor.ts");
  return print([await examineSandbox(process.env)]);
}
