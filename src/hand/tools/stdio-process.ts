import {
  deserializeMessage,
  type JSONRPCMessage,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import { McpClient } from "../../net/mcp/client.ts";
import { limits } from "../../protocol/limits.ts";
import type { Guest } from "../drivers/driver.ts";
import { Capture } from "./capture.ts";

/**
 * An MCP server in a sandbox: one long command, whose output comes to the hand as any other's does. A driver gives a
 * command all its input at the start, so each message goes in by a short command of its own, through a named pipe.
 */
export class StdioProcess implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: Transport["onclose"];
  readonly client: McpClient;
  /** What it was started with. */
  readonly script: string;
  readonly #guest: Guest;
  readonly #pipe: string;
  readonly #kill = new AbortController();
  readonly #stderr = new Capture(limits.errorCharsMax / 2);
  readonly #line: Buffer[] = [];
  #writing: Promise<unknown> = Promise.resolve();

  constructor(guest: Guest, script: string, pipe: string, mode: "auto" | "legacy") {
    this.script = script;
    this.#guest = guest;
    this.#pipe = pipe;
    this.client = new McpClient(this, mode);
  }

  async start(): Promise<void> {
    await this.#run(`rm -f ${this.#pipe}; mkfifo ${this.#pipe}`);
    const stderr = (chunk: Buffer) => {
      this.#stderr.write(chunk);
      if (this.#stderr.total > limits.floodBytesMax) this.client.close(new Error("it printed too much"));
    };
    // Opened for writing too, the pipe does not end between messages.
    const script = `exec <>${this.#pipe}; ${this.script}`;
    void this.#guest.run({ script, stdout: (chunk) => this.#read(chunk), stderr, signal: this.#kill.signal }).then(
      (status) => {
        const ending = status === null ? "it was killed" : `it exited with code ${status}`;
        this.client.close(new Error([ending, this.#stderr.text().trim()].filter(Boolean).join(": ")));
      },
      (error: unknown) => this.client.close(error),
    );
  }

  send(message: JSONRPCMessage): Promise<void> {
    const input = Buffer.from(serializeMessage(message));
    const sent = this.#writing.then(() => this.#run(`[[ -p ${this.#pipe} ]] && cat >${this.#pipe}`, input));
    this.#writing = sent.catch(() => {});
    return sent;
  }

  async close(): Promise<void> {
    this.#kill.abort();
    this.onclose?.();
  }

  async #run(script: string, input?: Buffer): Promise<void> {
    const ignore = () => {};
    const status = await this.#guest.run({ script, input, stdout: ignore, stderr: ignore, signal: this.#kill.signal });
    if (status !== 0) throw new Error("its input could not be written to");
  }

  #read(chunk: Buffer): void {
    this.client.count(chunk.length);
    if (this.client.isClosed) return;
    let start = 0;
    for (let end; (end = chunk.indexOf("\n", start)) >= 0; start = end + 1) {
      this.#receive(Buffer.concat([...this.#line.splice(0), chunk.subarray(start, end)]).toString());
    }
    this.#line.push(chunk.subarray(start));
  }

  #receive(line: string): void {
    // Many servers print other things there too.
    if (!line.includes('"jsonrpc"')) return;
    try {
      this.onmessage?.(deserializeMessage(line));
    } catch {}
  }
}
