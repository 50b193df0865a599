import { isDeepStrictEqual } from "node:util";
import { Client, ProtocolError, type Tool, type Transport } from "@modelcontextprotocol/client";
import { isJsonObject, type JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { Rejected, ServerError } from "./errors.ts";
import { lostCode, Tap, uncheckedKey } from "./tap.ts";

/** The caller's signal is the deadline. */
const timeout = limits.commandMsMax;

/**
 * One conversation with an MCP server, over any transport and in either generation of the protocol. It repeats no
 * request, and returns what the server said unchecked. The library is large, so import this file only when it is needed.
 */
export class McpClient {
  /** Whether the server's tools may differ from those that `list` last gave. */
  hasChanged = true;
  readonly #client: Client;
  readonly #tap: Tap;
  readonly #closing = new AbortController();
  #bytes = 0;

  /** With `auto` the server is first asked whether it speaks 2026-07-28. */
  constructor(transport: Transport, mode: "auto" | "legacy") {
    this.#tap = new Tap(transport);
    const onChanged = () => void (this.hasChanged = true);
    this.#client = new Client(
      { name: "drover", version: "1" },
      {
        versionNegotiation: { mode },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged } },
        logger: {},
      },
    );
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Whether the server speaks 2026-07-28. */
  get isModern(): boolean {
    return this.#client.getProtocolEra() === "modern";
  }

  /** A transport tells of all that it reads. Past the bound for one request, the conversation is over. */
  count(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > limits.mcpReplyBytesMax)
      this.close(new Error(`the server sent over ${limits.mcpReplyBytesMax} bytes`));
  }

  /** Whatever is under way fails with this reason. */
  close(reason: unknown = new Error("the connection was closed")): void {
    if (this.isClosed) return;
    this.#closing.abort(reason);
    void this.#tap.close().catch(() => {});
  }

  connect(signal: AbortSignal): Promise<void> {
    return this.#ask(signal, () => this.#client.connect(this.#tap, { signal, timeout }));
  }

  list(signal: AbortSignal): Promise<unknown[]> {
    return this.#ask(signal, async () => {
      this.hasChanged = false;
      if (!this.#client.getServerCapabilities()?.tools) return [];
      const pages: unknown[][] = [];
      for (let params: { cursor?: string } = {}; pages.length < limits.mcpListPagesMax; ) {
        // An empty cursor is a cursor. But some servers end their list with one, and then refuse it or begin again.
        const mayBeOver = params.cursor === "";
        const asking = this.#client.request({ method: "tools/list", params }, { signal, timeout });
        const page = await asking.catch((error: unknown) => {
          const isRefusal = isAnswer(error) || (error instanceof Rejected && error.status === 400);
          if (!mayBeOver || !isRefusal) throw error;
        });
        const { tools, nextCursor } = unchecked(page ?? {});
        if (mayBeOver && (!tools || pages.some((earlier) => isDeepStrictEqual(tools, earlier)))) return pages.flat();
        if (!Array.isArray(tools)) throw new ServerError("its list of tools is no list");
        pages.push(tools);
        if (typeof nextCursor !== "string") return pages.flat();
        params = { cursor: nextCursor };
      }
      throw new ServerError(`its list of tools has over ${limits.mcpListPagesMax} pages`);
    }).catch((error: unknown) => {
      this.hasChanged = true;
      throw error;
    });
  }

  /** The schema says which arguments a server of the newer generation wants in headers too. */
  call(
    name: string,
    input: JsonObject,
    inputSchema: JsonObject,
    signal: AbortSignal,
    _meta?: JsonObject,
  ): Promise<JsonObject> {
    const toolDefinition = { name, inputSchema } as Tool;
    return this.#ask(signal, async () =>
      unchecked(
        await this.#client.callTool(
          { name, arguments: input, ...(_meta && { _meta }) },
          { signal, timeout, toolDefinition },
        ),
      ),
    );
  }

  async #ask<T>(given: AbortSignal, work: () => Promise<T>): Promise<T> {
    this.#bytes = this.#tap.serverRequests = 0;
    const signal = AbortSignal.any([given, this.#closing.signal]);
    signal.throwIfAborted();
    const stopped = Promise.withResolvers<never>();
    const stop = () => stopped.reject(signal.reason);
    signal.addEventListener("abort", stop);
    try {
      return await Promise.race([stopped.promise, work()]);
    } catch (error) {
      throw isAnswer(error) ? new ServerError(`${error.message} (error ${error.code})`) : error;
    } finally {
      signal.removeEventListener("abort", stop);
    }
  }
}

function isAnswer(error: unknown): error is ProtocolError {
  return error instanceof ProtocolError && error.code !== lostCode;
}

function unchecked({ _meta }: { _meta?: JsonObject }): JsonObject {
  const result = _meta?.[uncheckedKey];
  return isJsonObject(result) ? result : {};
}
