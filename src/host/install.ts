import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, open, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { cacheDir, condaDir, findProgram } from "./programs.ts";

export const hostLimits = {
  /** One installation, with the wait for any other. */
  installMs: 30 * 60_000,
} as const;

export interface ProgramSource {
  readonly program: string;
  /** A Debian package that puts the program on `PATH`. */
  readonly apt?: string;
  /** A conda-forge package, with any constraint: `postgresql`, `llama.cpp=*=cpu*`. */
  readonly conda?: string;
  /** A second conda-forge package that must be installed beside it, so that no other copy of the program will do. */
  readonly plugin?: string;
}

interface Installer {
  readonly origin: string;
  readonly script: string;
  readonly args: readonly string[];
  /** What a person would type for the same result. */
  readonly byHand: string;
}

/** Returns the program's absolute path, and first installs it if it is missing. */
export async function installProgram(
  source: ProgramSource,
  env: NodeJS.ProcessEnv,
  report: (line: string) => void,
  signal?: AbortSignal,
): Promise<string> {
  const present = find(source, env);
  if (present) return present;

  const installer = chooseInstaller(source, env);
  report(`Installing ${source.program} from ${installer.origin}.`);
  const failure = await runInstaller(installer, source.program, env, signal).catch((error: Error) => error.message);
  signal?.throwIfAborted();
  const installed = find(source, env);
  if (installed) return installed;
  const reason = failure ?? "the package does not hold it";
  throw new Error(`Could not install ${source.program} (${reason}); to try it yourself, run: ${installer.byHand}`);
}

function find({ program, plugin }: ProgramSource, env: NodeJS.ProcessEnv): string | undefined {
  if (!plugin) return findProgram(program, env);
  const path = join(condaDir(env), plugin, "bin", program);
  return existsSync(path) ? path : undefined;
}

function chooseInstaller({ program, apt, conda, plugin }: ProgramSource, env: NodeJS.ProcessEnv): Installer {
  if (apt && process.getuid?.() === 0 && findProgram("apt-get", env)) return debian(apt);
  const manager = ["micromamba", "mamba", "conda"].map((name) => findProgram(name, env)).find(Boolean);
  if (conda && manager) return condaForge(manager, conda, plugin, env);

  const ways = [];
  if (apt) ways.push(`run: sudo ${debian(apt).byHand}`);
  if (conda) ways.push(`install micromamba and run: ${condaForge("micromamba", conda, plugin, env).byHand}`);
  throw new Error(`${program} is not installed; ${ways.join(", or ") || "put it on PATH"}`);
}

function debian(name: string): Installer {
  // One dead repository fails the update, though the package may come from another.
  const script = `apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=-1 "$1"`;
  return { origin: "Debian", script, args: [name], byHand: `apt-get install -y ${name}` };
}

function condaForge(manager: string, spec: string, plugin: string | undefined, env: NodeJS.ProcessEnv): Installer {
  const name = plugin ?? spec.replace(/[=<>!~ ].*/, "");
  const specs = plugin ? [spec, plugin] : [spec];
  const visible = join(condaDir(env), name);
  // Packages hold their prefix's path, so it cannot be renamed when complete. A link publishes it instead.
  const prefix = join(condaDir(env), ".prefixes", name);
  const script = `[ -e "$4" ] || {
    rm -rf "$3" && mkdir -p "\${3%/*}" &&
    "$1" create -qy -p "$3" --override-channels -c conda-forge "$2" $5 && ln -sfn "$3" "$4"; }`;
  const byHand = `${basename(manager)} create -y -p '${visible}' --override-channels -c conda-forge '${specs.join("' '")}'`;
  return { origin: "conda-forge", script, args: [manager, spec, prefix, visible, plugin ?? ""], byHand };
}

/** Resolves to the reason if the installer failed. */
export async function runInstaller(
  installer: Pick<Installer, "script" | "args">,
  program: string,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
) {
  const folder = join(cacheDir(env), "install");
  await mkdir(folder, { recursive: true });
  const logPath = join(folder, `${basename(program)}.log`);
  await using log = await open(logPath, "w");
  // The installer holds its own lock and deadline, and writes to a file, so it finishes safely if Drover dies first.
  const guards = [`${hostLimits.installMs / 1000}`, "flock", join(folder, "lock")];
  const child = spawn("timeout", [...guards, "sh", "-c", installer.script, "sh", ...installer.args], {
    env,
    signal,
    stdio: ["ignore", log.fd, log.fd],
  });
  const [status] = await once(child, "exit");
  if (status === 0) return undefined;
  if (status === 124) return `not done after ${hostLimits.installMs / 60_000} minutes`;
  const lastLine = (await readFile(logPath, "utf8")).trim().split("\n").at(-1)?.trim();
  return lastLine || `the installer ended with status ${status}`;
}
