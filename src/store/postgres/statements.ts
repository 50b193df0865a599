import { LRUCache } from "lru-cache";
import { limits } from "../../protocol/limits.ts";

/** Kysely spells out each list, so most texts with one never come again. They must not use up the names. */
const usesBeforeNaming = 5;

/** Names the statements that come again and again, so that each connection parses and plans them once. */
export class Statements {
  readonly #names = new Map<string, string>();
  readonly #uses = new LRUCache<string, number>({ max: limits.preparedStatementsMax });
  #last = 0;

  nameOf(text: string): string | undefined {
    const name = this.#names.get(text);
    if (name || text.length > limits.preparedCharsMax || this.#names.size >= limits.preparedStatementsMax) return name;
    const uses = (this.#uses.get(text) ?? 0) + 1;
    this.#uses.set(text, uses);
    if (uses >= usesBeforeNaming) this.#names.set(text, `drover_${++this.#last}`);
    return undefined;
  }

  /** The schema has changed. No name is used twice, so all are prepared anew. */
  forget(): void {
    this.#names.clear();
  }
}
