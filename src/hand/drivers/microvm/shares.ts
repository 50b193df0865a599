import { guestPaths } from "../../../protocol/sandbox.ts";
import type { Cell } from "../driver.ts";
import { scriptsPath } from "../jailed/layout.ts";

/** The virtiofs devices, by tag. Each shows the whole machine, and they differ in what the guest's kernel may cache. */
export const shares = {
  /** Everything. It is the machine's root. */
  cached: "cache=always",
  /**
   * Content, but no names. A hard link gives a file of an overlay a new inode number, and virtiofsd then cannot remove or
   * rename it until it is looked up again. dpkg does that with each file that it replaces.
   */
  layered: "cache=always,timeout=0",
  /** Writes too, until the file is closed. Bash saves its state a line at a time, and each would be a round trip. */
  buffered: "cache=always,writeback",
  /** Nothing, as the hand writes there too. */
  live: "cache=auto,timeout=0",
} as const;

export type Share = keyof typeof shares;

/** The guest's folders that must come from another share than the root's, in the order in which to mount them. */
export function remounts({
  image,
  packages,
  mounts,
  volumes = [],
}: Pick<Cell, "image" | "packages" | "mounts" | "volumes">): [Share, string[]][] {
  const overlays = image ? [""] : packages ? [guestPaths.workspace, guestPaths.home] : [];
  const all: [Share, string[]][] = [
    ["layered", overlays],
    ["buffered", image ? [] : [guestPaths.state]],
    ["live", [scriptsPath, ...[...mounts, ...volumes].map(({ path }) => path)]],
  ];
  return all.filter(([, paths]) => paths.length > 0);
}
