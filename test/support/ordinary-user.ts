import { chownSync, statSync } from "node:fs";
import { join } from "node:path";
import { root } from "./processes.ts";
import type { ServerProcess } from "./server-process.ts";

/** Makes a server that has not started run as an ordinary user, if the tests run as root. */
export function dropRoot(server: ServerProcess): void {
  if (process.getuid?.() !== 0) return;
  // Root's checkout and Node may lie where no other user can read, so a private mount namespace shows them elsewhere.
  chownSync(server.home, 60_000, 60_000);
  // conda-forge's Node also looks for a file where it was installed, and minds being denied more than not finding it.
  const ancestors = process.execPath.split("/").map((_, depth, names) => names.slice(0, depth).join("/") || "/");
  const closed = ancestors.find((path) => (statSync(path).mode & 1) === 0);
  const script = `mkdir -p checkout node && mount --bind "$0" checkout && mount --bind "$1" node && shift &&
    ${closed ? `mount -t tmpfs tmpfs "${closed}" &&` : ""} exec setpriv --reuid=60000 --regid=60000 --groups=60001 node/bin/node checkout/bin/drover.js "$@"`;
  server.command = ["unshare", "--mount", "sh", "-c", script, root, join(process.execPath, "..", "..")];
}
