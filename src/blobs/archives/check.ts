import { setImmediate } from "node:timers/promises";
import { ApiError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import type { Bytes } from "./bytes.ts";
import { follow, parentOf } from "./links.ts";

export interface EntryHeader {
  /** Once checked, it is relative and plain: no part is empty, `.` or `..`. */
  readonly path: string;
  /** Once checked, a hard link is to a file, and its target is as plain as a path. */
  readonly type: "folder" | "file" | "link" | "hard link" | "pipe" | "device";
  readonly target: string;
  readonly size: number;
  readonly mode: number;
  readonly mtime: number;
}

export interface ArchiveEntry extends EntryHeader {
  /** It can be read until the next entry is asked for. */
  readonly content: Bytes;
}

export interface ArchiveRules {
  /** Unpacked. */
  readonly bytesMax: number;
  readonly entriesMax: number;
  /**
   * No link or absolute path leads out of a root file system, and it may hold devices. A layer of one may also have hard
   * links into the layers below, and needs no end marker, as its digest shows that it is whole.
   */
  readonly holds: "folder" | "root" | "layer";
}

export function refusal(path: string, problem: string, status: 400 | 413 = 400): ApiError {
  return new ApiError(status, `The archive's entry ${JSON.stringify(clip(path, 200))} ${problem}.`);
}

/**
 * Decides whether an archive is safe to unpack, whatever its format. A later entry can make an earlier link lead out, so
 * nothing may take effect before `finish` has passed.
 */
export class ArchiveCheck {
  readonly #rules: ArchiveRules;
  /** Holds the folders that are only implied, too. */
  readonly #seen = new Map<string, Pick<EntryHeader, "type" | "target">>();
  #entries = 0;
  #bytes = 0;
  #nameChars = 0;

  constructor(rules: ArchiveRules) {
    this.#rules = rules;
  }

  /** Returns the entry in its plain form, or nothing for the top folder. */
  admit(given: EntryHeader): EntryHeader | undefined {
    const path = plainPath(this.#fromTop(given.path), (problem) => refusal(given.path, problem));
    const entry = { ...given, path, ...(given.type === "hard link" && this.#linkedBy(given)) };
    this.#count(entry, entry.size);
    if (path === "") {
      if (entry.type === "folder") return undefined;
      throw refusal(given.path, "has no name");
    }
    if (entry.type === "device" && this.#rules.holds === "folder") throw refusal(path, "is a device");
    if (entry.type === "link" && !isTarget(entry.target)) throw refusal(path, "is a link to no valid path");

    for (let above = parentOf(path); above !== ""; above = parentOf(above)) {
      const type = this.#seen.get(above)?.type;
      if (type === "folder") break;
      if (type) throw refusal(path, `would be written through the ${type} ${JSON.stringify(clip(above, 200))}`);
      this.#count({ path: above, target: "" }, 0);
      this.#seen.set(above, { type: "folder", target: "" });
    }
    const now = {
      type: entry.type === "hard link" ? "file" : entry.type,
      target: entry.type === "link" ? entry.target : "",
    };
    const before = this.#seen.get(path) ?? now;
    if (before.type !== now.type || before.target !== now.target)
      throw refusal(
        path,
        `is given as a ${before.type}, and again as ${before.type === now.type ? "another" : `a ${now.type}`}`,
      );
    this.#seen.set(path, now);
    return entry;
  }

  async finish(): Promise<void> {
    if (this.#rules.holds !== "folder") return;
    const linkAt = (path: string) => this.#seen.get(path)?.target || undefined;
    for (const [path, { type, target }] of this.#seen) {
      if (type !== "link") continue;
      if (follow(path, linkAt) === "outside")
        throw refusal(path, `is a link that leads out, to ${JSON.stringify(clip(target, 200))}`);
      // There may be a million, and the server has other work.
      await setImmediate();
    }
  }

  /** In a root file system `/` is the archive's top. Nix, for one, names a layer's entries that way. */
  #fromTop(path: string): string {
    return this.#rules.holds === "folder" ? path : path.replace(/^\/+/, "");
  }

  /** A second name for a symbolic link is one more link, whose target is read from its own place. */
  #linkedBy(entry: EntryHeader): Pick<EntryHeader, "type" | "target"> {
    const refuse = (problem: string) =>
      refusal(entry.path, `is a hard link to ${JSON.stringify(clip(entry.target, 200))}, which ${problem}`);
    const target = plainPath(this.#fromTop(entry.target), refuse);
    const linked = this.#seen.get(target);
    if (linked ? linked.type === "file" : this.#rules.holds === "layer") return { type: "hard link", target };
    if (!linked || linked.type === "folder") throw refuse("is no earlier file");
    return linked;
  }

  #count({ path, target }: Pick<EntryHeader, "path" | "target">, bytes: number): void {
    const { bytesMax, entriesMax } = this.#rules;
    const past = (limit: string) => refusal(path, `takes it past the limit of ${limit}`, 413);
    this.#entries++;
    this.#bytes += bytes;
    this.#nameChars += path.length + target.length;
    if (this.#entries > entriesMax) throw past(`${entriesMax} entries`);
    if (this.#bytes > bytesMax) throw past(`${bytesMax} bytes unpacked`);
    if (this.#nameChars > limits.archiveNameCharsMax) throw past(`${limits.archiveNameCharsMax} characters in names`);
  }
}

const nameBytesMax = 255;

const isTarget = (text: string) => text !== "" && !text.includes("\0") && Buffer.byteLength(text) < limits.pathCharsMax;

export function plainPath(path: string, refuse: (problem: string) => ApiError): string {
  if (path.startsWith("/")) throw refuse("has an absolute path");
  if (path.includes("\0")) throw refuse("has a NUL in its path");
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..")) throw refuse('has ".." in its path');
  // A byte that is not UTF-8 was read as U+FFFD, which takes three.
  const bytesOf = (text: string) => Buffer.byteLength(text.replaceAll("\ufffd", "?"));
  if (bytesOf(path) >= limits.pathCharsMax || names.some((name) => bytesOf(name) > nameBytesMax))
    throw refuse("has too long a name");
  return names.join("/");
}
