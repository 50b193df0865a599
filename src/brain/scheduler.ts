import { shareOut } from "../policy/fair-shares.ts";
import { type SessionRef, sessionKey } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { StaleClaim } from "../store/claim.ts";
import type { Lease, Queue, Taker } from "../store/queue/queue.ts";
import { Bell } from "./bell.ts";
import { type Watch, wake } from "./wake.ts";
import type { World } from "./world.ts";

interface Brain {
  readonly lease: Lease;
  readonly bell: Bell;
  readonly stop: AbortController;
  mail: boolean;
  hasSlot: boolean;
}

/** Runs the brains of one process: one for each turn that the queue hands it, in a set number of slots. */
export class Scheduler implements Taker {
  readonly #world: World;
  readonly #queue: Queue;
  readonly #slots: number;
  readonly #report: Report;
  /** The latest of each session. */
  readonly #brains = new Map<string, Brain>();
  readonly #runs = new Map<Brain, Promise<void>>();
  /** The slots that each tenant has. */
  readonly #held = new Map<string, number>();
  /** The tenants that have turns waiting, in the order in which they are next served. */
  #round = new Set<string>();
  #running = 0;
  #isLeaving = false;

  constructor(world: World, queue: Queue, { slots, report }: { slots: number; report: Report }) {
    this.#world = world;
    this.#queue = queue;
    this.#slots = slots;
    this.#report = report;
  }

  get running(): number {
    return this.#running;
  }

  get free(): number {
    return Math.max(Math.min(this.#slots - this.#running, this.room), 0);
  }

  get room(): number {
    return Math.max(limits.turnsAtOnceMax - this.#runs.size, 0);
  }

  choose(waiting: ReadonlyMap<string, number>, atMost = Infinity): Map<string, number> {
    this.#round = new Set([...this.#round, ...waiting.keys()].filter((tenant) => waiting.has(tenant)));
    const loads = Array.from(this.#round, (tenant) => ({
      tenant,
      running: this.#held.get(tenant) ?? 0,
      waiting: waiting.get(tenant) ?? 0,
    }));
    const shares = shareOut(loads, Math.min(this.free, atMost), this.#queue.bounds.tenantRunningMax ?? Infinity);
    for (const tenant of shares.keys()) if (this.#round.delete(tenant)) this.#round.add(tenant);
    return shares;
  }

  run(lease: Lease): void {
    if (this.#isLeaving) return lease.giveBack();
    const key = sessionKey(lease.session);
    // Its lease has ended or is lost, though it may not know yet.
    this.#brains.get(key)?.stop.abort();
    const brain: Brain = { lease, bell: new Bell(), stop: new AbortController(), mail: false, hasSlot: false };
    brain.stop.signal.addEventListener("abort", brain.bell.ring);
    lease.lost.addEventListener("abort", () => brain.stop.abort());
    this.#brains.set(key, brain);
    this.#seat(brain, !lease.isStop);
    const run = this.#run(brain).then(() => {
      this.#runs.delete(brain);
      if (this.#brains.get(key) === brain) this.#brains.delete(key);
      this.#seat(brain, false);
      lease.giveBack();
      this.#queue.look();
    });
    this.#runs.set(brain, run);
  }

  mail(session: SessionRef): void {
    const brain = this.#brains.get(sessionKey(session));
    if (!brain) return;
    brain.mail = true;
    brain.bell.ring();
  }

  /** Gives every turn back. One with a call that cannot be repeated is given so long to log the outcome first. */
  async drain(withinMs: number): Promise<void> {
    this.#isLeaving = true;
    const brains = [...this.#runs.keys()];
    for (const { bell } of brains) bell.ring();
    using _deadline = setTimeout(() => {
      for (const { stop } of brains) stop.abort();
    }, withinMs);
    await Promise.all(this.#runs.values());
  }

  async #run(brain: Brain): Promise<void> {
    const { session } = brain.lease;
    try {
      await wake(this.#world, session, this.#watchOf(brain));
    } catch (error) {
      if (error instanceof StaleClaim) return;
      this.#report(error, { tenant: session.tenant, session_id: session.id });
      // The session is tried again after a rest, in which another has its slot.
      this.#seat(brain, false);
      this.#queue.look();
      const until = performance.now() + limits.wakeRetryMs;
      while (!this.#isLeaving && performance.now() < until) await brain.bell.wait(until - performance.now());
    }
  }

  #watchOf(brain: Brain): Watch {
    return {
      lease: brain.lease,
      bell: brain.bell,
      signal: brain.stop.signal,
      isLeaving: () => this.#isLeaving,
      hasMail() {
        const { mail } = brain;
        brain.mail = false;
        return mail;
      },
      needsSlot: (needs) => {
        if (this.#seat(brain, needs) && !needs) this.#queue.look();
      },
    };
  }

  /** Returns whether that is a change. A brain that takes its slot back does not wait for one. */
  #seat(brain: Brain, hasSlot: boolean): boolean {
    if (brain.hasSlot === hasSlot) return false;
    brain.hasSlot = hasSlot;
    const { tenant } = brain.lease.session;
    const change = hasSlot ? 1 : -1;
    const held = (this.#held.get(tenant) ?? 0) + change;
    if (held > 0) this.#held.set(tenant, held);
    else this.#held.delete(tenant);
    this.#running += change;
    return true;
  }
}
