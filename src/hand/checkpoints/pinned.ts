import { chmodSync, closeSync, constants, fstatSync, openSync, readlinkSync, type Stats } from "node:fs";

// Linux's O_PATH, which Node does not name.
const pathOnly = 0o10000000;

/** As Node takes it: a string would be encoded as UTF-8, and a Buffer is slower. */
export function locationOf(bytes: string): string | Buffer {
  return /^[ -~]*$/.test(bytes) ? bytes : Buffer.from(bytes, "latin1");
}

/**
 * A file or folder of a guest's, held by a descriptor that is known to have come through no link. It stays safe to read
 * even if the guest has slipped its freeze.
 */
export class Pinned implements Disposable {
  readonly stats: Stats;
  /** A path that leads to it, whatever becomes of its name. */
  readonly path: string;
  readonly #fd: number;
  #unlocked = false;

  /** `bytes` is a real path, with one character for each byte. */
  constructor(bytes: string) {
    this.#fd = openSync(locationOf(bytes), pathOnly | constants.O_NOFOLLOW);
    this.path = `/proc/self/fd/${this.#fd}`;
    this.stats = fstatSync(this.#fd);
    if (readlinkSync(this.path, "latin1") === bytes) return;
    closeSync(this.#fd);
    throw new Error("a file moved while it was being read");
  }

  /** Lets a hand that is not root read what the guest has closed, until this is disposed of. */
  unlock(): void {
    if (!isLocked(this.stats)) return;
    chmodSync(this.path, this.stats.mode | rightsFor(this.stats));
    this.#unlocked = true;
  }

  [Symbol.dispose](): void {
    if (this.#unlocked) chmodSync(this.path, this.stats.mode);
    closeSync(this.#fd);
  }
}

const isRoot = process.getuid?.() === 0;
const rightsFor = (stats: Stats) => (stats.isDirectory() ? 0o500 : 0o400);

export function isLocked(stats: Stats): boolean {
  return !isRoot && (stats.mode & rightsFor(stats)) !== rightsFor(stats);
}
