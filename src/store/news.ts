import { EventEmitter } from "node:events";

/** One message to the other nodes. Its value is JSON. */
export type Item = readonly [topic: string, value: unknown];

/** The way to the other nodes of a cluster. It may lose what it carries. */
export interface Wire {
  send(item: Item): void;
  /** `mended` is called when a broken wire works again. It resolves once all that is sent from then on is heard. */
  listen(hear: (item: Item) => void, mended: () => void): Promise<void>;
}

export interface Topic<Value> {
  /** Tells the listeners of this process at once, and those of other nodes soon. */
  tell(value: Value): void;
  /** Only those of other nodes. */
  tellOthers(value: Value): void;
  on(listener: (value: Value) => void): Disposable;
}

/**
 * What one node tells the others, after its commit. News is only ever a hint to look at the store: a node can die between
 * its commit and its telling, so whoever listens must also look now and then.
 */
export class News {
  readonly #wire: Wire | undefined;
  readonly #topics = new EventEmitter().setMaxListeners(0);
  readonly #gaps = new EventEmitter().setMaxListeners(0);

  private constructor(wire: Wire | undefined) {
    this.#wire = wire;
  }

  static async over(wire: Wire | undefined): Promise<News> {
    const news = new News(wire);
    await wire?.listen(
      ([topic, value]) => news.#topics.emit(topic, value),
      () => news.#gaps.emit("gap"),
    );
    return news;
  }

  /** Whether there may be other nodes. */
  get isShared(): boolean {
    return this.#wire !== undefined;
  }

  topic<Value = null>(name: string): Topic<Value> {
    const tellOthers = (value: Value) => this.#wire?.send([name, value]);
    return {
      tellOthers,
      tell: (value) => {
        this.#topics.emit(name, value);
        tellOthers(value);
      },
      on: (listener) => subscribe(this.#topics, name, listener),
    };
  }

  /** News may have been lost, as the database was out of reach. */
  onGap(listener: () => void): Disposable {
    return subscribe(this.#gaps, "gap", listener);
  }
}

function subscribe<Value>(emitter: EventEmitter, name: string, listener: (value: Value) => void): Disposable {
  emitter.on(name, listener);
  return { [Symbol.dispose]: () => void emitter.off(name, listener) };
}
