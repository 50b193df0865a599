import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { namesIn, pathsIn } from "../blobs/names.ts";
import { randomText } from "../protocol/ids.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import { removeTree } from "./cell.ts";
import type { Warden } from "./quotas/warden.ts";

/**
 * Where a hand keeps its sandboxes' folders. Each has a random name, and a link `TENANT/ID` makes it a sandbox's: so a
 * warm one is handed out, and a rebuilt one appears whole, in one step.
 */
export class Cells {
  readonly #root: string;
  readonly #warden: Warden;

  constructor(root: string, warden: Warden) {
    this.#root = root;
    this.#warden = warden;
  }

  create(): string {
    const folder = join(this.#root, ".cells", randomText(16));
    mkdirSync(folder, { recursive: true });
    return folder;
  }

  linkOf({ tenant, id }: SandboxRef): string {
    return join(this.#root, tenant, id);
  }

  find(ref: SandboxRef): string | undefined {
    const link = this.linkOf(ref);
    return existsSync(link) ? join(this.#root, ".cells", basename(readlinkSync(link))) : undefined;
  }

  assign(ref: SandboxRef, folder: string): void {
    mkdirSync(dirname(this.linkOf(ref)), { recursive: true });
    symlinkSync(join("..", ".cells", basename(folder)), this.linkOf(ref));
  }

  unassign(ref: SandboxRef): void {
    rmSync(this.linkOf(ref), { force: true });
  }

  list(): SandboxRef[] {
    return namesIn(this.#root).flatMap((tenant) => namesIn(join(this.#root, tenant)).map((id) => ({ tenant, id })));
  }

  async remove(folder: string): Promise<void> {
    await this.#warden.closeDisk(folder);
    await removeTree(folder);
  }

  /** Those that an earlier hand had warm, half made or half removed. Ask before making any. */
  strays(): string[] {
    const assigned = new Set(this.list().map((ref) => this.find(ref)));
    return pathsIn(join(this.#root, ".cells")).filter((folder) => !assigned.has(folder));
  }
}
