import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Cell, Host } from "../driver.ts";
import { madeOnce } from "../furniture.ts";
import { spawnGuest } from "../spawn.ts";
import { hostArchitecture, seccompFilter } from "./seccomp.ts";

/** Starts bubblewrap under the seccomp filter, and inside the cell's cgroups. */
export function launch(host: Host, cell: Cell, args: readonly string[]): ChildProcessWithoutNullStreams {
  const files = [filterFile(host, cell)];
  return spawnGuest([host.bubblewrap, "--seccomp", "3", ...args], { entrances: cell.entrances, files });
}

function filterFile({ scratch }: Host, { image }: Cell): string {
  const asRoot = image !== undefined;
  return madeOnce(join(scratch, asRoot ? "seccomp-root" : "seccomp"), (path) =>
    writeFileSync(path, seccompFilter(hostArchitecture(), { asRoot })),
  );
}
