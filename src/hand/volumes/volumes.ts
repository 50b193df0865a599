import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { digestOf } from "../../blobs/blobs.ts";
import { messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { VolumeLoan } from "../../protocol/volumes.ts";
import { diskOf } from "../cell.ts";
import type { Cell, CellVolume, Driver } from "../drivers/driver.ts";
import { copyVolume, hasCopy } from "./copied.ts";
import { lackOfFuse, mountVolume } from "./mounted.ts";
import { findRclone } from "./rclone.ts";
import type { ShownVolume } from "./shown.ts";

/** A sandbox's volumes. They are shown from before its processes start until those have ended. */
export class Volumes {
  /** The latest that the server has lent. */
  loans: readonly VolumeLoan[] = [];
  readonly #cell: Cell;
  readonly #driver: Driver;
  readonly #cache: string;
  #shownLoans: readonly VolumeLoan[] = [];
  readonly #shown: ShownVolume[] = [];
  readonly #folder: string;
  /** Whether the sandbox's folder may hold writes that no bucket has yet, as one that an earlier hand left may. */
  #isBehind: boolean;

  constructor(cell: Cell, driver: Driver, cache: string) {
    this.#cell = cell;
    this.#driver = driver;
    this.#cache = cache;
    this.#folder = join(diskOf(cell.folder), "buckets");
    this.#isBehind = existsSync(this.#folder);
  }

  /** If not, only new processes can see them as they should be. */
  get isCurrent(): boolean {
    return isDeepStrictEqual(this.loans, this.#shownLoans) && this.#shown.every(({ isAlive }) => isAlive);
  }

  get needsStillness(): boolean {
    return this.#shown.some(({ needsStillness }) => needsStillness);
  }

  /** All or none. No process of the sandbox may be running. */
  async show(): Promise<CellVolume[]> {
    this.#shownLoans = this.loans;
    const volumes: CellVolume[] = [];
    for (const loan of this.#shownLoans) {
      const { path, writable } = loan;
      try {
        const shown = await this.#show(loan);
        this.#shown.push(shown);
        volumes.push({ path, writable, source: shown.source });
      } catch (error) {
        await this.#close();
        const failure = `The volume at ${path} cannot be shown, so nothing was run: ${messageOf(error)}.`;
        throw new Error(failure, { cause: error });
      }
    }
    return volumes;
  }

  /** Returns what the model should know. With `needsStillness`, the sandbox must be frozen or stopped meanwhile. */
  async store(): Promise<string[]> {
    const shown = [...this.#shown];
    const notes = await Promise.all(shown.map((volume) => volume.store()));
    if (shown.length > 0) this.#isBehind = shown.some(({ isBehind }) => isBehind);
    return notes.flat();
  }

  /** For a guest that is being stopped: stores what it had left open, and closes them. */
  async closeAfter(stopped: Promise<void>): Promise<void> {
    if (this.#shown.length === 0) return stopped;
    // A process that waits on a mount cannot be killed until the mount answers or ends.
    const hasStopped = await Promise.race([
      Promise.allSettled([stopped]),
      setTimeout(limits.volumeSilenceMs, false, { ref: false }),
    ]);
    if (hasStopped) await this.store().finally(() => this.#close());
    else await this.cut();
    await stopped;
  }

  /** Closes them at once. What is not stored stays in the sandbox's folder. */
  cut(): Promise<void> {
    this.#isBehind ||= this.#shown.length > 0;
    return this.#close();
  }

  /** For a stopped sandbox: tries once more to store what is behind, and says whether its folder may now go. */
  async catchUp(): Promise<boolean> {
    if (!this.loans.some(({ writable }) => writable)) return true;
    if (this.#isBehind)
      await this.show().then(
        () => this.closeAfter(Promise.resolve()),
        () => {},
      );
    return !this.#isBehind;
  }

  async #close(): Promise<void> {
    await Promise.all(this.#shown.splice(0).map((volume) => volume.close()));
  }

  async #show(loan: VolumeLoan): Promise<ShownVolume> {
    if (!this.#driver.showsVolumes) throw new Error("the sandbox's driver shows no volumes");
    const rclone = findRclone(this.#cache);
    if (!rclone) throw new Error("rclone is not installed. The operator can run `drover setup --volumes`");
    // Named by where it leads, so that no write that was meant for one place is ever sent to another.
    const name = digestOf(JSON.stringify([loan.path, loan.endpoint, loan.root])).slice(0, 16);
    const showing = { rclone, loan, folder: join(this.#folder, name) };
    mkdirSync(showing.folder, { recursive: true });
    const isMountable = !hasCopy(showing.folder) && !lackOfFuse();
    const diskBytes = (this.#cell.quotas.disk_mb ?? Infinity) * 2 ** 20;
    const bytes = Math.floor(Math.min(limits.volumeCacheBytes, diskBytes / 4) / this.#shownLoans.length);
    const cache = { folder: join(this.#cell.folder, "cache", name), bytes };
    return (isMountable ? await mountVolume(showing, cache) : undefined) ?? copyVolume(showing);
  }
}
