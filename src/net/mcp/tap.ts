import type { JSONRPCMessage, RequestId, Transport, TransportSendOptions } from "@modelcontextprotocol/client";
import { limits } from "../../protocol/limits.ts";

/** Where a result travels through the library unread. */
export const uncheckedKey = "drover/unchecked";
/** The code of the error that stands in for a reply whose stream has ended without it. */
export const lostCode = -32_099;

const emptyResult = { resultType: "complete", ttlMs: 0, cacheScope: "private", tools: [], content: [] };

/**
 * Stands between the library's client and a transport. Left alone, the client would refuse a whole list for one bad
 * tool, wait out its deadline for a reply that can no longer come, and answer any number of a server's requests.
 */
export class Tap implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: Transport["onclose"];
  onerror?: Transport["onerror"];
  /** How many of the server's own requests have come since this was last set to 0. */
  serverRequests = 0;
  readonly #inner: Transport;
  /** Our listings and calls that have no reply yet. */
  readonly #open = new Set<RequestId>();

  constructor(inner: Transport) {
    this.#inner = inner;
    inner.onmessage = (message) => this.#receive(message);
    inner.onclose = () => this.onclose?.();
  }

  get sessionId() {
    return this.#inner.sessionId;
  }

  get hasPerRequestStream() {
    return this.#inner.hasPerRequestStream;
  }

  setProtocolVersion(version: string): void {
    this.#inner.setProtocolVersion?.(version);
  }

  start(): Promise<void> {
    return this.#inner.start();
  }

  close(): Promise<void> {
    return this.#inner.close();
  }

  send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (!("id" in message && "method" in message && message.method.startsWith("tools/")))
      return this.#inner.send(message, options);
    const { id } = message;
    this.#open.add(id);
    const onRequestStreamEnd = () => {
      const error = { code: lostCode, message: "the connection ended before the reply" };
      if (this.#open.has(id)) this.#receive({ jsonrpc: "2.0", id, error });
    };
    return this.#inner.send(message, { ...options, onRequestStreamEnd });
  }

  #receive(message: JSONRPCMessage): void {
    if ("method" in message) {
      if (!("id" in message) || ++this.serverRequests <= limits.mcpServerRequestsMax) this.onmessage?.(message);
    } else if (message.id !== undefined && this.#open.delete(message.id) && "result" in message) {
      this.onmessage?.({ ...message, result: { ...emptyResult, _meta: { [uncheckedKey]: message.result } } });
    } else this.onmessage?.(message);
  }
}
