/** Work under one key is done one piece at a time, in the order asked. A key that is not in use costs nothing. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();

  run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const done = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const last: Promise<unknown> = done
      .catch(() => {})
      .then(() => this.#last.get(key) === last && this.#last.delete(key));
    this.#last.set(key, last);
    return done;
  }

  async settled(): Promise<void> {
    await Promise.all(this.#last.values());
  }
}
