import { unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import type { Command } from "../driver.ts";
import { writeScript } from "../supervision.ts";
import { channelPath } from "./confinement.ts";
import { Pipe } from "./pipe.ts";
import type { PipeStock } from "./pipe-stock.ts";

export interface Supervisor {
  send(line: string): void;
  /** Ends the whole sandbox. */
  kill(): void;
  readonly alive: boolean;
}

/**
 * Carries commands into a sandbox through a folder that the guest can only read. A slot is three named pipes in that
 * folder. It serves one command at a time, and is used again once nothing holds its pipes.
 */
export class Channel {
  readonly #folder: string;
  readonly #stock: PipeStock;
  readonly #supervisor: Supervisor;
  readonly #free: number[] = [];
  readonly #open = new Set<Pipe>();
  readonly #lingering = new Set<Pipe>();
  #slots = 0;

  constructor(folder: string, stock: PipeStock, supervisor: Supervisor) {
    this.#stock = stock;
    this.#folder = folder;
    this.#supervisor = supervisor;
  }

  async addSlot(): Promise<void> {
    const slot = this.#slots++;
    for (const suffix of ["out", "err", "exit"]) await this.#stock.place(join(this.#folder, `${slot}.${suffix}`));
    this.#free.push(slot);
  }

  async run(command: Command): Promise<number | null> {
    let slot = this.#free.pop();
    for (; slot === undefined; slot = this.#free.pop()) await this.addSlot();
    if (command.signal.aborted || !this.#supervisor.alive) {
      this.#free.push(slot);
      return null;
    }

    const base = join(this.#folder, `${slot}`);
    writeScript(`${base}.sh`, command.script);
    if (command.input) writeFileSync(`${base}.in`, command.input);
    const reported = Promise.withResolvers<string>();
    const exit = this.#listen(`${base}.exit`, (chunk) => reported.resolve(chunk.toString()));
    const outputs = [this.#listen(`${base}.out`, command.stdout), this.#listen(`${base}.err`, command.stderr)];
    this.#supervisor.send(`run ${slot} ${command.input ? `${channelPath}/${slot}.in` : "/dev/null"}`);

    let lastResort: NodeJS.Timeout | undefined;
    const kill = () => {
      this.#supervisor.send(`kill ${slot}`);
      lastResort = setTimeout(() => this.#supervisor.kill(), limits.killGraceMs);
    };
    command.signal.addEventListener("abort", kill);
    const status = await Promise.race([reported.promise, exit.closed.then(() => "")]);
    command.signal.removeEventListener("abort", kill);
    clearTimeout(lastResort);

    if (command.input) unlinkSync(`${base}.in`);
    void this.#reuse(
      slot,
      [exit, ...outputs].filter((pipe) => pipe.detach()),
    );
    return /^\d+\n$/.test(status) ? Number(status) : null;
  }

  /** Lets go of every pipe, once the sandbox has ended. */
  close(): void {
    for (const pipe of this.#open) pipe.detach();
    for (const pipe of this.#open) pipe.close();
  }

  #listen(path: string, receive: (chunk: Buffer) => void): Pipe {
    const pipe = new Pipe(path, receive);
    this.#open.add(pipe);
    void pipe.closed.then(() => this.#open.delete(pipe));
    return pipe;
  }

  async #reuse(slot: number, held: readonly Pipe[]): Promise<void> {
    for (const pipe of held) this.#lingering.add(pipe);
    for (const oldest of this.#lingering) {
      if (this.#lingering.size <= limits.lingeringPipesMax) break;
      this.#lingering.delete(oldest);
      oldest.close();
    }
    let reusable = true;
    for (const pipe of held) {
      await pipe.closed;
      // One that was closed for want of room still has its writer.
      if (!this.#lingering.delete(pipe)) reusable = false;
    }
    if (reusable) this.#free.push(slot);
  }
}
