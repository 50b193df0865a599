import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Loan } from "../../protocol/egress.ts";
import { limits } from "../../protocol/limits.ts";
import type { CredentialedWrite } from "../../protocol/trust.ts";

/** Undefined if nobody has answered. */
export type Answer = boolean | undefined;

/** A timer that is nearly due looks no more often than this while its clock stands still. */
const lookMs = 100;

export function answerTo(write: CredentialedWrite, answers: Loan["answers"]): Answer {
  const keyOf = ({ method, url, credential, refs }: CredentialedWrite) => [method, url, credential, refs];
  return answers.find((answer) => isDeepStrictEqual(keyOf(answer.write), keyOf(write)))?.allowed;
}

/** The writes that wait for a person while one call runs, and the time that they have cost it. */
export class Holds {
  readonly #waiting = new Map<(answer: Answer) => void, CredentialedWrite>();
  readonly #closing = Promise.withResolvers<void>();
  /** Resolves when the call has ended. */
  readonly closed = this.#closing.promise;
  #isClosed = false;
  #answers: Loan["answers"] = [];
  #arrival = Promise.withResolvers<void>();
  #earlierMs = 0;
  #stretch: { since: number; limit: NodeJS.Timeout } | undefined;

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Resolves with the write that has waited longest, as soon as there is one. */
  async next(): Promise<CredentialedWrite> {
    for (; ; await this.#arrival.promise) for (const write of this.#waiting.values()) return write;
  }

  async ask(write: CredentialedWrite, signal: AbortSignal): Promise<Answer> {
    const given = answerTo(write, this.#answers);
    if (given !== undefined) return given;
    const leftMs = limits.heldMsMax - this.#heldMs;
    if (leftMs <= 0 || signal.aborted) return undefined;
    const { promise, resolve } = Promise.withResolvers<Answer>();
    const giveUp = () => settle(undefined);
    const settle = (answer: Answer) => {
      signal.removeEventListener("abort", giveUp);
      this.#waiting.delete(settle);
      if (this.#waiting.size === 0) this.#endStretch();
      resolve(answer);
    };
    signal.addEventListener("abort", giveUp);
    this.#stretch ??= { since: performance.now(), limit: setTimeout(() => this.#giveUp(), leftMs) };
    this.#waiting.set(settle, write);
    this.#arrival.resolve();
    this.#arrival = Promise.withResolvers();
    return promise;
  }

  /** They stand for the rest of this call. */
  answer(answers: Loan["answers"]): void {
    this.#answers = answers;
    for (const [settle, write] of this.#waiting) {
      const answer = answerTo(write, answers);
      if (answer !== undefined) settle(answer);
    }
  }

  /** Leaves all that wait unanswered, and resolves once their records say so. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#closing.resolve();
    if (this.#waiting.size === 0) return;
    this.#giveUp();
    await setImmediate();
  }

  /** As `setTimeout`, on a clock that stands still while a write waits. */
  readonly setTimer = (expire: () => void, ms: number): Disposable => {
    const now = () => performance.now() - this.#heldMs;
    const due = now() + ms;
    const look = () => {
      const leftMs = due - now();
      if (leftMs <= 0) expire();
      else timer = setTimeout(look, Math.max(leftMs, this.#stretch ? lookMs : 1));
    };
    let timer = setTimeout(look, ms);
    return { [Symbol.dispose]: () => clearTimeout(timer) };
  };

  get #heldMs(): number {
    return this.#earlierMs + (this.#stretch ? performance.now() - this.#stretch.since : 0);
  }

  #giveUp(): void {
    for (const settle of this.#waiting.keys()) settle(undefined);
  }

  #endStretch(): void {
    this.#earlierMs = this.#heldMs;
    clearTimeout(this.#stretch?.limit);
    this.#stretch = undefined;
  }
}
