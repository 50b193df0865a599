import { SSEClientTransport, SseError, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { readStart } from "../../net/bounded.ts";
import { McpClient } from "../../net/mcp/client.ts";
import { Rejected } from "../../net/mcp/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { excerpt, fetchWithBearer, type Mandate, type OutwardParts } from "../outward.ts";

/** One session's conversation with one remote server. */
export class Connection {
  readonly #parts: OutwardParts;
  #mandate: Mandate;
  #transport: StreamableHTTPClientTransport | SSEClientTransport;
  #client: McpClient;
  #isOpen = false;
  /** The last refusal while it was being opened. */
  #refusal: Rejected | undefined;
  #resumes = 0;
  /** What has been said of the server's list, so that it is not said at every turn. */
  remarks = "";

  private constructor(parts: OutwardParts, mandate: Mandate) {
    this.#parts = parts;
    this.#mandate = mandate;
    this.#transport = new StreamableHTTPClientTransport(new URL(mandate.audience), {
      fetch: this.#fetch,
      reconnectionScheduler: this.#resume,
    });
    this.#client = new McpClient(this.#transport, "auto");
  }

  static async open(parts: OutwardParts, mandate: Mandate, signal: AbortSignal): Promise<Connection> {
    const connection = new Connection(parts, mandate);
    try {
      await connection.#client.connect(signal).catch((error: unknown) => connection.#fallBack(error, signal));
    } catch (error) {
      connection.#client.close();
      throw connection.#refusal?.isDenial ? connection.#refusal : error;
    }
    connection.#isOpen = true;
    return connection;
  }

  get client(): McpClient {
    return this.#client;
  }

  /** From now on its requests are made under this mandate, and recorded there. */
  assign(mandate: Mandate): this {
    this.#mandate = mandate;
    this.#resumes = 0;
    return this;
  }

  /** Tells the server that the session is over, if it listens within a moment. */
  async close(): Promise<void> {
    using _ = setTimeout(() => this.#client.close(), limits.mcpCloseMs);
    if (!this.#client.isClosed && this.#transport instanceof StreamableHTTPClientTransport)
      await this.#transport.terminateSession().catch(() => {});
    this.#client.close();
  }

  /** A server that takes no POST at its address may speak the transport before streamable HTTP. */
  async #fallBack(error: unknown, signal: AbortSignal): Promise<void> {
    const refusal = this.#refusal;
    if (!refusal || ![400, 404, 405].includes(refusal.status) || signal.aborted) throw error;
    this.#client.close();
    this.#transport = new SSEClientTransport(new URL(this.#mandate.audience), { fetch: this.#fetch });
    // Left alone it would open a new stream, and so a session that was never initialised.
    this.#transport.onerror = (cause) => cause instanceof SseError && this.#client.close(cause);
    this.#client = new McpClient(this.#transport, "legacy");
    await this.#client.connect(signal).catch((cause: unknown) => {
      throw cause instanceof SseError && cause.code ? refusal : cause;
    });
  }

  readonly #fetch = async (url: string | URL, init: RequestInit = {}): Promise<Response> => {
    const client = this.#client;
    const response = await fetchWithBearer(this.#parts, this.#mandate)(url, init);
    if (response.status < 400) return counted(response, client);

    const { bytes } = await readStart(response, 2 * limits.errorCharsMax);
    const hadSession = this.#transport instanceof SSEClientTransport || new Headers(init.headers).has("mcp-session-id");
    const refusal = new Rejected(response, excerpt(bytes.toString().replace(/\s+/g, " ").trim(), 300), hadSession);
    if (this.#isOpen && init.method === "POST") throw refusal;
    // The library tells the generations apart by how its first requests are refused.
    if (init.method === "POST" || this.#transport instanceof SSEClientTransport) this.#refusal = refusal;
    return new Response(bytes, { status: response.status });
  };

  /** A server sets the wait before a broken stream is taken up again, but cannot make that a busy loop. */
  readonly #resume = (resume: () => void, waitMs: number) => {
    if (++this.#resumes > limits.mcpResumesMax) this.#client.close(new Error("its stream broke too often"));
    const timer = setTimeout(resume, Math.min(Math.max(waitMs, limits.mcpResumeMsMin), limits.remoteCallMs));
    timer.unref();
    return () => clearTimeout(timer);
  };
}

function counted(response: Response, client: McpClient): Response {
  const meter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      client.count(chunk.length);
      controller.enqueue(chunk);
    },
  });
  return response.body ? new Response(response.body.pipeThrough(meter), response) : response;
}
