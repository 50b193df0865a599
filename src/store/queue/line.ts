import type { SessionRef } from "../../protocol/ids.ts";
import { stopRank, type Turn } from "./queue.ts";

/** One tenant's waiting turns: the highest rank first, and within a rank the first to come. */
export class Line {
  readonly #ranks = Array.from({ length: stopRank + 1 }, () => new Map<string, Turn>());

  get size(): number {
    return this.#ranks.reduce((sum, turns) => sum + turns.size, 0);
  }

  has({ id }: SessionRef): boolean {
    return this.#ranks.some((turns) => turns.has(id));
  }

  put(turn: Turn): void {
    const turns = this.#ranks[turn.rank];
    if (!turns?.has(turn.session.id)) this.remove(turn.session);
    turns?.set(turn.session.id, turn);
  }

  remove({ id }: SessionRef): void {
    for (const turns of this.#ranks) turns.delete(id);
  }

  take(count: number): Turn[] {
    const inOrder = Iterator.from(this.#ranks.toReversed()).flatMap((turns) => turns.values());
    const taken = inOrder.take(count).toArray();
    for (const { rank, session } of taken) this.#ranks[rank]?.delete(session.id);
    return taken;
  }
}
