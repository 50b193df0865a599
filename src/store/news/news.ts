import { EventEmitter } from "node:events";
import { limits } from "../../protocol/limits.ts";

/** One message to the other nodes. Its value is JSON. */
export type Item = readonly [topic: string, value: unknown];

/** `from` is the sender's address, which is empty for this process. */
export type Hear<Value = Item> = (value: Value, from: string) => void;

/** The way to the other nodes of a cluster. It may lose what it carries. */
export interface Wire {
  /** To one node, or to all. Returns false if the item is too large, or too much waits. */
  send(item: Item, to?: string): boolean;
  /** `mended` is called when a broken wire works again. It resolves once all that is sent from then on is heard. */
  listen(hear: Hear, mended: () => void): Promise<void>;
}

export interface Topic<Value> {
  /** Tells the listeners of this process at once, and those of other nodes soon. */
  tell(value: Value): void;
  /** Only those of other nodes. */
  tellOthers(value: Value): void;
  /** Only those of the node that was heard `from`. Returns false if it cannot be sent. */
  tellOne(node: string, value: Value): boolean;
  on(listener: Hear<Value>): Disposable;
}

/**
 * What one node tells the others, after its commit. News is only ever a hint to look at the store: a node can die between
 * its commit and its telling, so whoever listens must also look now and then.
 */
export class News {
  readonly #wire: Wire | undefined;
  readonly #topics = new EventEmitter().setMaxListeners(0);
  readonly #gaps = new EventEmitter().setMaxListeners(0);
  readonly #looks = new DisposableStack();

  private constructor(wire: Wire | undefined) {
    this.#wire = wire;
  }

  static async over(wire: Wire | undefined): Promise<News> {
    const news = new News(wire);
    await wire?.listen(
      ([topic, value], from) => news.#topics.emit(topic, value, from),
      () => news.#gaps.emit("gap"),
    );
    return news;
  }

  /** Whether there may be other nodes. */
  get isShared(): boolean {
    return this.#wire !== undefined;
  }

  topic<Value = null>(name: string): Topic<Value> {
    const tellOthers = (value: Value) => void this.#wire?.send([name, value]);
    return {
      tellOthers,
      tellOne: (node, value) => this.#wire?.send([name, value], node) ?? false,
      tell: (value) => {
        this.#topics.emit(name, value, "");
        tellOthers(value);
      },
      on: (listener) => subscribe(this.#topics, name, listener),
    };
  }

  /**
   * Keeps what a node holds in memory true to the store. `read` runs when another node tells this topic, and now and then
   * in case that was lost. A reading that fails is left to the next. It lasts as long as the store.
   */
  keepFresh(name: string, read: () => Promise<void>): void {
    if (!this.isShared) return;
    const look = () => void read().catch(() => {});
    this.topic(name).on(look);
    this.onGap(look);
    this.#looks.use(setInterval(look, limits.cacheLookMs).unref());
  }

  close(): void {
    this.#looks.dispose();
  }

  /** News may have been lost, as the database was out of reach. */
  onGap(listener: () => void): Disposable {
    return subscribe(this.#gaps, "gap", listener);
  }
}

function subscribe<Value>(emitter: EventEmitter, name: string, listener: Hear<Value>): Disposable {
  emitter.on(name, listener);
  return { [Symbol.dispose]: () => void emitter.off(name, listener) };
}
