import { execFile } from "node:child_process";
import { statfsSync } from "node:fs";
import { limits } from "../../protocol/limits.ts";

/** Tells when a sandbox has filled its disk. */
export interface Disk {
  readonly bytesMax: number;
  /** Whether it was at its limit when last looked at. */
  readonly full: boolean;
  /** Notes how things stand, as the guest is about to run. */
  mark(): void;
  /**
   * Whether it has newly gone past its limit. A sandbox that stays there is left alone, so that it can free space.
   * A `routine` look takes no short cut.
   */
  overran(how?: { routine: boolean }): Promise<boolean>;
}

/** A disk that is its own file system, so that the kernel refuses the write. */
export class FixedDisk implements Disk {
  readonly bytesMax: number;
  readonly #path: string;
  full = false;

  constructor(path: string, bytesMax: number) {
    this.#path = path;
    this.bytesMax = bytesMax;
  }

  mark(): void {
    const room = roomAt(this.#path);
    // ext4 refuses a large write a little before the last block has gone.
    this.full = !!room && (room.bavail * room.bsize < limits.diskSlackBytes || room.ffree === 0);
  }

  overran(): Promise<boolean> {
    const before = this.full;
    this.mark();
    return Promise.resolve(this.full && !before);
  }
}

/**
 * A plain folder. Counting it is slow, so it is counted only when its file system has lost enough room, to any writer,
 * for the limit to have been passed. As one sandbox's deleting can hide another's writing, it is also counted now and then.
 */
export class WatchedDisk implements Disk {
  readonly bytesMax: number;
  readonly #path: string;
  #counted = 0;
  /** What may have been written since. */
  #suspected = 0;
  #free = 0;
  #ceiling: number;
  #counting: Promise<boolean> | undefined;

  constructor(path: string, bytesMax: number) {
    this.#path = path;
    this.bytesMax = bytesMax;
    this.#ceiling = bytesMax;
    this.mark();
  }

  get full(): boolean {
    return this.#counted > this.bytesMax;
  }

  mark(): void {
    const room = roomAt(this.#path);
    const free = room ? room.bfree * room.bsize : this.#free;
    this.#suspected += Math.max(0, this.#free - free);
    // Once it is over, any change is worth a count: the model should hear when it has freed enough.
    if (this.full && free !== this.#free) this.#suspected += this.#ceiling;
    this.#free = free;
  }

  async overran({ routine } = { routine: false }): Promise<boolean> {
    this.mark();
    const due = () => routine || this.#counted + this.#suspected > this.#ceiling;
    // A count under way may have missed the last writes, and its news goes to whoever began it.
    while (due() && this.#counting) await this.#counting;
    if (!due()) return false;
    this.#counting = this.#count().finally(() => (this.#counting = undefined));
    return this.#counting;
  }

  async #count(): Promise<boolean> {
    const covered = this.#suspected;
    this.#counted = (await bytesIn(this.#path)) ?? this.#counted;
    this.#suspected -= covered;
    const overran = this.#counted > this.#ceiling;
    const allowed = this.full ? this.#counted + limits.diskSlackBytes : this.bytesMax;
    this.#ceiling = overran ? allowed : Math.min(this.#ceiling, allowed);
    return overran;
  }
}

function roomAt(path: string) {
  try {
    return statfsSync(path);
  } catch {
    return undefined;
  }
}

/** In a user namespace of its own an ordinary user can enter the folders that the guest has closed. */
async function bytesIn(folder: string): Promise<number | undefined> {
  const du = `du -sxk -- "$0" 2>/dev/null`;
  const script = process.getuid?.() === 0 ? `exec ${du}` : `unshare -r true && exec unshare -r ${du}; exec ${du}`;
  // It fails when a file vanishes under it, and still gives a total.
  const total = await new Promise<string>((resolve) => {
    execFile("sh", ["-c", script, folder], { timeout: limits.diskToolMs }, (_, stdout) => resolve(stdout));
  });
  return /^\d+\s/.test(total) ? Number.parseInt(total, 10) * 1024 : undefined;
}
