/** Work under one key is done one piece at a time, in the order asked. A key that is not in use costs nothing. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const done = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const turn: Promise<unknown> = done
      .catch(() => {})
      .then(() => this.#last.get(key) === turn && this.#last.delete(key));
    this.#last.set(key, turn);
    return done;
  }

  async settled(): Promise<void> {
    await Promise.all(this.#last.values());
  }
}
