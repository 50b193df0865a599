import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import { type HandInfo, handProtocol } from "../../protocol/hand.ts";
import type { HandLoad, HandState } from "../../protocol/joining.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report } from "../../protocol/output.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { type HandRecord, listHands, markBehind } from "../../store/sandboxes/hands.ts";
import { localHand } from "../../store/sandboxes/placements.ts";
import type { Store } from "../../store/store.ts";
import { HandLost } from "../connection.ts";
import type { HandClient } from "../hand-client.ts";
import { HandLink } from "./link.ts";

export interface Endpoint {
  readonly id: string;
  readonly address: string;
  readonly fingerprint: string;
}

export interface HandsParts {
  readonly store: Store;
  /** A cluster's server has none. */
  readonly local?: HandClient;
  /** Set if hands may join. */
  readonly joining?: {
    readonly lostAfterMs: number;
    readonly dial: (endpoint: Endpoint, signal: AbortSignal) => Promise<Socket>;
  };
  readonly report: Report;
}

/** A hand as this server finds it now. */
export interface Standing extends Pick<HandInfo, "drivers" | "tools"> {
  /** What a placement calls it. */
  readonly key: string;
  readonly id: string;
  readonly client: HandClient;
  readonly state: HandState;
  readonly labels: Readonly<Record<string, string>>;
  readonly capacity: number;
  /** The local hand has none. */
  readonly record?: HandRecord;
  /** No server has taken an announcement of it lately, as when the token has been changed. */
  readonly isSilent?: boolean;
}

interface Joined {
  readonly link: HandLink;
  record: HandRecord;
  /** The beats at which the store was read and had no new announcement of it. */
  unheard: number;
}

const noLoad: HandLoad = { running: 0, paused: 0, stopped: 0, warm: 0, calls: 0 };

export const isPresent = ({ state }: Standing) => state === "connected" || state === "draining";
export const isGone = ({ state }: Standing) => state === "lost" || state === "left";

/** The hands that this server can use: its local one, and those that the store has a record of. */
export class Hands implements Disposable {
  readonly local: HandClient | undefined;
  /** `connected`: a joined hand has been dialled, for the first time or again. */
  readonly events = new EventEmitter<{ connected: [] }>();
  readonly #parts: HandsParts;
  readonly #joined = new Map<string, Joined>();
  readonly #started = new DisposableStack();
  #isBeating = false;
  #reading: Promise<unknown> = Promise.resolve();

  constructor(parts: HandsParts) {
    const { store, local, joining } = parts;
    this.local = local;
    this.#parts = parts;
    if (!joining) return;
    this.#started.use(setInterval(() => this.#beat(), joining.lostAfterMs / limits.handBeatsMissed).unref());
    this.#started.use(store.news.topic("hands").on(() => void this.refresh().catch(parts.report)));
  }

  /** The local hand, if there can be no other. */
  get only(): HandClient | undefined {
    return this.#parts.joining ? undefined : this.local;
  }

  /** Reads the records again. One reading follows another, so that an older never replaces a newer. */
  refresh(): Promise<void> {
    const done = this.#reading.then(() => this.#read());
    this.#reading = done.catch(() => {});
    return done;
  }

  /** After a change of a record that the other servers should not wait a beat for. */
  async publish(): Promise<void> {
    this.#parts.store.news.topic("hands").tellOthers(null);
    await this.refresh();
  }

  /** Why the hand cannot be dialled there, if it cannot. */
  async troubleWith(endpoint: Endpoint): Promise<string | undefined> {
    const known = this.#joined.get(endpoint.id);
    if (known?.record.said.address === endpoint.address && known.link.isReachable) return undefined;
    // Not the known link, whose connection may be to a process that died without a word.
    using trial = this.#link(endpoint, () => {});
    await trial.connect();
    return trial.isReachable ? undefined : trial.trouble;
  }

  /** It throws if the only hand that there can be does not start. */
  async all(): Promise<Standing[]> {
    const joined = [...this.#joined.values()].map(standingOf);
    const local = await this.#local().catch((error: unknown) => (this.only ? Promise.reject(error) : undefined));
    return local ? [local, ...joined] : joined;
  }

  /** What the local hand says of itself now. */
  async greetLocal(): Promise<HandInfo | undefined> {
    return this.local?.request({ method: "hello", protocol: handProtocol }).catch(() => undefined);
  }

  /** Nothing, if there is no such hand any more. */
  async find(key: string): Promise<Standing | undefined> {
    if (key === localHand) return this.#local();
    if (!this.#joined.has(key)) await this.refresh();
    const joined = this.#joined.get(key);
    return joined && standingOf(joined);
  }

  /** The hand that a call's intent names. The local one answers for any journal that is unknown, by saying so. */
  async ofJournal(journal: string): Promise<HandClient | undefined> {
    if (this.only) return this.only;
    if (!this.#joined.has(journal) && journal === (await this.local?.info().catch(() => {}))?.journal)
      return this.local;
    return (await this.find(journal))?.client ?? this.local;
  }

  /** What each hand that answers now says. The others are left out. */
  async ask<T>(question: (hand: HandClient, signal?: AbortSignal) => Promise<T>): Promise<Map<string, T>> {
    if (this.only) return new Map([[localHand, await question(this.only)]]);
    const answers = (await this.all()).filter(isPresent).map(({ key, client }) =>
      question(client, timeoutSignal(limits.handGlanceMs)).then(
        (answer) => [[key, answer] as const],
        () => [],
      ),
    );
    return new Map((await Promise.all(answers)).flat());
  }

  /** Has every hand do something. One that is lost is marked as behind instead, and catches up when it is back. */
  async tell(work: (hand: HandClient) => Promise<unknown>): Promise<void> {
    await this.refresh();
    // A machine that is started without the token reaches none of the hands that had joined it.
    const behind = this.#parts.joining ? [] : (await listHands(this.#parts.store)).map(({ id }) => id);
    const tellJoined = ([id, { link }]: [string, Joined]) =>
      work(link).catch((error: unknown) => (error instanceof HandLost ? behind.push(id) : Promise.reject(error)));
    await Promise.all([this.local && work(this.local), ...this.#joined.entries().map(tellJoined)]);
    if (behind.length > 0) await this.#parts.store.transaction((tx) => markBehind(tx, behind));
  }

  /** From memory, but for the local hand's load. */
  async figures(): Promise<{ id: string; state: HandState; capacity: number; load: HandLoad }[]> {
    const figures = (await this.all().catch(() => [])).map(async (hand) => {
      const { id, state, capacity, record, client } = hand;
      const load = isGone(hand) ? noLoad : (record?.said.load ?? (await client.request({ method: "load" })));
      return { id, state, capacity, load };
    });
    return Promise.all(figures);
  }

  [Symbol.dispose](): void {
    this.#started.dispose();
    for (const { link } of this.#joined.values()) link[Symbol.dispose]();
  }

  async #local(): Promise<Standing | undefined> {
    const client = this.local;
    if (!client) return undefined;
    const { journal: id, drivers, tools } = await client.info();
    const capacity = limits.sandboxesLiveMax;
    return { key: localHand, id, client, state: "connected", labels: {}, capacity, drivers, tools };
  }

  #beat(): void {
    for (const { link, record } of this.#joined.values()) {
      if (record.said.state === "left") link.giveUp();
      else link.beat();
    }
    if (this.#isBeating) return;
    this.#isBeating = true;
    const count = () => {
      for (const joined of this.#joined.values()) joined.unheard++;
    };
    void this.refresh()
      .then(count, this.#parts.report)
      .finally(() => (this.#isBeating = false));
  }

  async #read(): Promise<void> {
    if (!this.#parts.joining || this.#started.disposed) return;
    const records = new Map((await listHands(this.#parts.store)).map((record) => [record.id, record]));
    for (const [id, { link, record }] of this.#joined) {
      if (records.get(id)?.fingerprint === record.fingerprint) continue;
      link[Symbol.dispose]();
      this.#joined.delete(id);
    }
    for (const record of this.#started.disposed ? [] : records.values()) this.#note(record);
  }

  #note(record: HandRecord): void {
    const known = this.#joined.get(record.id);
    const { id, fingerprint } = record;
    // Its address is looked up at each dial, so that a call that waits follows a hand that comes back at another.
    const joined: Joined = known ?? {
      record,
      unheard: 0,
      link: this.#link({
        id,
        fingerprint,
        get address() {
          return joined.record.said.address;
        },
      }),
    };
    this.#joined.set(id, joined);
    if (known?.record.sent_at === record.sent_at) return void (known.record = record);
    Object.assign(joined, { record, unheard: 0 });
    if (record.said.state === "left") joined.link.giveUp();
    else void joined.link.connect();
  }

  #link(endpoint: Endpoint, connected: () => void = () => this.events.emit("connected")): HandLink {
    const dial = (signal: AbortSignal) =>
      this.#parts.joining?.dial(endpoint, signal) ?? Promise.reject(new Error("no hand may join"));
    return new HandLink(endpoint.id, dial, connected);
  }
}

const isSilent = ({ unheard }: Joined) => unheard >= limits.handBeatsMissed;

function standingOf(joined: Joined): Standing {
  const { record, link } = joined;
  const { id, labels, capacity, drivers, tools } = record.said;
  return {
    key: id,
    id,
    client: link,
    state: stateOf(joined),
    labels,
    capacity,
    drivers,
    tools,
    record,
    isSilent: isSilent(joined),
  };
}

/**
 * It takes two signs to call a hand lost: it does not answer this server, and it announces itself to none. An outage of
 * the database or of the API gives only the second, and a fault between one server and the hand only the first.
 */
function stateOf(joined: Joined): HandState {
  const { link, record } = joined;
  const { state } = record.said;
  if (state === "left") return "left";
  if (link.isReachable) return state === "draining" || record.drained_at !== null ? "draining" : "connected";
  return link.isLost && isSilent(joined) ? "lost" : "unreachable";
}
