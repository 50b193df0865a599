import type { Blueprint, HandResults } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import type { Sandbox } from "./sandbox.ts";

export interface PoolParts {
  make(): Promise<Sandbox>;
  discard(sandbox: Sandbox): Promise<void>;
}

/** Filling waits this long after a take, so that it does not slow the call that took. */
const refillDelayMs = 500;
const burstMs = 10_000;

/** How many to keep warm: as many as were taken in the busiest ten seconds of late. */
export function poolTarget(takes: readonly number[], now: number, max: number): number {
  const recent = takes.filter((at) => now - at < limits.poolWindowMs);
  const bursts = recent.map((from) => recent.filter((at) => at >= from && at < from + burstMs).length);
  return Math.min(Math.max(0, ...bursts), max);
}

/** Started sandboxes of one blueprint that no session has had. None is ever given back. */
export class Pool {
  readonly #about: { tenant: string; blueprint: Blueprint };
  readonly #parts: PoolParts;
  readonly #warm: Sandbox[] = [];
  #takes: number[] = [];
  #work = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(about: { tenant: string; blueprint: Blueprint }, parts: PoolParts) {
    this.#about = about;
    this.#parts = parts;
  }

  get sandboxes(): readonly Sandbox[] {
    return this.#warm;
  }

  get status(): HandResults["list"]["pools"][number] {
    const { tenant, blueprint } = this.#about;
    return { tenant, environment_id: blueprint.environment_id, driver: blueprint.driver, warm: this.#warm.length };
  }

  get isUnwanted(): boolean {
    return this.#target === 0;
  }

  take(): Sandbox | undefined {
    this.#takes = [...this.#takes.slice(-2 * limits.poolSizeMax), Date.now()];
    this.#timer ??= setTimeout(() => void this.resize(), refillDelayMs).unref();
    const index = this.#warm.findIndex((sandbox) => sandbox.isLive);
    return index < 0 ? undefined : this.#warm.splice(index, 1)[0];
  }

  /** One at a time. If one fails to start, the next session to need one will say why. */
  resize(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const step = async (): Promise<void> => {
      const surplus = this.#warm.find((sandbox, index) => index >= this.#target || !sandbox.isLive);
      if (surplus) {
        this.#warm.splice(this.#warm.indexOf(surplus), 1);
        await this.#parts.discard(surplus);
      } else if (this.#warm.length < this.#target) this.#warm.push(await this.#parts.make());
      else return;
      return step();
    };
    this.#work = this.#work.then(step).catch(() => {});
    return this.#work;
  }

  close(): Promise<void> {
    this.#takes = [];
    return this.resize();
  }

  get #target(): number {
    return poolTarget(this.#takes, Date.now(), this.#about.blueprint.pool_max);
  }
}
