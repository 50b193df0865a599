import { LRUCache } from "lru-cache";
import { sessionKey } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { Mandate, OutwardParts } from "../outward.ts";
import type { Connection } from "./connection.ts";

/** A connection that is out of the pool, and goes back when this is disposed of. */
export interface Lease extends Disposable {
  readonly connection: Connection;
  readonly isReused: boolean;
}

/** Connections between uses. Each belongs to one session, since a server may keep state for it, and holds its credential. */
export class Pool implements AsyncDisposable {
  readonly #parts: OutwardParts;
  readonly #idle: LRUCache<string, Connection>;
  readonly #closing = new Set<Promise<void>>();
  #isClosed = false;

  constructor(parts: OutwardParts) {
    this.#parts = parts;
    this.#idle = new LRUCache({
      max: limits.mcpIdleConnectionsMax,
      ttl: limits.mcpIdleMs,
      ttlAutopurge: true,
      dispose: (connection, _, reason) => reason !== "delete" && this.#close(connection),
    });
  }

  async lease(server: string, mandate: Mandate, signal: AbortSignal): Promise<Lease> {
    const key = JSON.stringify([sessionKey(mandate.holder.session), server, mandate.audience]);
    const kept = this.#idle.get(key);
    this.#idle.delete(key);
    const connection = kept && !kept.client.isClosed ? kept.assign(mandate) : await this.#open(mandate, signal);
    const giveBack = () =>
      this.#isClosed || connection.client.isClosed ? this.#close(connection) : void this.#idle.set(key, connection);
    return { connection, isReused: connection === kept, [Symbol.dispose]: giveBack };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isClosed = true;
    for (const connection of this.#idle.values()) this.#close(connection);
    this.#idle.clear();
    await Promise.all(this.#closing);
  }

  async #open(mandate: Mandate, signal: AbortSignal): Promise<Connection> {
    const { Connection } = await import("./connection.ts");
    return Connection.open(this.#parts, mandate, AbortSignal.any([signal, timeoutSignal(limits.mcpListMs)]));
  }

  #close(connection: Connection): void {
    const closed: Promise<void> = connection.close().finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
  }
}
