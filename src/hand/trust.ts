import { isDeepStrictEqual } from "node:util";
import type { Stance } from "../protocol/hand.ts";
import { type Mark, marksFrom, withMarks } from "../protocol/trust.ts";
import type { SandboxRecord } from "./record.ts";

type Kept = Pick<SandboxRecord, "marks" | "stances">;

/**
 * A sandbox's marks, and how the sessions that use it treat them. Nothing tells whose process is whose, so the
 * strictest session decides for all. Both are in the sandbox's record, and so outlast the hand.
 */
export class Trust {
  readonly #record: Readonly<Kept>;
  readonly #save: (change: Kept) => void;

  constructor(record: Kept, save: (change: Kept) => void) {
    this.#record = record;
    this.#save = save;
  }

  get marks(): readonly Mark[] {
    return this.#record.marks ?? [];
  }

  /** For a reply to the server. */
  get shown(): { marks?: readonly Mark[] } {
    return this.marks.length > 0 ? { marks: this.marks } : {};
  }

  get isGuarded(): boolean {
    return this.#stances.some(({ guards }) => guards);
  }

  isGuardedBy(shell: string): boolean {
    return !!this.#record.stances?.[shell]?.guards;
  }

  adopt(shell: string, stance: Stance): void {
    const { stances } = this.#record;
    if (!isDeepStrictEqual(stances?.[shell], stance)) this.#save({ stances: { ...stances, [shell]: stance } });
  }

  /** None if every session trusts that source. */
  marksFrom(kind: "host" | "repository", name: string): Mark[] {
    return this.#stances.flatMap(({ trusted }) => marksFrom(kind, name, trusted));
  }

  raise(more: readonly Mark[] | undefined): void {
    const before = this.marks;
    const marks = withMarks(before, more);
    if (marks !== before) this.#save({ marks });
  }

  get #stances(): Stance[] {
    return Object.values(this.#record.stances ?? {});
  }
}
