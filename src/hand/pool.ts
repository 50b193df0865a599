import { messageOf } from "../protocol/errors.ts";
import type { Blueprint, HandResults } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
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
  /** How many it keeps whatever the demand, by their holder's id. */
  readonly #reserved = new Map<string, number>();
  #error: string | null = null;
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

  /** Holders share what is warm, so each is told of as many as are left after those before it. */
  get reserves(): HandResults["reserves"] {
    let left = this.#warm.filter((sandbox) => sandbox.isLive).length;
    return [...this.#reserved].map(([id, count]) => {
      const warm = Math.min(count, left);
      left -= warm;
      return { tenant: this.#about.tenant, id, warm, error: warm < count ? this.#error : null };
    });
  }

  reserve({ tenant, id }: SandboxRef, count: number): void {
    if (tenant !== this.#about.tenant || count === (this.#reserved.get(id) ?? 0)) return;
    if (count > 0) this.#reserved.set(id, count);
    else this.#reserved.delete(id);
    void this.resize();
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
    this.#work = this.#work.then(step).then(
      () => void (this.#error = null),
      (error: unknown) => void (this.#error = messageOf(error)),
    );
    return this.#work;
  }

  close(): Promise<void> {
    this.#takes = [];
    this.#reserved.clear();
    return this.resize();
  }

  get #target(): number {
    const reserved = this.#reserved.values().reduce((sum, count) => sum + count, 0);
    return Math.max(reserved, poolTarget(this.#takes, Date.now(), this.#about.blueprint.pool_max));
  }
}
