import { installProgram } from "../host/install.ts";
import { messageOf } from "../protocol/errors.ts";
import { note } from "./terminal.ts";

/** Installs bubblewrap if it is missing. Failing that it says how, and goes on: only tool calls need a sandbox. */
export async function installSandbox(env: NodeJS.ProcessEnv): Promise<void> {
  if (process.platform !== "linux") return;
  await installProgram({ program: "bwrap", apt: "bubblewrap", conda: "bubblewrap" }, env, note).catch(
    (error: unknown) => note(messageOf(error)),
  );
}

export async function setup(): Promise<number> {
  await installSandbox(process.env);
  const { examineSandbox, print } = await import("./doctor.ts");
  return print([await examineSandbox(process.env)]);
}
