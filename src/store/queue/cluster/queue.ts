import type { PgBoss } from "pg-boss";
import type { JobView, NodeView } from "../../../protocol/cluster.ts";
import { causeOf, OperatorError } from "../../../protocol/errors.ts";
import type { SessionRef } from "../../../protocol/ids.ts";
import { limits } from "../../../protocol/limits.ts";
import type { Report } from "../../../protocol/output.ts";
import { Unavailable } from "../../../protocol/unavailable.ts";
import type { Topic } from "../../news/news.ts";
import { isLost } from "../../postgres/failures.ts";
import type { Store } from "../../store.ts";
import { Alarm } from "../alarm.ts";
import { Door } from "../door.ts";
import { Errand } from "../errand.ts";
import {
  type Bounds,
  type Brains,
  type Queue,
  type Self,
  type SharedWork,
  stopRank,
  type Taker,
  type Turn,
  type Writer,
} from "../queue.ts";
import { putTurn, startBoss } from "./boss.ts";
import { Leases } from "./leases.ts";
import { brainsOf, dropOldNodes, saveNode, viewNodes } from "./members.ts";
import { Pulse } from "./pulse.ts";
import { listMembers, survey } from "./reads.ts";
import { Work } from "./work.ts";

export interface ClusterParts {
  readonly store: Store;
  readonly url: string;
  readonly self: Self;
  readonly bounds: Bounds;
  /** A command's own server is not listed among the nodes. */
  readonly isListed: boolean;
  readonly report: Report;
}

/** The queue of a cluster, in pg-boss. A node has one loop that fetches, which news wakes and a slow poll backs. */
export class ClusterQueue implements Queue {
  readonly bounds: Bounds;
  brains: Brains = { ids: [], slots: 0 };
  readonly #parts: ClusterParts;
  readonly #boss: PgBoss;
  readonly #door: Door;
  readonly #leases: Leases;
  readonly #work: Work;
  readonly #pulse = new Pulse();
  readonly #news: Record<"stops" | "work" | "nodes", Topic<null>> & { turns: Topic<number>; mail: Topic<SessionRef> };
  readonly #errands: Record<
    "fetch" | "giveBack" | "beat" | "checkMail" | "mend" | "supervise" | "upkeep" | "enrol",
    Errand
  >;
  readonly #alarm = new Alarm(() => this.#errands.fetch.ask());
  readonly #started = new DisposableStack();
  #taker: Taker | undefined;
  #isDraining = false;

  static async open(parts: ClusterParts): Promise<ClusterQueue> {
    const report = oncePerOutage(parts.report);
    const name = parts.isListed ? parts.self.id : undefined;
    const boss = await startBoss({ url: parts.url, name, report }).catch(notOpened);
    const queue = new ClusterQueue({ ...parts, report }, boss);
    try {
      await queue.#enrol();
      await queue.#beat();
      return queue;
    } catch (error) {
      await queue[Symbol.asyncDispose]();
      return notOpened(error);
    }
  }

  private constructor(parts: ClusterParts, boss: PgBoss) {
    const { store, self, bounds, report } = parts;
    const { news } = store;
    this.#parts = parts;
    this.#boss = boss;
    this.bounds = bounds;
    this.#door = new Door(bounds);
    this.#news = {
      turns: news.topic("turns"),
      stops: news.topic("stops"),
      work: news.topic("work"),
      nodes: news.topic("nodes"),
      mail: news.topic("mail"),
    };
    const errand = (work: () => Promise<unknown>) => new Errand(work, report);
    const errands = (this.#errands = {
      fetch: errand(() => this.#fetch()),
      giveBack: errand(() => this.#giveBack()),
      beat: errand(() => this.#beat()),
      checkMail: errand(async () => this.#taker && this.#leases.checkMail(this.#taker)),
      mend: errand(() => this.#mend()),
      supervise: errand(() => this.#supervise()),
      upkeep: errand(() => this.#upkeep()),
      enrol: errand(() => this.#enrol()),
    });
    this.#leases = new Leases({ store, boss, self, returned: errands.giveBack.ask });
    const changed = () => {
      errands.giveBack.ask();
      this.#news.work.tell(null);
    };
    this.#work = new Work({ boss, changed, report });

    store.signals.on("due", (session) => this.#news.mail.tell(session));
    this.#started.use(this.#alarm);
    this.#started.use(this.#news.nodes.on(errands.beat.ask));
    this.#started.use(setInterval(errands.beat.ask, limits.heartbeatEveryMs));
  }

  admit(tx: Writer, session: SessionRef): Promise<void> {
    return this.#door.admit(tx, session, this.brains);
  }

  async put(tx: Writer, turn: Turn): Promise<void> {
    await putTurn(this.#boss, turn, tx);
    tx.afterCommit(() => {
      if (turn.rank === stopRank) return this.#news.stops.tell(null);
      const inMs = turn.dueAt - Date.now();
      // The poll finds a later one in time.
      if (inMs < 2 * limits.queuePollMs) this.#news.turns.tell(inMs);
    });
  }

  share(name: string, run: () => Promise<void>): SharedWork {
    return this.#work.share(name, run);
  }

  start(taker: Taker): void {
    const { fetch, checkMail, mend, upkeep } = this.#errands;
    this.#taker = taker;
    this.#started.use(this.#news.turns.on((inMs) => (inMs > 0 ? this.#alarm.ringIn(inMs) : this.look())));
    this.#started.use(this.#news.stops.on(fetch.ask));
    this.#started.use(this.#news.work.on(fetch.ask));
    this.#started.use(this.#news.mail.on((session) => taker.mail(session)));
    this.#started.use(this.#parts.store.news.onGap(checkMail.ask));
    this.#started.use(setInterval(checkMail.ask, limits.heartbeatEveryMs));
    this.#started.use(setInterval(mend.ask, limits.queueMendEveryMs));
    this.#started.use(setInterval(upkeep.ask, limits.queueUpkeepEveryMs));
    mend.ask();
    fetch.ask();
  }

  look(): void {
    if (this.#taker?.free) this.#errands.fetch.ask();
  }

  drain(): void {
    this.#isDraining = true;
    this.#errands.enrol.ask();
  }

  nodes(): Promise<NodeView[]> {
    return viewNodes(this.#parts.store, this.#boss);
  }

  jobs(): Promise<JobView[]> {
    return this.#work.list();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isDraining = true;
    await this.#errands.fetch.settled();
    await this.#work.settled();
    this.#started.dispose();
    await Promise.all(Object.values(this.#errands).map((errand) => errand.settled()));
    await this.#boss.stop({ graceful: false });
    this.#news.nodes.tellOthers(null);
  }

  async #fetch(): Promise<void> {
    const taker = this.#taker;
    if (!taker || this.#isDraining) return;
    this.#alarm.ringIn(limits.queuePollMs);
    const found = await survey(this.#boss);
    if (this.#isDraining) return;
    if (found.hasSilent) this.#errands.supervise.ask();
    if (found.nextInMs !== null) this.#alarm.ringIn(found.nextInMs);
    await this.#leases.takeStops(taker, found);
    if ((await this.#leases.take(taker, found, this.brains)) && taker.free) this.#alarm.ringIn(limits.queueSpreadMs);
    await this.#work.take(found);
  }

  async #giveBack(): Promise<void> {
    if (await this.#leases.holdings.flush()) this.#news.turns.tell(0);
    if (await this.#work.holdings.flush()) this.#news.work.tell(null);
  }

  async #beat(): Promise<void> {
    await this.#leases.holdings.touch();
    await this.#work.holdings.touch();
    const members = await listMembers(this.#boss, limits.nodeSilentMs);
    const brains = brainsOf(members);
    this.#pulse.beat(performance.now());
    // Just after an outage the others have not been heard again, which is no reason to refuse work.
    if (brains.ids.length >= this.brains.ids.length || this.#pulse.isSteady(performance.now())) this.brains = brains;
    this.#errands.giveBack.ask();
    this.#work.resend();
    // The others drop the row of a node that has been out of touch for long, as all have after a long outage.
    const { store, self, isListed } = this.#parts;
    if (isListed && !members.some(({ id }) => id === self.id))
      await saveNode(store, self, { isDraining: this.#isDraining });
  }

  async #mend(): Promise<void> {
    if (this.#isDraining || (await this.#leases.mend()) === 0) return;
    this.#news.turns.tell(0);
    this.#errands.mend.ask();
  }

  /** pg-boss puts the jobs of silent nodes back in the queue, and clears up. The poll finds them, if this node does not. */
  async #supervise(): Promise<void> {
    if (!this.#pulse.isSteady(performance.now())) return;
    await this.#boss.supervise();
    this.#alarm.ringIn(limits.queueSpreadMs);
    this.#news.turns.tellOthers(limits.queueSpreadMs);
  }

  async #upkeep(): Promise<void> {
    await dropOldNodes(this.#parts.store, this.#boss);
    this.#errands.supervise.ask();
  }

  async #enrol(): Promise<void> {
    const { store, self, isListed } = this.#parts;
    if (!isListed) return;
    await saveNode(store, self, { isDraining: this.#isDraining });
    this.#news.nodes.tell(null);
  }
}

function notOpened(cause: unknown): never {
  if (cause instanceof OperatorError) throw cause;
  const message = `Cannot open the queue in the database: ${causeOf(cause)}.`;
  throw isLost(cause) ? new Unavailable(message, { cause }) : new OperatorError(message, { cause });
}

/** While the database is away, each of the queue's loops fails every second, and not always with the same words. */
function oncePerOutage(report: Report): Report {
  let lastAt = -Infinity;
  return (error) => {
    const isNew = performance.now() - lastAt > limits.nodeSilentMs;
    lastAt = performance.now();
    if (error instanceof OperatorError) report(error);
    else if (isNew)
      report(new OperatorError(`The queue failed (${causeOf(error)}), and goes on by itself when it can.`));
  };
}
