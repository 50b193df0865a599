import { execFile } from "node:child_process";
import { mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

const batchSize = 128;

/** Node cannot make a named pipe, and `mkfifo` costs a third of a sandbox's start. So they are made in batches. */
export class PipeStock {
  readonly #folder: string;
  readonly #spare: string[] = [];
  #restocking: Promise<void> | undefined;

  /** `folder` is on the file system where the pipes will be used. */
  constructor(folder: string) {
    this.#folder = folder;
  }

  async place(path: string): Promise<void> {
    let spare = this.#spare.pop();
    for (; spare === undefined; spare = this.#spare.pop()) {
      this.#restocking ??= this.#restock().finally(() => (this.#restocking = undefined));
      await this.#restocking;
    }
    renameSync(spare, path);
  }

  async #restock(): Promise<void> {
    rmSync(this.#folder, { recursive: true, force: true });
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const paths = Array.from({ length: batchSize }, (_, index) => join(this.#folder, `${index}`));
    await promisify(execFile)("mkfifo", ["-m", "622", ...paths]);
    this.#spare.push(...paths);
  }
}
