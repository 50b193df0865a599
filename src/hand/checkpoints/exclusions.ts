import picomatch from "picomatch";
import { outputsPath } from "../../protocol/files.ts";
import { guestPaths, shellStatePath } from "../../protocol/sandbox.ts";
import { fromTreePath, type TreePath } from "../../protocol/tree.ts";

/** A link that is in no sandbox. Its target says what its checkpoint had to leave out. */
export const leftOutPath = ".drover-left-out";

const leadsTo = (path: string, goal: string) => `${goal}/`.startsWith(`${path}/`);
const isShellState = (path: string) => leadsTo(path, guestPaths.state) || path.startsWith(shellStatePath());

/** The rest of `/mnt` is copied in from the store, and the rest of Drover's own folder is scratch. */
function isDerived(path: string): boolean {
  if (path.startsWith(`${guestPaths.state}/`) || path === `/${leftOutPath}`) return true;
  return path.startsWith("/mnt/") && !leadsTo(path, outputsPath) && !path.startsWith(`${outputsPath}/`);
}

/** A pattern with no slash matches a name anywhere. Any other is a path from the root or, failing that, the workspace. */
export function exclusionsOf(patterns: readonly string[]): (path: TreePath) => boolean {
  const globs = patterns
    .map((pattern) => pattern.replace(/\/+$/, "").replace(/^~(?=\/)/, guestPaths.home))
    .map((pattern) => {
      if (!pattern.includes("/")) return `/**/${pattern}`;
      return pattern.startsWith("/") ? pattern : `${guestPaths.workspace}/${pattern.replace(/^\.\//, "")}`;
    });
  const matches = picomatch(globs, { dot: true, noextglob: true, nobrace: true, nonegate: true });
  return (path) =>
    !isShellState(`/${path}`) && (isDerived(`/${path}`) || (globs.length > 0 && matches(`/${fromTreePath(path)}`)));
}
