import { existsSync, globSync, mkdirSync, renameSync, statSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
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
    for (const folder of globSync("*/*", { cwd: this.#root }).map((name) => join(this.#root, name))) {
      if (Date.now() - statSync(folder).mtimeMs < limits.layerUnusedMs) continue;
      const doomed = join(this.#scratch, randomText(16));
      renameSync(folder, doomed);
      await removeTree(doomed);
    }
  }
}
