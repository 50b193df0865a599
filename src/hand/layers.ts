import { existsSync, mkdirSync, readFileSync, renameSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathsIn } from "../blobs/names.ts";
import { randomText } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { TreeRef } from "../protocol/tree.ts";
import { removeTree } from "./cell.ts";
import { unpack } from "./checkpoints/unpack.ts";

/** A hand's copies of images and packages. Each is unpacked once, and shared by the tenant's sandboxes. */
export class LowerLayers {
  readonly #root: string;
  readonly #scratch: string;

  constructor(root: string, scratch: string) {
    this.#root = root;
    this.#scratch = scratch;
  }

  /** The layer's files are one level down, so that this folder's own time can say when it was last used. */
  #folderOf(tenant: string, { segment, changes }: TreeRef): string {
    return join(this.#root, tenant, `${segment}-${changes}`);
  }

  pathOf(tenant: string, tree: TreeRef): string {
    return join(this.#folderOf(tenant, tree), "files");
  }

  has(tenant: string, tree: TreeRef): boolean {
    const folder = this.#folderOf(tenant, tree);
    if (!existsSync(folder)) return false;
    utimesSync(folder, new Date(), new Date());
    return true;
  }

  async add(tenant: string, tree: TreeRef, archive: string): Promise<void> {
    const draft = join(this.#scratch, randomText(16));
    try {
      mkdirSync(draft);
      await unpack(archive, join(draft, "files"));
      writeFileSync(join(draft, "bytes"), `${statSync(archive).size}`);
      mkdirSync(join(this.#root, tenant), { recursive: true });
      if (!this.has(tenant, tree)) renameSync(draft, this.#folderOf(tenant, tree));
    } finally {
      await removeTree(draft);
    }
  }

  clear(): Promise<void> {
    return removeTree(this.#root);
  }

  /** `inUse` are paths that `pathOf` gave. The server supplies a layer again if it is wanted after all. */
  async sweep(inUse: readonly string[]): Promise<void> {
    for (const path of new Set(inUse)) if (existsSync(path)) utimesSync(dirname(path), new Date(), new Date());
    const folders = pathsIn(this.#root).flatMap(pathsIn);
    // All are put aside first, so that none can come into use between being judged and being removed.
    const removals: string[] = [];
    for (const folder of surplusOf(folders.map(describe), Date.now())) {
      const doomed = join(this.#scratch, randomText(16));
      renameSync(folder, doomed);
      removals.push(doomed);
    }
    for (const doomed of removals) await removeTree(doomed);
  }
}

interface Copy {
  readonly folder: string;
  readonly usedAt: number;
  readonly bytes: number;
}

function describe(folder: string): Copy {
  const file = join(folder, "bytes");
  return { folder, usedAt: statSync(folder).mtimeMs, bytes: existsSync(file) ? Number(readFileSync(file, "utf8")) : 0 };
}

/** The copies that have not been used for long, and the oldest of those that lie idle once they take too much room. */
export function surplusOf(copies: readonly Copy[], now: number): string[] {
  let bytes = 0;
  return (
    copies
      // One that was asked for lately is in use, or about to be.
      .filter(({ usedAt }) => now - usedAt >= limits.layerIdleMs)
      .toSorted((a, b) => b.usedAt - a.usedAt)
      .filter((copy) => (bytes += copy.bytes) > limits.idleLayerBytesMax || now - copy.usedAt >= limits.layerUnusedMs)
      .map(({ folder }) => folder)
  );
}
