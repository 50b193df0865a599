import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, open, readFile } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { extname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { cacheDir, findProgram } from "../host/programs.ts";
import { handSocketName } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";

// The same suffix as this file, so that it works from the source and from the build.
const handMain = join(import.meta.dirname, "..", "hand", `main${extname(import.meta.filename)}`);

/** Connects to the hand of a data folder, and starts one if none is there. */
export async function dialLocalHand(
  dataFolder: string,
  env: NodeJS.ProcessEnv,
  modules: readonly string[] = [],
): Promise<Socket> {
  if (process.platform !== "linux")
    throw new Error("sandboxes need Linux. `drover doctor` says how to run Drover in a VM");
  const folder = join(dataFolder, "hand");
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const existing = await tryConnect(folder);
  if (existing) return existing;

  const logPath = join(folder, "hand.log");
  await using log = await open(logPath, "w");
  const [program, ...args] = handCommand([handMain], dataFolder, env, modules);
  // In its own session and with no secret of ours: it must outlive us, and must never hold a provider's key.
  const child = spawn(program, args, {
    cwd: folder,
    detached: true,
    env: handEnvOf(env),
    stdio: ["ignore", log.fd, log.fd],
  });
  child.unref();
  await once(child, "spawn");

  const isAlive = () => child.exitCode === null && child.signalCode === null;
  for (const deadline = Date.now() + limits.handStartMs; isAlive() && Date.now() < deadline; ) {
    await setTimeout(limits.handStartLookMs);
    const socket = await tryConnect(folder);
    if (socket) return socket;
  }
  const reason = /^(\w*Error|unshare|mount|mkdir).*/m.exec(await readFile(logPath, "utf8"))?.[0] ?? `see ${logPath}`;
  throw new Error(`the hand did not start (${reason})`);
}

export function handEnvOf({ NODE_EXTRA_CA_CERTS, NODE_COMPILE_CACHE }: NodeJS.ProcessEnv): Record<string, string> {
  return {
    PATH: "/usr/bin:/bin",
    ...(NODE_EXTRA_CA_CERTS && { NODE_EXTRA_CA_CERTS: resolve(NODE_EXTRA_CA_CERTS) }),
    ...(NODE_COMPILE_CACHE && { NODE_COMPILE_CACHE: resolve(NODE_COMPILE_CACHE) }),
  };
}

/** What runs a hand's `main`, local or joined, from within the hand's folder. */
export function handCommand(
  main: readonly string[],
  dataFolder: string,
  env: NodeJS.ProcessEnv,
  modules: readonly string[],
): [string, ...string[]] {
  const flags = [
    "--bubblewrap",
    findProgram("bwrap", env) ?? "bwrap",
    "--hide",
    dataFolder,
    "--cache",
    cacheDir(env),
    ...modules.flatMap((path) => ["--module", path]),
  ];
  const node = [process.execPath, "--max-semi-space-size=1", ...main, ...flags] as const;
  if (process.getuid?.() !== 0) return [...node];
  // Root's sandboxes run as a user who cannot cross the data folder. The hand gets a mount namespace of its own, in
  // which their folder is also somewhere that this user can reach.
  const script = `umask 022 && mkdir -p sandboxes "$0" && mount -n --bind sandboxes "$0" && exec "$@" --sandboxes "$0"`;
  return ["unshare", "--mount", "--propagation", "slave", "sh", "-c", script, "/run/drover-sandboxes", ...node];
}

async function tryConnect(folder: string): Promise<Socket | undefined> {
  // A socket's path may be only 107 bytes long, so it is reached through its folder's descriptor.
  await using handle = await open(folder, "r");
  const socket = connect(`/proc/self/fd/${handle.fd}/${handSocketName}`);
  // The connection can break before anyone else listens. Its first request finds that out.
  socket.on("error", () => {});
  return await once(socket, "connect").then(
    () => socket,
    () => undefined,
  );
}
