import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import type { Holder } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import type { Script } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";

export const message = (text: string, more = {}) => ({
  messageId: randomUUID(),
  role: "ROLE_USER",
  parts: [{ text }],
  ...more,
});

export const question = { name: "ask_user", input: { question: "Which field?", options: ["north", "south"] } };
export const stateOf = ({ status }: Json): string => status.state.replace("TASK_STATE_", "");
export const remarkOf = ({ status }: Json): string => status.message.parts[0].text;

/** One key's dealings with one published agent, in JSON-RPC as it is on the wire. */
export class Caller {
  readonly holder: Holder;
  readonly agent: string;
  readonly path: string;

  constructor(holder: Holder, agent: string) {
    this.holder = holder;
    this.agent = agent;
    this.path = `/a2a/${agent}`;
  }

  get cardPath(): string {
    return `${this.path}/.well-known/agent-card.json`;
  }

  post(method: string, params: object, version = "1.0"): Promise<Response> {
    const headers = { "content-type": "application/json", "a2a-version": version };
    return this.holder.fetch("POST", this.path, { jsonrpc: "2.0", id: 7, method, params }, headers);
  }

  async call(method: string, params: object, version?: string): Promise<Json> {
    const body: Json = await (await this.post(method, params, version)).json();
    expect(body.error).toBeUndefined();
    return body.result;
  }

  /** The code and the message of the error. */
  async refusal(method: string, params: object, version?: string): Promise<string> {
    const { error }: Json = await (await this.post(method, params, version)).json();
    return `${error?.code} ${error?.message}`;
  }

  async send(text: string, more = {}, configuration = {}): Promise<Json> {
    return (await this.call("SendMessage", { message: message(text, more), configuration })).task;
  }

  reaches(id: string, state: string): Promise<Json> {
    return until(async () => {
      const task = await this.call("GetTask", { id });
      return stateOf(task) === state && task;
    });
  }

  /** Resolves once the first event has come. `events` then grows until `ended`. */
  async stream(method: string, params: object, version?: string) {
    const response = await this.post(method, params, version);
    expect(response.headers.get("content-type")).toBe("text/event-stream");
    const events: Json[] = [];
    const read = async () => {
      let rest = "";
      for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
        const frames = (rest + text).split("\n\n");
        rest = frames.pop() ?? "";
        events.push(
          ...frames.filter((each) => each.startsWith("data:")).map((each) => JSON.parse(each.slice(5)).result),
        );
      }
      return "closed";
    };
    const ended = read().catch(() => "cut");
    await until(() => events.length > 0);
    return { events, ended };
  }
}

/** Publishes an agent, and issues a key that can only invoke. */
export async function published(owner: Holder, script: Script, { drover = {}, ...more }: Json = {}): Promise<Caller> {
  const agent = await owner.agent(script, { ...more, drover: { publish: true, ask_user: true, ...drover } });
  return new Caller(await owner.issue({ scopes: ["agents:invoke"] }), agent);
}
