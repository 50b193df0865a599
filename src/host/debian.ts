import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { hostLimits, installProgram } from "./install.ts";

export interface DebianOptions {
  readonly suite: string;
  readonly mirror?: string;
}

const packages = "bash coreutils git python3 python3-pip python3-venv nodejs npm curl socat ca-certificates".split(" ");

/** The packages' own scripts run in this environment, so it holds no provider's key. */
const passedOn = /^(PATH|HOME|USER|TERM|(https?|no)_proxy)$/;

function mmdebstrapArgs({ suite, mirror }: DebianOptions, archive: string, { asRoot }: { asRoot: boolean }): string[] {
  return [
    // Left to choose, root would mount things in the host's own namespace.
    `--mode=${asRoot ? "unshare" : "auto"}`,
    "--variant=apt",
    "--format=tar",
    `--include=${packages.join()}`,
    ...["man", "info", "locale", "doc"].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    // Packages put links into these folders, and fail without them.
    "--dpkgopt=path-include=/usr/share/man/man[1-9]",
    // These are copied from the host, of which a sandbox is to learn nothing.
    '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
    "--",
    suite,
    archive,
    ...(mirror ? [mirror] : []),
  ];
}

/** Writes the standard image's root file system to `archive`. It works in that file's folder, and reports on stderr. */
export async function bootstrapDebian(
  options: DebianOptions,
  archive: string,
  { env, report, stopped }: { env: NodeJS.ProcessEnv; report: (line: string) => void; stopped: Promise<void> },
): Promise<void> {
  const program = await installProgram({ program: "mmdebstrap", apt: "mmdebstrap" }, env, report).catch(
    (error: unknown) => {
      throw new OperatorError(`${messageOf(error)}.`);
    },
  );
  const args = mmdebstrapArgs(options, archive, { asRoot: process.getuid?.() === 0 });
  // `timeout` passes a signal on to all that mmdebstrap has started, which then clears up after itself.
  const child = spawn("timeout", [`${hostLimits.installMs / 1000}`, program, ...args], {
    env: {
      ...Object.fromEntries(Object.entries(env).filter(([name]) => passedOn.test(name))),
      TMPDIR: dirname(archive),
    },
    stdio: ["ignore", 2, 2],
  });
  void stopped.then(() => child.kill());
  const [status] = await once(child, "exit");
  if (status === 124)
    throw new OperatorError(`mmdebstrap was not done after ${hostLimits.installMs / 60_000} minutes.`);
  if (status !== 0) throw new OperatorError("No image was built, as mmdebstrap did not finish. Its output is above.");
}
