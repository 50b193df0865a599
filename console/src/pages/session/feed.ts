import { type ConversationPage, type DroverClient, type StreamEvent } from "drover/client";
import { limits } from "../../api/limits.ts";
import { type Conversation, noConversation, type Row, withNewer, withOlder } from "./rows.ts";

/** A thread of a session, as far as the page has read it. */
export interface View extends Omit<ConversationPage, "entries" | "has_more">, Conversation {
  /** How many rows have been put before those that came first. */
  readonly prepended: number;
}

/** A reply that is still being written. */
export interface Glimpse {
  readonly request: string;
  readonly parts: readonly string[];
}

/** Neither reading the log nor drawing a glimpse is done more often. */
const restMs = 50;

const rest = () => new Promise((resolve) => setTimeout(resolve, restMs));

/**
 * Reads one thread of a session, by default the primary. All that is shown comes from the log, by position, so nothing can be missed or shown twice. The
 * stream only says when there is more to read, and gives glimpses.
 */
export class Feed {
  readonly #client: DroverClient;
  readonly #session: string;
  readonly #thread: string | undefined;
  readonly #listeners = new Set<() => void>();
  view: View | undefined;
  /** Of the last two requests, as the stream may be ahead of the view. */
  glimpses: readonly Glimpse[] = [];
  #reading: Promise<unknown> = Promise.resolve();
  #nextRead: Promise<void> | undefined;
  #isTellingDue = false;
  /** The present connection has seen the reply begin. Otherwise more of it would leave a gap, so it waits for the log. */
  #isUnbroken = false;

  constructor(client: DroverClient, session: string, thread?: string) {
    this.#client = client;
    this.#thread = thread;
    this.#session = session;
  }

  readonly subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /** Reads to the end of the log. Callers that come during one read share the next. */
  catchUp(): Promise<void> {
    if (this.#nextRead) return this.#nextRead;
    const read = this.#reading.then(() => {
      this.#nextRead = undefined;
      return this.#readNewer();
    });
    this.#reading = read.then(rest, rest);
    return (this.#nextRead = read);
  }

  /** Reads the page before the oldest. */
  async readOlder(): Promise<void> {
    const from = this.view?.from ?? 1;
    const page = await this.#read({ to: from - 1 });
    const { view } = this;
    // Another call has brought the same page.
    if (view?.from !== from) return;
    const conversation = withOlder(view, page.entries);
    const prepended = view.prepended + conversation.rows.length - view.rows.length;
    this.view = { ...view, ...conversation, prepended, names: merged(view.names, page.names), from: page.from };
    this.#tell();
  }

  /** Holds a stream until `signal` aborts, or the server refuses it. */
  async follow(signal: AbortSignal): Promise<void> {
    // A read that fails here is made again, and reported, by the page's polling.
    const look = () => void this.catchUp().catch(() => {});
    const lookAnew = () => {
      this.#isUnbroken = false;
      look();
    };
    await this.catchUp();
    const request = this.view?.latest.request;
    const events = await this.#client.follow(this.#session, {
      thread: this.#thread,
      // A stream gives glimpses only of a request that it has shown, and a slow model may not have begun its reply.
      after: request ? request.seq - 1 : this.view?.to,
      previews: ["agent.message"],
      patienceMs: Infinity,
      onConnection: lookAnew,
      signal,
    });
    this.#isUnbroken = false;
    for await (const event of events) {
      this.#glimpse(event);
      if ("id" in event) look();
    }
  }

  #glimpse(event: StreamEvent): void {
    const last = this.glimpses.at(-1);
    if (event.type === "span.model_request_start" && event.id !== last?.request)
      this.glimpses = [...this.glimpses.slice(-1), { request: event.id, parts: [] }];
    if (event.type === "event_start") this.#isUnbroken = true;
    if (event.type !== "event_delta" || !last || !this.#isUnbroken) return;
    const { index, content } = event.delta;
    const parts = Object.assign([...last.parts], { [index]: (last.parts[index] ?? "") + content.text });
    this.glimpses = this.glimpses.with(-1, { ...last, parts });
    if (this.#isTellingDue) return;
    this.#isTellingDue = true;
    setTimeout(() => {
      this.#isTellingDue = false;
      this.#tell();
    }, restMs);
  }

  async #readNewer(): Promise<void> {
    for (let more = true; more; ) {
      const { entries, has_more, ...present } = await this.#read({ from: this.view && this.view.to + 1 });
      more = has_more && !!this.view;
      const before = this.view ?? { ...noConversation, from: present.from, prepended: 0, names: {} };
      const names = merged(before.names, present.names);
      const { rows, loose, latest } = withNewer(before, entries);
      this.view = { ...before, ...present, rows, loose, latest, names, from: before.from };
      this.#tell();
    }
  }

  #read(query: { from?: number; to?: number }): Promise<ConversationPage> {
    const request = {
      params: { session: this.#session },
      query: { ...query, thread_id: this.#thread },
      timeoutMs: limits.consoleLiveReadMs,
    };
    return this.#client.get("/drover/v1/sessions/:session/conversation", request);
  }

  #tell(): void {
    for (const listener of this.#listeners) listener();
  }
}

/** The same object if nothing is new. */
function merged(names: View["names"], more: View["names"]): View["names"] {
  return Object.keys(more).every((id) => names[id] === more[id]) ? names : { ...names, ...more };
}

/** A pause may be older than all that has been read, and then only the session's activity tells of it. */
export function isPaused({ session: { drover }, latest }: View): boolean {
  return latest.isPaused ?? (drover.activity === "paused" || drover.suspension !== null);
}

export const isWorking = ({ session: { status } }: View) => status === "running" || status === "rescheduling";

/** An actor that is no key is Drover itself. */
export const nameOf = (names: View["names"], actor: string) =>
  names[actor] ?? (actor === "brain" || actor === "drover" ? "Drover" : actor);

export type Answerer = "person" | "program" | "worker";

/** Who a row's call waits for, if it waits for anyone outside. */
export function answererOf({ awaited, session }: View, row: Row): Answerer | undefined {
  const needs = awaited.find(({ id }) => id === row.key)?.needs;
  if (!needs || row.type !== "call") return undefined;
  if (needs === "user.tool_result") return "worker";
  const isOwn = session.agent.tools.some((tool) => tool.type === "custom" && tool.name === row.call.name);
  return needs === "user.custom_tool_result" && (isOwn || row.call.name !== "ask_user") ? "program" : "person";
}
