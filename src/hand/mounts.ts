import assert from "node:assert";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { digestOf } from "../blobs/blobs.ts";
import type { HandRequestOf, HandResults } from "../protocol/hand.ts";
import type { Cell } from "./drivers/driver.ts";
import { MountedFolder } from "./mounted-folder.ts";

interface Synced {
  /** How far each source of files has been copied in, by the server's own count. */
  versions: Record<string, number>;
  /** For each writable mount, the digest of each file as the server last knew it. */
  known: Record<string, [path: string, digest: string][]>;
}

/** Keeps a sandbox's mounts in step with what the server holds. The record lies beside the files, and is lost with them. */
export class Mounts {
  readonly #file: string;
  readonly #folders: ReadonlyMap<string, { folder: MountedFolder; writable: boolean }>;
  #synced: Synced;

  constructor({ folder, files, mounts }: Cell) {
    this.#file = join(folder, "mounts.json");
    this.#folders = new Map(
      mounts.map(({ path, writable }) => [path, { folder: new MountedFolder(join(files, path)), writable }]),
    );
    this.#synced = existsSync(this.#file)
      ? (JSON.parse(readFileSync(this.#file, "utf8")) as Synced)
      : { versions: {}, known: {} };
  }

  versions(): Record<string, number> {
    return this.#synced.versions;
  }

  put(request: HandRequestOf<"put_files">): void {
    const { mount, source, version, settled } = request;
    const synced = this.#synced;
    const { folder, writable } = this.#at(mount);
    if (version < (synced.versions[source] ?? 0)) return;
    let files = request.files.map(({ path, data }) => ({
      path,
      content: data === null ? null : Buffer.from(data, "base64"),
    }));

    if (writable) {
      const known = new Map(synced.known[mount]);
      const learn = (path: string, digest: string | null) =>
        digest === null ? known.delete(path) : known.set(path, digest);
      for (const { path, digest } of settled) learn(path, digest);
      // A file that the guest has changed since is left alone. It will be the later write, and so the one that stands.
      const dirty = new Set(folder.changes(known, request.bytes_max).map(({ path }) => path));
      files = files.filter(
        ({ path, content }) => !dirty.has(path) && (content && digestOf(content)) !== (known.get(path) ?? null),
      );
      const unwritten = new Set(folder.put(files));
      for (const { path, content } of files) if (!unwritten.has(path)) learn(path, content && digestOf(content));
      this.#synced = { ...synced, known: { ...synced.known, [mount]: [...known] } };
    } else folder.put(files);
    this.#synced.versions[source] = version;
    writeFileSync(`${this.#file}.draft`, JSON.stringify(this.#synced));
    renameSync(`${this.#file}.draft`, this.#file);
  }

  changes(mount: string, bytesMax: number): HandResults["changes"] {
    const changes = this.#at(mount).folder.changes(new Map(this.#synced.known[mount]), bytesMax);
    return changes.map(({ content, ...change }) => ({ ...change, data: content?.toString("base64") }));
  }

  /** Files that came from a checkpoint may differ from what the server has by now, or may be about to go. */
  expectChanges(): void {
    const present = (mount: string) => this.changes(mount, 0).map(({ path }): [string, string] => [path, "unknown"]);
    for (const mount of this.changed()) {
      try {
        this.#synced.known[mount] = present(mount);
      } catch {
        // It holds too many files, as `changes` will say.
      }
    }
  }

  /** Looks without reading any file. If it cannot tell, a mount counts as changed, and `changes` says why. */
  changed(): string[] {
    const hasChanged = (mount: string) => {
      try {
        return this.changes(mount, 0).length > 0;
      } catch {
        return true;
      }
    };
    return [...this.#folders].flatMap(([mount, { writable }]) => (writable && hasChanged(mount) ? mount : []));
  }

  #at(mount: string) {
    return this.#folders.get(mount) ?? assert.fail(`${mount} is not mounted`);
  }
}
