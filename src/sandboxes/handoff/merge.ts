import { ancestorsOf } from "../../blobs/trees/merge.ts";
import { type Tree, TreeReader } from "../../blobs/trees/reader.ts";
import { tarOf } from "../../blobs/trees/tar.ts";
import type { WorkspaceChanges } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import type { SandboxRef } from "../../protocol/sandbox.ts";
import { clip } from "../../protocol/text.ts";
import { fromTreePath, type Layers, type TreeEntry, type TreePath } from "../../protocol/tree.ts";
import type { Mark } from "../../protocol/trust.ts";
import { essenceOf, workspaceOf } from "../diff.ts";
import type { Sandboxes } from "../sandboxes.ts";
import { unpackInto } from "../workspace.ts";

/** How one tree becomes another. A path that changes its kind is removed first. */
function changesBetween(before: Tree, after: Tree) {
  const written = [...after.keys()].filter((path) => essenceOf(before.get(path)) !== essenceOf(after.get(path)));
  const cleared = [...before].flatMap(([path, { type }]) => (after.get(path)?.type === type ? [] : path));
  const entries = [...written.flatMap(ancestorsOf), ...written].flatMap((path): [TreePath, TreeEntry][] => {
    const entry = after.get(path);
    return entry ? [[path, entry]] : [];
  });
  return { written, cleared, archive: new Map(entries) };
}

/**
 * Does to a sandbox's workspace what another has done to a copy of `before`. So what has changed here meanwhile stays,
 * unless the other changed it too. The sandbox's own programs do the writing, and doing it again does no harm.
 */
export async function mergeWorkspace(
  sandboxes: Sandboxes,
  sandbox: SandboxRef,
  versions: { before: Layers; after: Layers },
  marks: readonly Mark[],
): Promise<WorkspaceChanges> {
  const reader = new TreeReader(sandboxes.store.blobs, sandbox.tenant);
  const after = await workspaceOf(reader, versions.after);
  const { written, cleared, archive } = changesBetween(await workspaceOf(reader, versions.before), after);
  const files = written.filter((path) => after.get(path)?.type !== "folder");
  const removed = cleared.filter((path) => !after.has(path));
  const paths = [...files, ...removed].slice(0, limits.handoffPathsShown).map((path) => clip(fromTreePath(path), 200));
  if (written.length + cleared.length > 0) {
    await sandboxes.raiseMarks(sandbox, marks);
    // What a folder holds comes before it.
    const list = cleared
      .toSorted()
      .toReversed()
      .map((path) => Buffer.from(`./${path}\0`, "latin1"));
    await unpackInto(sandboxes, sandbox, { remove: list, archive: tarOf(archive, reader, { sparse: true }), marks });
  }
  return { written: files.length, removed: removed.length, paths };
}
