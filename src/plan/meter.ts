import { limits } from "../protocol/limits.ts";
import { Halt } from "./values.ts";

/** Estimates of what the host spends, in bytes. */
export const bytes = { char: 2, item: 48, field: 96, container: 128, node: 512, branch: 2048 } as const;

const charsPerStep = 128;

export type PlanLimit = Extract<keyof typeof limits, `plan${string}`> | "jsonDepthMax";

export function within(limit: PlanLimit, amount: number, what: string): void {
  if (amount > limits[limit]) throw new Halt(`The plan passed its limit of ${limits[limit]} ${what} (${limit}).`);
}

/** Bounds one pass over a value, which cannot be paused, and whose parts may be shared or hold themselves. */
export class Walk {
  #values = 0;

  visit(depth: number): void {
    within("jsonDepthMax", depth, "levels in a value, which may hold itself");
    within("planItemsMax", this.#values++, "values within one value");
  }
}

/** Counts a run's work and memory. Nothing here depends on the host, so a replay stops where the run did. */
export class Meter {
  steps = 0;
  #bytes = 0;

  work(steps: number): void {
    this.steps += Math.ceil(steps);
    within("planStepsMax", this.steps, "steps");
  }

  /** Reading this many characters. */
  scan(chars: number): void {
    this.work(Math.floor(chars / charsPerStep));
  }

  allocate(size: number): void {
    this.#bytes += size;
    within("planMemoryBytesMax", this.#bytes, "bytes of memory");
  }

  release(size: number): void {
    this.#bytes -= size;
  }

  /** Making a string of this length. */
  text(chars: number): void {
    within("planTextCharsMax", chars, "characters in a string");
    this.allocate(chars * bytes.char);
    this.scan(chars);
  }

  /** Adding items to an array, which then has `length`. */
  items(added: number, length = added): void {
    within("planItemsMax", length, "items in an array");
    this.allocate(added * bytes.item);
    this.work(added / 4);
  }
}
