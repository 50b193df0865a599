import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { type DroverClient, DroverError } from "../../src/client/index.ts";
import type { Dice } from "./dice.ts";
import type { SessionEvent } from "./evidence.ts";
import { lastMessage } from "./outside.ts";

/** A frozen server takes connections and never answers. */
const timeoutMs = 5000;
/** Too large for a row, so that its entry needs S3. */
const ballast = "0123456789abcdef ".repeat(8000);

const mayPass = ({ status = 503 }: DroverError) => status >= 502 || status === 429;

/** Asks again for as long as the cluster says to, or says nothing. Any other refusal, a 500 too, is thrown. */
export async function insist<T>(
  signal: AbortSignal,
  request: (patience: { timeoutMs: number }) => Promise<T>,
): Promise<T> {
  for (; ; await setTimeout(300, undefined, { signal })) {
    try {
      return await request({ timeoutMs });
    } catch (error) {
      if (!(error instanceof DroverError && mayPass(error))) throw error;
    }
  }
}

/** One person with one session, who gives it task after task and reads its stream. Each request goes to any server. */
export class User {
  readonly session: string;
  readonly acknowledged: { id: string; text: string }[] = [];
  readonly streamed: SessionEvent[] = [];
  /** What stopped this user. */
  trouble: string | undefined;
  readonly #client: DroverClient;
  readonly #signal: AbortSignal;
  readonly #heard = new EventEmitter();

  constructor(client: DroverClient, session: string, signal: AbortSignal) {
    this.#client = client;
    this.session = session;
    this.#signal = signal;
  }

  /** Until the session is deleted, or the run ends. */
  async listen(): Promise<void> {
    const signal = this.#signal;
    const options = { after: 0, signal, waitsOut: mayPass, patienceMs: Number.POSITIVE_INFINITY };
    for await (const event of await insist(signal, () => this.#client.follow(this.session, options))) {
      if ("id" in event) this.streamed.push(event);
      this.#heard.emit("event");
    }
  }

  /** Works until `calm` is aborted, and then asks one last thing. */
  async work(dice: Dice, calm: AbortSignal): Promise<void> {
    const largeTask = dice.between(0, 12);
    for (let task = 0; !calm.aborted; task++) {
      const sent = await this.#send(`${task === largeTask ? ballast : ""}Task: number ${task}.`);
      // The next message may then arrive in mid-turn, or just as the turn ends.
      if (dice.between(0, 3) === 0) await this.#heardAfter(sent, "agent.tool_result");
      else await this.#heardAfter(sent, "session.status_idle");
    }
    await this.#heardAfter(this.acknowledged.at(-1)?.id, "session.status_idle");
    await this.#heardAfter(await this.#send(lastMessage), "session.status_idle");
  }

  async #send(text: string): Promise<string> {
    const request = {
      params: { session: this.session },
      headers: { "idempotency-key": randomUUID() },
      body: { events: [{ type: "user.message" as const, content: [{ type: "text" as const, text }] }] },
    };
    const { data } = await insist(this.#signal, (patience) =>
      this.#client.post("/v1/sessions/:session/events", { ...request, ...patience }),
    );
    const id = data[0]?.id ?? "";
    this.acknowledged.push({ id, text });
    return id;
  }

  /** A turn that ends without an event of the type also ends the wait. */
  async #heardAfter(id: string | undefined, type: string): Promise<void> {
    const hasCome = () => {
      const at = this.streamed.findLastIndex((event) => event.id === id);
      return at >= 0 && this.streamed.slice(at).some((event) => [type, "session.status_idle"].includes(event.type));
    };
    while (id && !hasCome()) await once(this.#heard, "event", { signal: this.#signal });
  }
}
