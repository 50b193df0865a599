import type { SessionRef } from "../../protocol/ids.ts";
import { resumedRank, type Turn } from "./queue.ts";

/** One tenant's waiting turns: the highest rank first, and within a rank the first to come. */
export class Line {
  readonly #ranks = Array.from({ length: resumedRank + 1 }, () => new Map<string, Turn>());

  get size(): number {
    return this.#ranks.reduce((sum, turns) => sum + turns.size, 0);
  }

  has({ id }: SessionRef): boolean {
    return this.#ranks.some((turns) => turns.has(id));
  }

  put(turn: Turn): void {
    for (const [rank, turns] of this.#ranks.entries()) {
      if (rank === turn.rank) turns.set(turn.session.id, turn);
      else turns.delete(turn.session.id);
    }
  }

  take(count: number): Turn[] {
    const inOrder = Iterator.from(this.#ranks.toReversed()).flatMap((turns) => turns.values());
    const taken = inOrder.take(count).toArray();
    for (const { rank, session } of taken) this.#ranks[rank]?.delete(session.id);
    return taken;
  }
}
