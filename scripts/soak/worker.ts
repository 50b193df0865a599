import { randomUUID } from "node:crypto";
import type { Arguments } from "../../src/client/contracts.ts";
import type { DroverClient, StreamEvent } from "../../src/client/index.ts";
import { insist } from "../chaos/user.ts";
import { type Call, ordering } from "./outside.ts";

type BodyOf<Path extends "/v1/sessions" | "/v1/sessions/:session/events"> = NonNullable<
  Arguments<"POST", Path>[0]
>["body"];
type Sent = BodyOf<"/v1/sessions/:session/events">["events"][number];

export const message = (text: string): Sent => ({ type: "user.message", content: [{ type: "text", text }] });

/** Does one job through the API, as a client that outlasts restarts, and keeps what went wrong in it. */
export class Worker {
  readonly client: DroverClient;
  readonly signal: AbortSignal;
  readonly sessions: string[] = [];
  /** Results and events that tell of a failure. Only a kill may cause one. */
  readonly failures: string[] = [];
  calls = 0;

  constructor(client: DroverClient, signal: AbortSignal) {
    this.client = client;
    this.signal = signal;
  }

  /** Repeats a request, under one idempotency key, until it is answered. */
  ask<T>(request: (terms: { headers: Record<string, string> }) => Promise<T>): Promise<T> {
    const terms = { headers: { "idempotency-key": randomUUID() }, signal: this.signal };
    return insist(this.signal, () => request(terms));
  }

  async start(body: BodyOf<"/v1/sessions">): Promise<string> {
    const { id } = await this.ask((terms) => this.client.post("/v1/sessions", { ...terms, body }));
    this.sessions.push(id);
    return id;
  }

  /** Sends an event, and returns what is streamed from it up to the next idle, or to an event of the type `until`. */
  async exchange(session: string, event: Sent, until?: StreamEvent["type"]): Promise<StreamEvent[]> {
    const { client, signal } = this;
    const stream = await this.ask(() => client.follow(session, { signal, previews: ["agent.message"] }));
    const request = { params: { session }, body: { events: [event] } };
    const { data } = await this.ask((terms) => client.post("/v1/sessions/:session/events", { ...terms, ...request }));
    const seen: StreamEvent[] = [];
    for await (const each of stream) {
      if (seen.length > 0 || ("id" in each && each.id === data[0]?.id)) seen.push(each);
      if (each.type === "agent.tool_result" || each.type === "agent.mcp_tool_result") this.calls++;
      const isFailure = ("is_error" in each && each.is_error) || each.type === "session.error";
      if (isFailure && event.type !== "user.interrupt") this.failures.push(JSON.stringify(each));
      if (seen.length > 0 && (each.type === "session.status_idle" || each.type === until)) return seen;
    }
    throw new Error(`${session} did not finish.`);
  }

  /** A whole turn, which must end in the ordinary way. */
  async finish(session: string, event: Sent): Promise<StreamEvent[]> {
    const events = await this.exchange(session, event);
    const last = events.at(-1);
    if (last?.type === "session.status_idle" && last.stop_reason.type === "end_turn") return events;
    throw new Error(`${session} stopped with ${JSON.stringify(last)}.`);
  }

  turn(session: string, ...calls: Call[]): Promise<StreamEvent[]> {
    return this.finish(session, message(ordering(...calls)));
  }
}
