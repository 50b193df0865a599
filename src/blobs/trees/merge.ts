import type { TreeEntry, TreePath } from "../../protocol/tree.ts";
import type { Tree } from "./reader.ts";

/** What a sandbox sees of these layers, lowest first, by the rules of an overlay. */
export function merged(layers: readonly Tree[]): Tree {
  return layers.reduce((lower, upper) => {
    const hides = (entry: TreeEntry | undefined) => entry !== undefined && (entry.type !== "folder" || !!entry.opaque);
    const showing = [...lower].filter(
      ([path]) => !upper.has(path) && !ancestorsOf(path).some((above) => hides(upper.get(above))),
    );
    const added = [...upper].flatMap(([path, entry]): [TreePath, TreeEntry][] => {
      if (entry.type === "whiteout") return [];
      return [[path, entry.type === "folder" ? { type: "folder", mode: entry.mode, mtime: entry.mtime } : entry]];
    });
    return new Map([...showing, ...added]);
  }, new Map());
}

export function ancestorsOf(path: TreePath): TreePath[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** What lies inside a folder, with paths from there. */
export function below(tree: Tree, folder: TreePath): Tree {
  const inside = [...tree].filter(([path]) => path.startsWith(`${folder}/`));
  return new Map(inside.map(([path, entry]) => [path.slice(folder.length + 1), entry]));
}
