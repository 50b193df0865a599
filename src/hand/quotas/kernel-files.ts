import { closeSync, constants, openSync, readdirSync, readSync, writeSync } from "node:fs";

/** The files of `/proc` and of cgroups, which vanish with what they describe. */

const gaugeBytes = 4096;
const scratch = Buffer.allocUnsafe(64 * 1024);

/** Empty if the file is gone. `readFileSync` would allocate 64 KiB for each, as they state no size. */
export function peek(path: string): string {
  let fd: number | undefined;
  let text = "";
  try {
    fd = openSync(path, "r");
    for (let length = readSync(fd, scratch); length > 0; length = readSync(fd, scratch))
      text += scratch.toString("latin1", 0, length);
    return text;
  } catch {
    return "";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export function poke(path: string, value: string | number): void {
  const fd = openSync(path, constants.O_WRONLY);
  try {
    writeSync(fd, `${value}`);
  } finally {
    closeSync(fd);
  }
}

/** For a step whose refusal is an answer. */
export function succeeds(step: () => unknown): boolean {
  try {
    step();
    return true;
  } catch {
    return false;
  }
}

export function foldersIn(path: string): string[] {
  try {
    return readdirSync(path, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? [entry.name] : []));
  } catch {
    return [];
  }
}

export const wordsOf = (text: string): string[] => text.match(/\S+/g) ?? [];

/** The number after `key` in lines such as `oom_kill 2` or `Pss_Anon:  8 kB`, or 0. */
export function fieldOf(text: string, key: string): number {
  return Number(new RegExp(`^${key}:?\\s+(\\d+)`, "m").exec(text)?.[1] ?? 0);
}

/** Short files that are read at every step. Reading one that is already open costs a quarter as much. */
export class Gauges {
  readonly #open = new Map<string, number>();

  /** Empty if the file is gone. */
  read(path: string): string {
    try {
      const fd = this.#open.get(path) ?? openSync(path, "r");
      this.#open.set(path, fd);
      return scratch.toString("latin1", 0, readSync(fd, scratch, 0, gaugeBytes, 0));
    } catch {
      return "";
    }
  }

  close(): void {
    for (const fd of this.#open.values()) closeSync(fd);
    this.#open.clear();
  }
}
