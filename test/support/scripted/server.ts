import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { listen } from "../network.ts";
import { anthropic } from "./anthropic.ts";
import { bedrock } from "./bedrock.ts";
import { gemini } from "./gemini.ts";
import { chat, responses } from "./openai.ts";
import { checkConversation, isWellFormed } from "./rules.ts";
import { demand, Refusal, type Reply, type ScriptedCall, type Seen, type Wire } from "./shapes.ts";

export type Script = (request: Seen, earlier: Seen[]) => Reply | Promise<Reply>;

export const bash = (command: string, more = {}): ScriptedCall => ({ name: "bash", input: { command, ...more } });

/** Plays replies by how far the conversation has got, so that a request which is made again gets the same one. */
export function steps(...replies: (Reply | ScriptedCall | Script)[]): Script {
  return (request, earlier) => {
    const step = replies[request.messages.filter(({ role }) => role === "assistant").length] ?? { text: "done" };
    return typeof step === "function" ? step(request, earlier) : "name" in step ? { calls: [step] } : step;
  };
}

const wires: [RegExp, Seen["wire"], Wire][] = [
  [/^\/v1\/messages$/, "anthropic", anthropic],
  [/^\/v1\/chat\/completions$/, "chat", chat],
  [/^\/model\/([^/]+)\/converse-stream$/, "bedrock", bedrock],
  [/^(?:\/openai)?\/v1\/responses$/, "responses", responses],
  [/^\/v1beta\/models\/([^:]+):streamGenerateContent/, "gemini", gemini],
];

/** A model server on loopback that speaks five providers' formats, and refuses what they refuse. */
export class ScriptedModel {
  url = "";
  /** Complaints about requests that broke a provider's rules. */
  readonly refusals: string[] = [];
  readonly #scripts = new Map<string, { script: Script; requests: Seen[] }>();
  readonly handle: RequestListener = (request, response) =>
    void this.#answer(request, response).catch((error) => this.#refuse(response, error));
  readonly #server = createServer(this.handle);

  async start(): Promise<this> {
    this.url = `http://127.0.0.1:${await listen(this.#server)}`;
    return this;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  /** Makes a model id that answers with `script`. */
  add(script: Script, id = `scripted-${this.#scripts.size}`): { id: string; requests: Seen[] } {
    const requests: Seen[] = [];
    this.#scripts.set(id, { script, requests });
    return { id, requests };
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const closed = once(response, "close").then(() => {});
    const [pattern, name, wire] = wires.find(([path]) => path.test(request.url ?? "")) ?? [];
    demand(pattern && name && wire, `no route ${request.url}`);
    const text = await readText(request);
    const body = JSON.parse(text);
    demand(isWellFormed(body), "The request body is not valid JSON: no low surrogate in string");
    const model: string = body.model ?? pattern.exec(request.url ?? "")?.[1];
    const known = this.#scripts.get(model);
    if (!known) return sendError(response, { status: 404, message: `model: ${model}` });

    const read = wire.read(body);
    const tokens = Math.ceil(JSON.stringify([read, body.tools]).length / 4);
    const seen: Seen = { wire: name, model, ...read, tokens, body, text, headers: request.headers, closed };
    const signature = Buffer.from(`signed by ${model}`).toString("base64");
    checkConversation(seen.messages, signature);
    const earlier = [...known.requests];
    known.requests.push(seen);
    const reply = await known.script(seen, earlier);
    if (reply.error) return sendError(response, reply.error);

    const { events, closing, error } = wire.write(reply, signature);
    const ending = reply.breakOff === "error" ? [error] : reply.breakOff ? [] : closing;
    response.writeHead(200, { "content-type": "text/event-stream" });
    const frame = (event) =>
      wire.frame?.(event) ?? Buffer.from(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
    response.write(Buffer.concat([...events, ...ending].map(frame)));
    if (reply.breakOff !== "hang") response.end();
  }

  #refuse(response: ServerResponse, error: Error): void {
    if (response.destroyed) return;
    this.refusals.push(error instanceof Refusal ? error.message : String(error.stack));
    sendError(response, { status: 400, message: error.message });
  }
}

function sendError(
  response: ServerResponse,
  { status, message, type = "error", headers }: NonNullable<Reply["error"]>,
): void {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ type: "error", error: { type, message, code: status, status: type } }));
}
