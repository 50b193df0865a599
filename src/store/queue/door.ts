import { boundPassed, spareOf } from "../../policy/fair-shares.ts";
import { overLimit } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { countsByTenant, type Tally, tallyTurns } from "./figures.ts";
import type { Bounds, Brains, Writer } from "./queue.ts";

const refusals = {
  all: "Too many turns are running and waiting. Nothing was stored: send it again in a moment.",
  tenant: "This tenant has too many turns waiting. Nothing was stored: send it again in a moment.",
};

/**
 * Lets new turns into the queue, or refuses them. It takes no lock, as a frozen node would hold that against all others.
 * So nodes that admit in the same instant can each give away the last place.
 */
export class Door {
  readonly #bounds: Bounds;
  /** Far from any bound, so many more may come in before the queue is counted again. */
  #credit = { turns: 0, until: 0 };
  /** Those that it has let in, and that other transactions cannot see yet. One that is rolled back lapses. */
  readonly #entering = new Map<SessionRef, number>();

  constructor(bounds: Bounds) {
    this.#bounds = bounds;
  }

  async admit(tx: Writer, { tenant, id }: SessionRef, brains: Brains): Promise<void> {
    const session = { tenant, id };
    for (const [other, until] of this.#entering) if (until < performance.now()) this.#entering.delete(other);
    if (this.#credit.turns >= 1 && performance.now() < this.#credit.until) {
      this.#credit.turns--;
      return this.#enter(tx, session);
    }

    const [before, now] = [[...this.#entering.keys()], Date.now()];
    const stored = await tallyTurns(tx, brains, now, [id, ...before.map((other) => other.id)]);
    const entering = [...new Set([...before, ...this.#entering.keys()])]
      .filter((other) => other.id !== id)
      .map((other): Tally => ({ tenant: other.tenant, priority: "normal", node: null, count: 1, since: now }));
    const loads = countsByTenant([...stored, ...entering], now);
    const nodes = Math.max(brains.ids.length, 1);
    const room = {
      slots: brains.slots,
      waitingMax: this.#bounds.waitingMax,
      tenantSlots: (this.#bounds.tenantRunningMax ?? Infinity) * nodes,
      tenantWaitingMax: this.#bounds.tenantWaitingMax ?? Infinity,
    };
    const bound = boundPassed(loads, tenant, room);
    if (bound) throw overLimit("queue_full", refusals[bound], limits.queueRetryAfterMs);
    // Other nodes admit too, and sessions that wake take room without asking.
    const turns = spareOf(loads, room) / limits.queueSpareDivisor;
    this.#credit = { turns, until: performance.now() + limits.queueCountMs };
    this.#enter(tx, session);
  }

  #enter(tx: Writer, session: SessionRef): void {
    // SQLite's writers take turns, and each sees what the one before has done.
    if (!tx.locksRows) return;
    this.#entering.set(session, performance.now() + limits.queueCountMs);
    tx.afterCommit(() => this.#entering.delete(session));
  }
}
