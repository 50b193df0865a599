import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Cell, Host } from "../driver.ts";
import { spawnGuest } from "../spawn.ts";
import { hasFilter, seccompFilter } from "./seccomp.ts";

/** Starts bubblewrap under the seccomp filter, and inside the cell's cgroups. */
export function launch(host: Host, cell: Cell, args: readonly string[]): ChildProcessWithoutNullStreams {
  const files = [filterFile(host, cell)];
  return spawnGuest([host.bubblewrap, "--seccomp", "3", ...args], { entrances: cell.entrances, files });
}

function filterFile({ scratch }: Host, { image }: Cell): string {
  const path = join(scratch, image ? "seccomp-root" : "seccomp");
  if (existsSync(path)) return path;
  if (!hasFilter(process.arch)) throw new Error(`there is no seccomp filter for ${process.arch}`);
  mkdirSync(scratch, { recursive: true });
  writeFileSync(path, seccompFilter(process.arch, { asRoot: image !== undefined }));
  return path;
}
