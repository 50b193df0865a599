import { type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import getPort from "get-port";

/** Starts a program, and keeps what it prints. */
export function launch(program: string, args: string[], options: SpawnOptions) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const seen = { stdout: "", stderr: "", output: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]?.setEncoding("utf8").on("data", (text: string) => {
      seen[name] += text;
      seen.output += text;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code: code as number | null, ...seen }));
  const printed = (pattern: RegExp, timeoutMs = 90_000) =>
    until(() => {
      const match = pattern.exec(seen.output);
      if (!match && (child.exitCode !== null || child.signalCode))
        throw new Error(`It ended without printing ${pattern}:\n${seen.output}`);
      return match;
    }, timeoutMs);
  return { child, seen, ended, printed };
}

const askingPauseMsMax = 60;

/** A look that asks a server takes time from the work that it waits for, so those come less often as the wait goes on. */
export async function until<T>(look: () => T | Promise<T>, timeoutMs = 90_000, everyMs = 10): Promise<NonNullable<T>> {
  for (const start = Date.now(); Date.now() < start + timeoutMs; ) {
    const looking = look();
    const found = await looking;
    if (found) return found;
    const slowedMs = looking instanceof Promise ? Math.min((Date.now() - start) / 5, askingPauseMsMax) : 0;
    await setTimeout(Math.max(everyMs, slowedMs));
  }
  throw new Error(`Gave up waiting for ${look.toString()}`);
}

/**
 * For a part of a cluster. It is in a group of its own, so that Ctrl-C reaches only whoever stops the parts in order.
 * If that process is killed, the part gets `lastSignal`.
 */
export function launchPart(command: readonly string[], options: SpawnOptions, lastSignal = "KILL") {
  return launch("setpriv", ["--pdeathsig", lastSignal, ...command], { ...options, detached: true });
}

export type Launched = ReturnType<typeof launch>;

/** Below those that the kernel hands out by itself, so that a restart finds it free, and above those that `fetch` refuses. */
export function lastingPort(): Promise<number> {
  return getPort({
    host: "127.0.0.1",
    port: Array.from({ length: 20 }, () => 11_000 + Math.floor(Math.random() * 20_000)),
  });
}
