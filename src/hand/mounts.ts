import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { digestOf } from "../blobs/blobs.ts";
import type { HandRequestOf, HandResults, Mount } from "../protocol/hand.ts";
import type { Sandbox } from "./drivers/driver.ts";

interface Synced {
  /** How far each source of files has been copied in, by the server's own count. */
  versions: Record<string, number>;
  /** For each writable mount, the digest of each file as the server last knew it. */
  known: Record<string, [path: string, digest: string][]>;
}

/** Keeps a sandbox's mounts in step with what the server holds. The record lies beside the files, and is lost with them. */
export class Mounts {
  readonly #file: string;

  constructor(folder: string) {
    this.#file = join(folder, "mounts.json");
  }

  versions(): HandResults["versions"] {
    return this.#read().versions;
  }

  async put(sandbox: Sandbox, request: HandRequestOf<"put_files">): Promise<void> {
    const { mount, source, version, settled } = request;
    const synced = this.#read();
    if (version < (synced.versions[source] ?? 0)) return;
    let files = request.files.map(({ path, data }) => ({
      path,
      content: data === null ? null : Buffer.from(data, "base64"),
    }));

    if (request.mounts.some(({ path, writable }) => path === mount && writable)) {
      const known = new Map(synced.known[mount]);
      const learn = (path: string, digest: string | null) =>
        digest === null ? known.delete(path) : known.set(path, digest);
      for (const { path, digest } of settled) learn(path, digest);
      // A file that the guest has changed since is left alone. It will be the later write, and so the one that stands.
      const dirty = new Set((await sandbox.changes(mount, known, request.bytes_max)).map(({ path }) => path));
      files = files.filter(
        ({ path, content }) => !dirty.has(path) && (content && digestOf(content)) !== (known.get(path) ?? null),
      );
      const unwritten = new Set(await sandbox.putFiles(mount, files));
      for (const { path, content } of files) if (!unwritten.has(path)) learn(path, content && digestOf(content));
      this.#update((record) => (record.known[mount] = [...known]));
    } else await sandbox.putFiles(mount, files);
    this.#update((record) => (record.versions[source] = version));
  }

  async changes(sandbox: Sandbox, { mount, bytes_max }: HandRequestOf<"changes">): Promise<HandResults["changes"]> {
    const changes = await sandbox.changes(mount, new Map(this.#read().known[mount]), bytes_max);
    return changes.map(({ content, ...change }) => ({ ...change, data: content?.toString("base64") }));
  }

  /** Looks without reading any file. If it cannot tell, a mount counts as changed, and `changes` says why. */
  async changed(sandbox: Sandbox, mounts: readonly Mount[]): Promise<string[]> {
    const { known } = this.#read();
    const found: string[] = [];
    for (const { path, writable } of mounts) {
      const isSame =
        !writable ||
        (await sandbox.changes(path, new Map(known[path]), 0).then(
          ({ length }) => length === 0,
          () => false,
        ));
      if (!isSame) found.push(path);
    }
    return found;
  }

  #read(): Synced {
    return existsSync(this.#file)
      ? (JSON.parse(readFileSync(this.#file, "utf8")) as Synced)
      : { versions: {}, known: {} };
  }

  #update(change: (record: Synced) => void): void {
    const record = this.#read();
    change(record);
    writeFileSync(`${this.#file}.draft`, JSON.stringify(record));
    renameSync(`${this.#file}.draft`, this.#file);
  }
}
