import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import type { Rig } from "../support/rig.ts";

/** The real binary, pointed at the rig's server through its data folder. */

interface Setting {
  input?: string;
  cwd?: string;
  env?: Record<string, string>;
}

export function start(rig: Rig, args: string[], { input, cwd = scratchFolder(), env }: Setting = {}) {
  const cli = launch(process.execPath, [droverBin, ...args, "--data", rig.server.data], {
    cwd,
    env: cleanEnv(cwd, env),
    stdio: "pipe",
  });
  if (input !== undefined) cli.child.stdin.end(input);
  return cli;
}

export const drover = (rig: Rig, args: string[], setting?: Setting) => start(rig, args, setting).ended;

export const linesOf = (jsonLines: string) =>
  jsonLines
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

/** What could command a terminal or reorder a line. */
export const unsafe = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/u;

const underPty = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/** Runs it on a pseudo-terminal. `shows` waits for what comes after all that it has found before. */
export function atTerminal(rig: Rig, args: string[], env = {}) {
  const home = scratchFolder();
  const cli = launch("python3", ["-c", underPty, process.execPath, droverBin, ...args, "--data", rig.server.data], {
    cwd: home,
    env: cleanEnv(home, { TERM: "xterm-256color", ...env }),
    stdio: "pipe",
  });
  let read = 0;
  return {
    ...cli,
    type: (keys: string) => void cli.child.stdin.write(keys),
    async shows(text: string) {
      await until(() => cli.seen.output.includes(text, read)).catch(() => {
        throw new Error(`It did not show ${JSON.stringify(text)}:\n${JSON.stringify(cli.seen.output.slice(read))}`);
      });
      read = cli.seen.output.indexOf(text, read) + text.length;
    },
    [Symbol.dispose]: () => void cli.child.kill(),
  };
}
