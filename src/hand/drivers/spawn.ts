import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { closeSync, constants, openSync } from "node:fs";
import { guestUser } from "../cell.ts";
import { requirePipes } from "../descriptors.ts";
import { signal, treeOf } from "../quotas/process-tree.ts";
import type { Cell } from "./driver.ts";

export interface Spawning extends Pick<Cell, "entrances"> {
  /** Files that it finds open for reading, from descriptor 3 on. */
  readonly files?: readonly string[];
  /** The command becomes `guestUser` by itself. */
  readonly keepsUser?: boolean;
}

/** Starts a guest's first process: as `guestUser`, with no environment, and inside its cell's cgroups. */
export function spawnGuest(
  command: readonly [string, ...string[]],
  { entrances, files = [], keepsUser }: Spawning,
): ChildProcessWithoutNullStreams {
  using opened = new DisposableStack();
  const open = (path: string, flags: number) => opened.adopt(openSync(path, flags), closeSync);
  // Opened here, as the guest's user may not.
  const given = files.map((path) => open(path, constants.O_RDONLY));
  const ways = (entrances?.() ?? []).map((path) => open(path, constants.O_WRONLY));
  const fds = ways.map((_, index) => 3 + given.length + index);
  const [program, ...args] = fds.length > 0 ? ["/bin/sh", "-c", entry(fds), ...command] : command;
  const stdio = ["pipe" as const, "pipe" as const, "pipe" as const, ...given, ...ways];
  const user = keepsUser ? undefined : guestUser;
  const child = spawn(program, args, { cwd: "/", env: {}, stdio, ...user });
  requirePipes(child);
  return child as ChildProcessWithoutNullStreams;
}

/**
 * Ends all of a guest, however far its start has got. Bubblewrap's child, the guest's process 1, dies with its parent only
 * once it has set the guest up, so it is killed as well. A stopped parent neither forks one nor frees its id.
 */
export function killGuest(first: ChildProcess): void {
  if (!first.pid || !first.kill("SIGSTOP")) return;
  for (const { pid } of treeOf(first.pid).drop(1).take(1)) signal(pid, "SIGKILL");
  first.kill("SIGKILL");
}

/** If a write fails, the warden moves the guest in before it runs anything. No descriptor of a cgroup goes further. */
function entry(fds: readonly number[]): string {
  const writes = fds.map((fd) => `echo 0 2>/dev/null >&${fd};`);
  return [...writes, 'exec "$0" "$@"', ...fds.map((fd) => `${fd}>&-`)].join(" ");
}
