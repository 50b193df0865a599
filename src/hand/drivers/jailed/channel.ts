import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import type { Command } from "../driver.ts";
import { writeScript } from "../supervision.ts";
import { scriptsPath } from "./layout.ts";
import type { Line } from "./line.ts";
import type { Output, Turn } from "./output.ts";

/** Two pipes in the guest, each with its relay. It serves one command at a time, and again once nothing holds them. */
export interface Slot {
  readonly id: number;
  readonly stdout: Output;
  readonly stderr: Output;
}

export interface Ends {
  /** The host's folder that the guest sees at `scriptsPath`. */
  readonly scripts: string;
  readonly supervisor: Line;
  openSlot(id: number): Promise<Slot>;
  /** Aborted when the guest ends. */
  readonly over: AbortSignal;
}

/** Carries commands into a guest over byte streams, since a named pipe does not cross from one kernel to another. */
export class Channel {
  readonly #ends: Ends;
  readonly #free: Slot[] = [];
  readonly #lingering = new Set<Slot>();
  readonly #queue = new Set<(slot: Slot) => void>();
  #slots = 0;
  #opening = 0;

  constructor(ends: Ends) {
    this.#ends = ends;
  }

  async addSlot(): Promise<void> {
    this.#opening++;
    const slot = await this.#ends.openSlot(this.#slots++);
    this.#opening--;
    this.#offer(slot);
  }

  async run(command: Command): Promise<number | null> {
    const { scripts, supervisor, over } = this.#ends;
    const signal = AbortSignal.any([command.signal, over]);
    const slot = signal.aborted ? undefined : (this.#free.pop() ?? (await this.#nextSlot(signal)));
    if (!slot) return null;

    const inputFile = join(scripts, `${slot.id}.in`);
    let turns: Turn[] = [];
    try {
      if (signal.aborted) return null;
      writeScript(join(scripts, `${slot.id}.sh`), command.script);
      if (command.input) writeFileSync(inputFile, command.input);
      turns = [slot.stdout.begin(command.stdout), slot.stderr.begin(command.stderr)];
      supervisor.tell(`run ${slot.id} ${command.input ? `${scriptsPath}/${slot.id}.in` : "/dev/null"}`);
      return await this.#await(slot, turns, signal);
    } finally {
      if (command.input) rmSync(inputFile, { force: true });
      void this.#reuse(slot, turns);
    }
  }

  async #await(slot: Slot, turns: readonly Turn[], signal: AbortSignal): Promise<number | null> {
    const ended = Promise.all(turns.map((turn) => turn.ended));
    const aborted = Promise.withResolvers<undefined>();
    const abort = () => aborted.resolve(undefined);
    signal.addEventListener("abort", abort);
    const statuses = await Promise.race([ended, aborted.promise]);
    signal.removeEventListener("abort", abort);
    if (statuses) return statuses[0] ?? null;

    await this.#ends.supervisor.ask(`kill ${slot.id}`);
    // The waiter died too, so only the closing of the pipes ends the output, and an earlier orphan may hold those.
    await Promise.race([ended, drainTime()]);
    return null;
  }

  /** Takes whichever comes first, a new slot or a used one. */
  #nextSlot(signal: AbortSignal): Promise<Slot | undefined> {
    return new Promise((resolve) => {
      const take = (slot?: Slot) => {
        this.#queue.delete(take);
        signal.removeEventListener("abort", giveUp);
        resolve(slot);
      };
      const giveUp = () => take();
      signal.addEventListener("abort", giveUp);
      if (this.#queue.add(take).size > this.#opening) void this.addSlot();
    });
  }

  #offer(slot: Slot): void {
    const [first] = this.#queue;
    if (first) first(slot);
    else this.#free.push(slot);
  }

  async #reuse(slot: Slot, turns: readonly Turn[]): Promise<void> {
    for (const turn of turns) turn.detach();
    this.#lingering.add(slot);
    const reused = Promise.all(turns.map((turn) => turn.closed)).then(() => {
      if (this.#lingering.delete(slot)) this.#offer(slot);
    });
    const hasRoom = () => 2 * this.#lingering.size <= limits.lingeringPipesMax;
    // Most slots close in a moment, and must not cost an earlier process its pipes.
    if (!hasRoom()) await Promise.race([reused, drainTime()]);
    for (const oldest of this.#lingering) {
      if (hasRoom()) break;
      this.#lingering.delete(oldest);
      for (const output of [oldest.stdout, oldest.stderr]) output.drop();
    }
  }
}

const drainTime = () => new Promise((resolve) => setTimeout(resolve, limits.guestDrainMs).unref());
