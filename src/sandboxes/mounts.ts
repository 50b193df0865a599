import { messageOf } from "../protocol/errors.ts";
import { outputsPath } from "../protocol/files.ts";
import { type HandMethod, type HandRequest, type HandRequestOf, NotOpen, type Opened } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import { memoryLimits } from "../protocol/memory.ts";
import type { Mount, SandboxRef } from "../protocol/sandbox.ts";
import type { Settings } from "../protocol/settings.ts";
import type { HandClient } from "./hand-client.ts";
import type { Site } from "./hands/placer.ts";

/** Holds what the server shows a sandbox of its own session, and of a dream's. */
export const sessionMount = "/mnt/session";

export function mountsOf({ stores }: Pick<Settings, "stores">): Mount[] {
  return [
    { path: sessionMount, writable: false },
    { path: outputsPath, writable: true },
    ...stores.map(({ mount_path, access }) => ({ path: mount_path, writable: access === "read_write" })),
  ];
}

const bytesMaxIn = (mount: string) =>
  mount === outputsPath ? limits.outputFileBytesMax : memoryLimits.contentBytesMax;

/** The hand could not be reached, or could not do it. */
export class MountFailure extends Error {}

export interface Delivery extends Pick<HandRequestOf<"put_files">, "mount" | "source" | "version" | "marks"> {
  readonly files:
    | AsyncIterable<{ path: string; content: Buffer | null }>
    | Iterable<{ path: string; content: Buffer | null }>;
  readonly settled?: HandRequestOf<"put_files">["settled"];
}

/** One brain's dealings with the mounts of its session's sandbox. */
export class MountClient {
  readonly hand: HandClient;
  readonly sandbox: SandboxRef;
  readonly #versions: Record<string, number>;

  constructor({ hand, sandbox, instance, versions }: Site & Opened) {
    this.hand = hand;
    this.sandbox = { ...sandbox, instance };
    this.#versions = versions;
  }

  /** How far a source has been copied in. */
  versionOf(source: string): number {
    return this.#versions[source] ?? 0;
  }

  /** The version moves only with the last batch, so a delivery that breaks off is made again whole. */
  async deliver({ files, settled = [], version, ...where }: Delivery): Promise<void> {
    const before = this.versionOf(where.source);
    const batch: { path: string; data: string | null }[] = [];
    const unsent = [...settled];
    const send = (upTo: number) =>
      this.#request({
        method: "put_files",
        sandbox: this.sandbox,
        ...where,
        bytes_max: bytesMaxIn(where.mount),
        version: upTo,
        files: batch.splice(0),
        settled: unsent.splice(0),
      });
    let bytes = 0;
    for await (const { path, content } of files) {
      batch.push({ path, data: content?.toString("base64") ?? null });
      bytes += content?.length ?? 0;
      if (bytes < limits.mountBatchBytes) continue;
      await send(before);
      bytes = 0;
    }
    await send(version);
    this.#versions[where.source] = version;
  }

  #request<Method extends HandMethod>(request: HandRequest & { method: Method }) {
    return this.hand.request<Method>(request).catch((cause: unknown) => {
      throw cause instanceof NotOpen ? cause : new MountFailure(messageOf(cause), { cause });
    });
  }

  changes(mount: string) {
    return this.#request({ method: "changes", sandbox: this.sandbox, mount, bytes_max: bytesMaxIn(mount) });
  }
}
