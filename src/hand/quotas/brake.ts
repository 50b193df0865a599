import { limits } from "../../protocol/limits.ts";
import type { Freezer } from "./process-tree.ts";
import { debtAfter } from "./terms.ts";

/** Keeps a guest frozen while the hand asks for that, or while it owes time to a CPU rate that no cgroup enforces. */
export class Brake {
  readonly #freezer: Freezer;
  readonly #holds = new Set<"hand" | "rate">();
  #frozen: Promise<boolean> | undefined;
  #release: NodeJS.Timeout | undefined;
  #last: { at: number; cpuSeconds: number; debt: number } | undefined;

  constructor(freezer: Freezer) {
    this.#freezer = freezer;
  }

  /** Resolves to whether the guest stopped in time. */
  hold(reason: "hand" | "rate"): Promise<boolean> {
    this.#holds.add(reason);
    this.#frozen ??= this.#freezer.freeze();
    return this.#frozen;
  }

  async release(reason: "hand" | "rate"): Promise<void> {
    this.#holds.delete(reason);
    const frozen = this.#frozen;
    await frozen;
    if (!frozen || frozen !== this.#frozen || this.#holds.size > 0) return;
    this.#frozen = undefined;
    this.#freezer.thaw();
  }

  /** Takes a reading of CPU time, and holds the guest for as long as brings it back to its rate. */
  pace(cpuSeconds: number, cpus: number): void {
    const at = performance.now();
    const last = this.#last ?? { at, cpuSeconds, debt: 0 };
    const debt = debtAfter(last.debt, cpuSeconds - last.cpuSeconds, (at - last.at) / 1000, cpus);
    this.#last = { at, cpuSeconds, debt };
    if (debt === 0 || this.#holds.has("rate")) return;
    // Both fail only for a guest that has gone.
    this.hold("rate").catch(() => {});
    const holdMs = Math.min((debt / cpus) * 1000, limits.rateHoldMsMax);
    this.#release = setTimeout(() => void this.release("rate").catch(() => {}), holdMs).unref();
  }

  /** Once the guest has ended, when its process ids may be another's. */
  abandon(): void {
    clearTimeout(this.#release);
    this.#frozen = undefined;
  }
}
