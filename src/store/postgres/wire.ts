import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Item, Wire } from "../news.ts";

const channel = "drover";
/** PostgreSQL refuses a payload of 8,000 bytes. The rest is room for the sender's mark. */
const payloadBytesMax = 7900;

/**
 * LISTEN and NOTIFY on one connection of its own. A NOTIFY inside a transaction holds a lock that all others share until
 * it is on disk, so news is sent afterwards, and what gathers meanwhile goes in one statement.
 */
export class NotifyWire implements Wire {
  readonly #config: pg.ClientConfig;
  readonly #mark = randomText(12);
  readonly #closing = new AbortController();
  #client: pg.Client | undefined;
  #waiting: string[] = [];
  #sending: Promise<void> | undefined;

  constructor(config: pg.ClientConfig) {
    this.#config = config;
  }

  /** What is too large for one payload, or comes while too much waits, is lost. */
  send(item: Item): void {
    const text = JSON.stringify(item);
    if (Buffer.byteLength(text) > payloadBytesMax || this.#waiting.length >= limits.newsWaitingMax) return;
    this.#waiting.push(text);
    this.#sending ??= this.#flush();
  }

  async listen(hear: (item: Item) => void, mended: () => void): Promise<void> {
    const { signal } = this.#closing;
    const connect = async () => {
      const client = new pg.Client(this.#config).on("error", () => {});
      client.on("notification", ({ payload = "" }) => {
        if (payload.startsWith(this.#mark)) return;
        for (const item of JSON.parse(payload.slice(this.#mark.length)) as Item[]) hear(item);
      });
      try {
        await client.connect();
        await client.query(`set synchronous_commit = off; listen ${channel}`);
        signal.throwIfAborted();
      } catch (error) {
        void client.end();
        throw error;
      }
      this.#client = client.once("end", () => void reconnect());
    };
    const reconnect = async () => {
      this.#client = undefined;
      while (!signal.aborted && !this.#client)
        await setTimeout(limits.newsReconnectMs, undefined, { signal })
          .then(connect)
          .catch(() => {});
      if (!signal.aborted) mended();
    };
    await connect();
  }

  async close(): Promise<void> {
    await this.#sending;
    this.#closing.abort();
    await this.#client?.end();
  }

  async #flush(): Promise<void> {
    await Promise.resolve();
    while (this.#waiting.length > 0) {
      const payloads = packed(this.#waiting.splice(0)).map((batch) => `${this.#mark}[${batch.join()}]`);
      await this.#client
        ?.query("select pg_notify($1, payload) from unnest($2::text[]) as payload", [channel, payloads])
        .catch(() => {});
    }
    this.#sending = undefined;
  }
}

function packed(texts: readonly string[]): string[][] {
  const batches: string[][] = [];
  let room = 0;
  for (const text of texts) {
    const bytes = Buffer.byteLength(text) + 1;
    if (bytes > room) {
      batches.push([]);
      room = payloadBytesMax + 1;
    }
    batches.at(-1)?.push(text);
    room -= bytes;
  }
  return batches;
}
