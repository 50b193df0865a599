import { setTimeout } from "node:timers/promises";
import { sql } from "kysely";
import { LRUCache } from "lru-cache";
import { type SessionRef, sessionKey } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Db } from "../schema.ts";
import type { Abroad, Hint, Hints } from "./hints.ts";
import type { News, Topic } from "./news.ts";

/**
 * Carries hints between nodes. Each node says which sessions it follows, and is sent the hints of only those, so a
 * session that nobody follows costs no news. As news may be lost, a node also looks at how far those logs have come.
 */
export class Relay implements Abroad, Disposable {
  readonly #db: Db;
  readonly #hints: Hints;
  readonly #topics: { follows: Topic<string[]>; left: Topic<string>; hint: Topic<[string, Hint]> };
  readonly #started = new DisposableStack();
  /** What this node follows, by key. */
  readonly #followed = new Map<string, SessionRef>();
  /** By a session's key, the other nodes that follow it, and when each last said so. */
  readonly #followers = new Map<string, Map<string, number>>();
  /** For a follower whose word crosses an append on its way here. */
  readonly #reached = new LRUCache<string, number>({ max: limits.positionsRememberedMax });
  #isLooking = false;

  constructor({ db, news, hints }: { db: Db; news: News; hints: Hints }) {
    this.#db = db;
    this.#hints = hints;
    this.#topics = { follows: news.topic("follows"), left: news.topic("left"), hint: news.topic("hint") };
    const started = this.#started;
    started.use(this.#topics.follows.on((keys, node) => this.#add(keys, node)));
    started.use(this.#topics.left.on((key, node) => this.#remove(key, node)));
    started.use(this.#topics.hint.on(([key, hint]) => hints.deliver(key, hint)));
    started.use(setInterval(() => this.#renew(), limits.followRenewMs).unref());
    started.use(setInterval(() => void this.#look(), limits.followLookMs).unref());

    const arrived = news.topic("arrived");
    started.use(arrived.on(() => this.#renew()));
    const arrive = () => {
      arrived.tellOthers(null);
      this.#renew();
    };
    started.use(news.onGap(arrive));
    arrive();
  }

  follows({ tenant, id }: SessionRef, isFollowed: boolean): void {
    const key = sessionKey({ tenant, id });
    if (isFollowed) {
      this.#followed.set(key, { tenant, id });
      this.#topics.follows.tellOthers([key]);
    } else {
      this.#followed.delete(key);
      this.#topics.left.tellOthers(key);
    }
  }

  publish(key: string, hint: Hint): void {
    const seq = hint.type === "appended" ? hint.entries.at(-1)?.seq : undefined;
    if (seq) this.#reached.set(key, seq);
    for (const node of this.#followers.get(key)?.keys() ?? []) {
      // Entries that are too large to send are read from the log.
      if (!this.#topics.hint.tellOne(node, [key, hint]) && seq)
        this.#topics.hint.tellOne(node, [key, { type: "reached", seq }]);
    }
  }

  [Symbol.dispose](): void {
    this.#started.dispose();
  }

  #add(keys: readonly string[], node: string): void {
    for (const key of keys) {
      const nodes = this.#followers.get(key) ?? new Map<string, number>();
      const seq = nodes.has(node) ? undefined : this.#reached.get(key);
      if (seq) this.#topics.hint.tellOne(node, [key, { type: "reached", seq }]);
      this.#followers.set(key, nodes.set(node, performance.now()));
    }
  }

  #remove(key: string, node: string): void {
    const nodes = this.#followers.get(key);
    if (nodes?.delete(node) && nodes.size === 0) this.#followers.delete(key);
  }

  /** Says again what this node follows, and forgets the nodes that have not for three rounds. */
  #renew(): void {
    const keys = [...this.#followed.keys()];
    while (keys.length > 0) this.#topics.follows.tellOthers(keys.splice(0, limits.followedPerMessageMax));
    const lapsed = performance.now() - 3 * limits.followRenewMs;
    for (const [key, nodes] of this.#followers)
      for (const [node, heardAt] of nodes) if (heardAt < lapsed) this.#remove(key, node);
  }

  /** One statement for all that this node follows. */
  async #look(): Promise<void> {
    const followed = [...this.#followed];
    if (followed.length === 0 || this.#isLooking) return;
    this.#isLooking = true;
    // If it fails, the next look makes up for it.
    const ends = await logEnds(this.#db, [...this.#followed.values()]).catch(() => undefined);
    // News that is on its way goes first. A reader that had read past the reply would drop its last previews.
    await setTimeout(limits.followLagMs, undefined, { ref: false });
    this.#isLooking = false;
    if (!ends) return;
    for (const [key] of followed) {
      const seq = ends.get(key);
      this.#hints.deliver(key, seq === undefined ? { type: "deleted" } : { type: "reached", seq });
    }
  }
}

/** Only PostgreSQL has other nodes. */
async function logEnds(db: Db, sessions: readonly SessionRef[]): Promise<Map<string, number>> {
  const [tenants, ids] = [sessions.map(({ tenant }) => tenant), sessions.map(({ id }) => id)];
  const { rows } = await sql<SessionRef & { logged_seq: number }>`
    select tenant, id, logged_seq from unnest(${tenants}::text[], ${ids}::text[]) as followed (tenant, id)
    join sessions using (tenant, id)`.execute(db);
  return new Map(rows.map((row) => [sessionKey(row), row.logged_seq]));
}
