import assert from "node:assert";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import type { Command } from "../driver.ts";
import { writeScript } from "../supervision.ts";
import { channelPath } from "./confinement.ts";
import { Pipe } from "./pipe.ts";
import type { PipeStock } from "./pipe-stock.ts";
import { Waiter } from "./waiter.ts";

export interface Supervisor {
  send(line: string): void;
  /** Ends the whole sandbox. */
  kill(): void;
  readonly alive: boolean;
}

interface Staffed {
  readonly slot: number;
  readonly waiter: Waiter;
}

/**
 * Carries commands into a sandbox through a folder that the guest can only read. A slot is four named pipes in that
 * folder. It serves one command at a time, and is used again once nothing holds its pipes. One slot keeps its waiter.
 */
export class Channel {
  readonly #folder: string;
  readonly #stock: PipeStock;
  readonly #supervisor: Supervisor;
  readonly #free: number[] = [];
  readonly #open = new Set<Pipe>();
  readonly #lingering = new Set<Pipe>();
  readonly #waiters = new Set<Waiter>();
  #ready: Staffed | undefined;
  #slots = 0;

  constructor(folder: string, stock: PipeStock, supervisor: Supervisor) {
    this.#stock = stock;
    this.#folder = folder;
    this.#supervisor = supervisor;
  }

  /** How many processes of the guest do nothing but wait for a command. */
  get idleWaiters(): number {
    return this.#ready?.waiter.takesOrders ? 1 : 0;
  }

  async addSlot(): Promise<void> {
    const slot = this.#slots++;
    const base = join(this.#folder, `${slot}`);
    for (const suffix of ["go", "out", "err", "exit"]) await this.#stock.place(`${base}.${suffix}`);
    chmodSync(`${base}.go`, 0o644);
    this.#free.push(slot);
  }

  async run(command: Command): Promise<number | null> {
    while (this.idleWaiters === 0 && this.#free.length === 0) await this.addSlot();
    if (command.signal.aborted || !this.#supervisor.alive) return null;
    const { slot, waiter } = this.#take();

    const base = join(this.#folder, `${slot}`);
    const outputs: Pipe[] = [];
    let lastResort: NodeJS.Timeout | undefined;
    const kill = () => {
      this.#supervisor.send(`kill ${slot}`);
      waiter.dismiss();
      lastResort = setTimeout(() => this.#supervisor.kill(), limits.killGraceMs);
    };
    command.signal.addEventListener("abort", kill);
    try {
      writeScript(`${base}.sh`, command.script);
      if (command.input) writeFileSync(`${base}.in`, command.input);
      outputs.push(this.#listen(`${base}.out`, command.stdout), this.#listen(`${base}.err`, command.stderr));
      return await waiter.run(command.input ? `${channelPath}/${slot}.in` : "");
    } finally {
      command.signal.removeEventListener("abort", kill);
      clearTimeout(lastResort);
      if (command.input) rmSync(`${base}.in`, { force: true });
      const held = outputs.filter((pipe) => pipe.detach());
      if (held.length === 0 && waiter.takesOrders && !this.#ready) this.#ready = { slot, waiter };
      else void this.#reuse({ slot, waiter }, held);
    }
  }

  /** Lets go of every pipe, once the sandbox has ended. */
  close(): void {
    for (const pipe of this.#open) pipe.detach();
    for (const pipe of this.#open) pipe.close();
    for (const waiter of this.#waiters) waiter.close();
  }

  /** The slot that has kept its waiter, or else a free one with a new waiter. */
  #take(): Staffed {
    const ready = this.#ready;
    this.#ready = undefined;
    if (ready?.waiter.takesOrders) return ready;
    if (ready) void this.#reuse(ready, []);
    const slot = this.#free.pop() ?? assert.fail("a slot is free");
    const waiter = new Waiter(join(this.#folder, `${slot}`));
    this.#waiters.add(waiter);
    void waiter.ended.then(() => this.#waiters.delete(waiter));
    this.#supervisor.send(`run ${slot}`);
    return { slot, waiter };
  }

  #listen(path: string, receive: (chunk: Buffer) => void): Pipe {
    const pipe = new Pipe(path, receive);
    this.#open.add(pipe);
    void pipe.closed.then(() => this.#open.delete(pipe));
    return pipe;
  }

  async #reuse({ slot, waiter }: Staffed, held: readonly Pipe[]): Promise<void> {
    waiter.dismiss();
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
    await waiter.ended;
    if (reusable) this.#free.push(slot);
  }
}
