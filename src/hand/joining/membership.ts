import { isIPv6 } from "node:net";
import { setTimeout } from "node:timers/promises";
import { messageOf } from "../../protocol/errors.ts";
import type { Announcement, Welcome } from "../../protocol/joining.ts";
import { limits } from "../../protocol/limits.ts";
import type { Say } from "../../protocol/output.ts";
import type { Hand } from "../hand.ts";
import { Door } from "./door.ts";
import { Herald, Refused } from "./herald.ts";
import type { Identity } from "./identity.ts";

export interface Terms extends Pick<Announcement, "labels" | "capacity" | "version"> {
  readonly urls: readonly string[];
  readonly host: string;
  readonly port: number;
  /** Where servers are to dial it. Without a port, the one that it listens on. */
  readonly advertised: { readonly host: string; readonly port?: number };
}

export interface Parts {
  readonly hand: Hand;
  readonly identity: Identity;
  readonly token: string;
  readonly say: Say;
}

/** A hand's life among its servers: it joins, keeps announcing itself, drains and leaves. */
export class Membership {
  readonly #terms: Terms;
  readonly #parts: Parts;
  readonly #door: Door;
  readonly #herald: Herald;
  #address = "";
  #drainMs: number = limits.handDrainMs;
  /** Why the last announcement failed, if it did. */
  #trouble: string | undefined;

  constructor(terms: Terms, parts: Parts) {
    this.#terms = terms;
    this.#parts = parts;
    this.#door = new Door(parts.hand, parts.identity);
    this.#herald = new Herald(terms.urls, parts.token, parts.identity);
  }

  /** It waits for servers that are away, and throws if one refuses. Returns false if it was stopped first. */
  async join(stop: AbortSignal): Promise<boolean> {
    const { host, port, advertised } = this.#terms;
    const listensOn = await this.#door.open(host, port);
    this.#address = `${isIPv6(advertised.host) ? `[${advertised.host}]` : advertised.host}:${advertised.port ?? listensOn}`;
    while (!stop.aborted) {
      // The first welcome only says whom to let in.
      const canBeDialled = !!this.#parts.identity.servers;
      try {
        await this.#announce("ready", stop);
        if (canBeDialled) return true;
      } catch (error) {
        if (error instanceof Refused) throw error;
        if (!stop.aborted) this.#complain(error);
        await this.#rest(stop);
      }
    }
    return false;
  }

  /** Its sandboxes go on whatever becomes of the announcements. */
  async stay(stop: AbortSignal): Promise<void> {
    while (await this.#rest(stop))
      await this.#announce("ready", stop).catch((error: unknown) => stop.aborted || this.#complain(error));
  }

  /** Lets commands end, and the servers store the sandboxes. What they cannot store stays in the folder. */
  async leave(): Promise<void> {
    const { hand, say } = this.#parts;
    say("Draining: this hand takes no more sandboxes, and leaves once its own are stored.");
    if (!(await this.#drain(this.#drainMs))) {
      if (hand.load().calls > 0) say("Stopping the commands that are still running.", { level: "warn" });
      await hand.interrupt();
      await this.#drain(limits.handStoreMs);
    }
    if (this.#door.hasCallers) await this.#announce("left").catch(() => {});
    const kept = this.#sandboxes;
    say(kept === 0 ? "Left, with every sandbox stored." : `Left. Sandboxes whose files stay in this folder: ${kept}.`);
  }

  get #sandboxes(): number {
    const { running, paused, stopped } = this.#parts.hand.load();
    return running + paused + stopped;
  }

  /** Returns whether there is nothing more to wait for. */
  async #drain(waitMs: number): Promise<boolean> {
    for (const deadline = performance.now() + waitMs; ; await setTimeout(limits.drainLookMs)) {
      const staying = await this.#announce("draining").then(
        (welcome) => welcome.staying,
        // With no server at all, nobody would store anything.
        () => (this.#door.hasCallers ? 0 : Infinity),
      );
      if (this.#sandboxes <= staying && this.#parts.hand.load().calls === 0) return true;
      if (performance.now() >= deadline) return false;
    }
  }

  async #announce(state: Announcement["state"], signal?: AbortSignal): Promise<Welcome> {
    const { hand, say } = this.#parts;
    const { labels, capacity, version } = this.#terms;
    const { protocol, journal: id, drivers, tools } = hand.info();
    const about = { protocol, version, id, address: this.#address, state, labels, capacity, drivers, tools };
    const welcome = await this.#herald.announce({ ...about, load: hand.load() }, signal);
    this.#door.lostAfterMs = welcome.lost_after_ms;
    this.#drainMs = welcome.drain_ms;
    if (this.#trouble) say("A server answers again.");
    this.#trouble = undefined;
    return welcome;
  }

  #complain(error: unknown): void {
    if (this.#trouble !== messageOf(error)) this.#parts.say(`${messageOf(error)} Trying again.`, { level: "warn" });
    this.#trouble = messageOf(error);
  }

  /** For one beat. Returns false if it was stopped. */
  #rest(signal: AbortSignal): Promise<boolean> {
    return setTimeout(this.#door.lostAfterMs / limits.handBeatsMissed, true, { signal }).catch(() => false);
  }
}
