import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { limits } from "../../protocol/limits.ts";
import type { Hear, Item, Wire } from "../news/news.ts";
import { isLost, type Outage } from "./failures.ts";

/** PostgreSQL refuses a payload of 8,000 bytes. The rest is room for the sender's address. */
const payloadBytesMax = 7900;

const channelOf = (address?: string) => (address ? `drover_${address}` : "drover");

interface Message {
  readonly channel: string;
  readonly text: string;
  readonly bytes: number;
}

/**
 * LISTEN and NOTIFY on one connection of its own, with a channel for all nodes and one for each. A NOTIFY inside a
 * transaction holds a lock that all others share until it is on disk, so news is sent afterwards, and what gathers
 * meanwhile goes in one statement.
 */
export class NotifyWire implements Wire {
  readonly #config: pg.ClientConfig;
  readonly #outage: Outage;
  readonly #address = crypto.randomUUID().replaceAll("-", "");
  readonly #closing = new AbortController();
  #client: pg.Client | undefined;
  #waiting: Message[] = [];
  #sending: Promise<void> | undefined;

  constructor(config: pg.ClientConfig, outage: Outage) {
    this.#outage = outage;
    // A pipeline drops its connection when an answer is late, which is how a dead one is found out.
    this.#config = { ...config, pipeline: true, query_timeout: limits.postgresConnectMs };
  }

  send(item: Item, to?: string): boolean {
    const text = JSON.stringify(item);
    const bytes = Buffer.byteLength(text) + 1;
    if (bytes > payloadBytesMax || this.#waiting.length >= limits.newsWaitingMax) return false;
    this.#waiting.push({ channel: channelOf(to), text, bytes });
    this.#sending ??= this.#flush();
    return true;
  }

  async listen(hear: Hear, mended: () => void): Promise<void> {
    const { signal } = this.#closing;
    const connect = async () => {
      const client = new pg.Client(this.#config).on("error", () => {});
      client.on("notification", ({ payload = "" }) => {
        const [from, items] = unpacked(payload);
        if (from !== this.#address) for (const item of items) hear(item, from);
      });
      try {
        await client.connect();
        await client.query(`set synchronous_commit = off; listen ${channelOf()}; listen ${channelOf(this.#address)}`);
        signal.throwIfAborted();
      } catch (error) {
        void client.end();
        throw error;
      }
      const pings = setInterval(() => void client.query("").catch(() => {}), limits.newsPingMs).unref();
      this.#client = client.once("end", () => {
        clearInterval(pings);
        void reconnect();
      });
    };
    const reconnect = async () => {
      this.#client = undefined;
      while (!signal.aborted && !this.#client)
        await setTimeout(limits.newsReconnectMs, undefined, { signal })
          .then(connect)
          .catch(() => {});
      if (!signal.aborted) mended();
    };
    await connect().catch((error: unknown) => Promise.reject(isLost(error) ? this.#outage.failure(error) : error));
  }

  async close(): Promise<void> {
    await this.#sending;
    this.#closing.abort();
    await this.#client?.end();
  }

  async #flush(): Promise<void> {
    await Promise.resolve();
    while (this.#waiting.length > 0) {
      const batches = packed(this.#waiting.splice(0));
      // PostgreSQL would deliver only the first of two payloads that are alike, so each has its number.
      const payloads = batches.map(({ texts }, n) => `["${this.#address}",[${texts.join()}],${n}]`);
      const text = "select pg_notify(channel, payload) from unnest($1::text[], $2::text[]) as news (channel, payload)";
      const values = [batches.map(({ channel }) => channel), payloads];
      await this.#client?.query({ name: "news", text, values }).catch(() => {});
    }
    this.#sending = undefined;
  }
}

/** Each channel's messages keep their order. */
function packed(messages: readonly Message[]): { channel: string; texts: string[] }[] {
  return [...Map.groupBy(messages, ({ channel }) => channel)].flatMap(([channel, own]) => {
    const batches: string[][] = [];
    let room = 0;
    for (const { text, bytes } of own) {
      if (bytes > room) {
        batches.push([]);
        room = payloadBytesMax;
      }
      batches.at(-1)?.push(text);
      room -= bytes;
    }
    return batches.map((texts) => ({ channel, texts }));
  });
}

/** Any user of the database can notify a channel, and what is not ours is passed over. */
function unpacked(payload: string): [from: string, items: Item[]] {
  try {
    const [from, items] = JSON.parse(payload) as unknown[];
    if (typeof from === "string" && Array.isArray(items) && items.every(Array.isArray)) return [from, items as never];
  } catch {}
  return ["", []];
}
