import { limits } from "../../protocol/limits.ts";

/** The target of the link at a path, if there is one. */
export type LinkAt = (path: string) => string | undefined;

export type Destination = { readonly path: string } | "outside" | "loop";

/**
 * Where a path ends once its links are followed. The text of a target cannot tell: with `a -> .`, `a/..` leads out.
 * In a root file system nothing does, as `/` is the top and so is its parent.
 */
export function follow(path: string, linkAt: LinkAt, { isRoot = false } = {}): Destination {
  const ahead = path.split("/").reverse();
  let reached = "";
  let hops = 0;
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    if (name === "" || name === ".") continue;
    if (name === "..") {
      if (reached === "" && !isRoot) return "outside";
      reached = parentOf(reached);
      continue;
    }
    const next = reached ? `${reached}/${name}` : name;
    const target = linkAt(next);
    if (target === undefined) {
      reached = next;
      continue;
    }
    if (++hops > limits.linkHopsMax) return "loop";
    if (target.startsWith("/")) {
      if (!isRoot) return "outside";
      reached = "";
    }
    ahead.push(...target.split("/").reverse());
  }
  return { path: reached };
}

/** The top is the empty path. */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf("/"), 0));
}
