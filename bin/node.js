// Finds a Node that is new enough for Drover, and runs programs under it.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { constants, homedir } from "node:os";
import { basename, isAbsolute, join } from "node:path";

const major = 24;
// The first release with all of `node:sqlite` that Drover uses.
const minor = 10;
const fetchMs = 15 * 60_000;

export function isNewEnough(version = process.versions.node) {
  const [has = 0, hasMinor = 0] = version.split(".").map(Number);
  return has > major || (has === major && hasMinor >= minor);
}

const cacheFolder = () => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "drover");

/** Keeps what V8 compiles for the next start, and through the variable for the hand's. A cache that cannot be written is left out. */
export function cacheCompiledCode() {
  // With no home of its own, it would take code from the working directory.
  if (!isAbsolute(process.env.XDG_CACHE_HOME || process.env.HOME || "")) return;
  const { enableCompileCache, constants } = process.getBuiltinModule("node:module");
  const folder = join(cacheFolder(), "compiled");
  if (enableCompileCache(folder).status === constants.compileCacheStatus.ENABLED)
    process.env.NODE_COMPILE_CACHE = folder;
}

/** The path of this Node if it will do. Otherwise that of one in the user's cache, which is fetched the first time. */
export function newEnoughNode() {
  if (isNewEnough()) return process.execPath;
  const cache = cacheFolder();
  const node = join(cache, `node-${major}`, "bin", "node");
  if (existsSync(node)) return node;

  console.error(
    `Drover needs Node ${major}.${minor} or later, and this is ${process.versions.node}. Fetching it once, into ${cache}.`,
  );
  try {
    fetchNode(cache);
  } catch (error) {
    console.error(`Could not fetch Node ${major}: ${error.message}\nInstall it from nodejs.org, and try again.`);
    process.exit(1);
  }
  return node;
}

function fetchNode(cache) {
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, `node-${major}-`));
  try {
    const home = spawnSync("micromamba", ["--version"]).status === 0 ? fromCondaForge(folder) : fromNpm(folder);
    const version = check(join(home, "bin", "node"), ["--print", "process.versions.node"]);
    if (!isNewEnough(version)) throw new Error(`the package holds Node ${version}`);
    // The link appears only when all is in place, so an interrupted fetch is never taken for a finished one.
    const link = join(cache, `node-${major}`);
    if (!existsSync(link)) rmSync(link, { force: true });
    symlinkSync(join(basename(folder), home.slice(folder.length)), link);
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    // EEXIST: another launcher got there first.
    if (error.code !== "EEXIST") throw error;
  }
}

function fromCondaForge(folder) {
  const prefix = join(folder, "conda");
  check("micromamba", ["create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", `nodejs=${major}`]);
  return prefix;
}

// npm's `node` package gets its binary from this one in an install script, which npm may be set not to run.
function fromNpm(folder) {
  const system = process.platform === "darwin" && process.arch === "arm64" ? "bin-darwin" : process.platform;
  const name = `node-${system}-${process.arch}`;
  check("npm", ["install", "--prefix", folder, "--no-global", "--no-save", "--ignore-scripts", `${name}@${major}`]);
  return join(folder, "node_modules", name);
}

function check(program, args) {
  const { status, stdout, stderr, error } = spawnSync(program, args, { encoding: "utf8", timeout: fetchMs });
  if (status !== 0)
    throw new Error(`${basename(program)} failed: ${error?.message ?? stderr.trim().split("\n").slice(-3).join(" ")}`);
  return stdout.trim();
}

/** Runs a program in this process's place: signals go to it, and its end is ours. */
export function launch(program, args, env = process.env) {
  // Descriptor 3 is a pipe that nothing is written to. It closes when this process dies, however that happens.
  const child = spawn(program, args, {
    stdio: ["inherit", "inherit", "inherit", "pipe"],
    env: { ...env, DROVER_LAUNCHER: `${process.pid}` },
  });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]) process.on(signal, () => child.kill(signal));
  child.on("error", (error) => {
    console.error(`Could not run ${program}: ${error.message}`);
    process.exit(1);
  });
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
}

/** SIGKILL cannot be passed on. Without this, killing the launcher would leave the server running unseen. */
export function dieWithLauncher() {
  if (process.env.DROVER_LAUNCHER !== `${process.ppid}`) return;
  const { Socket } = process.getBuiltinModule("node:net");
  const die = () => process.kill(process.pid, "SIGKILL");
  new Socket({ fd: 3 }).on("close", die).on("error", die).resume().unref();
}
