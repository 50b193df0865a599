import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { closeSync, constants, existsSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { guestUser } from "../../cell.ts";
import type { Cell, Host } from "../driver.ts";
import { hasFilter, seccompFilter } from "./seccomp.ts";

const filterFd = 3;

/** Starts bubblewrap under the seccomp filter, and inside the cell's cgroups. */
export function launch(host: Host, cell: Cell, args: readonly string[]): ChildProcessWithoutNullStreams {
  using opened = new DisposableStack();
  const open = (path: string, flags: number) => opened.adopt(openSync(path, flags), closeSync);
  const filter = open(filterFile(host, cell), constants.O_RDONLY);
  // Opened here, as the guest's user may not.
  const entrances = (cell.entrances?.() ?? []).map((path) => open(path, constants.O_WRONLY));
  const command = [host.bubblewrap, "--seccomp", `${filterFd}`, ...args] as const;
  const [program, ...rest] = entrances.length > 0 ? ["/bin/sh", "-c", entry(entrances.length), ...command] : command;
  const stdio = ["pipe" as const, "pipe" as const, "pipe" as const, filter, ...entrances];
  return spawn(program, rest, { cwd: "/", env: {}, stdio, ...guestUser }) as ChildProcessWithoutNullStreams;
}

/** If a write fails, the warden moves the guest in before it runs anything. No descriptor of a cgroup goes further. */
function entry(count: number): string {
  const fds = Array.from({ length: count }, (_, index) => filterFd + 1 + index);
  const writes = fds.map((fd) => `echo 0 2>/dev/null >&${fd};`);
  return [...writes, 'exec "$0" "$@"', ...fds.map((fd) => `${fd}>&-`)].join(" ");
}

function filterFile({ scratch }: Host, { image }: Cell): string {
  const path = join(scratch, image ? "seccomp-root" : "seccomp");
  if (existsSync(path)) return path;
  if (!hasFilter(process.arch)) throw new Error(`there is no seccomp filter for ${process.arch}`);
  mkdirSync(scratch, { recursive: true });
  writeFileSync(path, seccompFilter(process.arch, { asRoot: image !== undefined }));
  return path;
}
