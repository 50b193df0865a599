import { type SessionRef, sessionKey } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { listDue, StaleClaim } from "../store/claim.ts";
import { Bell, timerFor } from "./bell.ts";
import { wake } from "./wake.ts";
import type { World } from "./world.ts";

interface Brain {
  readonly bell: Bell;
  mail: boolean;
  done?: Promise<void>;
}

/** Runs the brains of one process: at most one a session, whenever the store says that a session is due. */
export class Scheduler {
  readonly #world: World;
  readonly #report: (error: unknown) => void;
  readonly #brains = new Map<string, Brain>();
  readonly #stopping = new AbortController();
  /** One timer serves all the sessions that wait on time. Their due times are in the store. */
  #alarm: { at: number; timer: NodeJS.Timeout } | undefined;
  #isBrief = false;

  constructor(world: World, report: (error: unknown) => void) {
    this.#world = world;
    this.#report = report;
  }

  /**
   * Takes up whatever the last process left, and from then on whatever comes. A process that `isBrief` would end in the
   * middle of that work, so it wakes only the sessions that it is itself asked to change.
   */
  start({ isBrief = false } = {}): void {
    this.#isBrief = isBrief;
    this.#world.store.signals.on("due", (session) => this.#wake(session));
    this.#sweepAt(0);
  }

  get running(): number {
    return this.#brains.size;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    clearTimeout(this.#alarm?.timer);
    const brains = [...this.#brains.values()];
    for (const brain of brains) brain.bell.ring();
    for (const brain of brains) await brain.done;
  }

  #wake(session: SessionRef): void {
    const key = sessionKey(session);
    const working = this.#brains.get(key);
    if (working) {
      working.mail = true;
      working.bell.ring();
    } else if (this.#brains.size >= limits.turnsAtOnceMax) {
      this.#sweepAt(this.#world.now() + limits.wakeRetryMs);
    } else if (!this.#stopping.signal.aborted) {
      const brain: Brain = { bell: new Bell(), mail: false };
      this.#brains.set(key, brain);
      brain.done = this.#run(session, brain);
    }
  }

  async #run(session: SessionRef, brain: Brain): Promise<void> {
    const hasMail = () => {
      const { mail } = brain;
      brain.mail = false;
      return mail;
    };
    try {
      const dueAt = await wake(this.#world, session, { bell: brain.bell, hasMail, signal: this.#stopping.signal });
      if (dueAt !== null) this.#sweepAt(dueAt);
    } catch (error) {
      if (!(error instanceof StaleClaim)) this.#failed(error);
    }
    this.#brains.delete(sessionKey(session));
    // Mail that came while the brain was letting go.
    if (brain.mail) this.#wake(session);
  }

  /** The session is still due in the store, so a later sweep tries again. */
  #failed(error: unknown): void {
    this.#report(error);
    this.#sweepAt(this.#world.now() + limits.wakeRetryMs);
  }

  #sweepAt(at: number): void {
    if (this.#isBrief || this.#stopping.signal.aborted || (this.#alarm && this.#alarm.at <= at)) return;
    clearTimeout(this.#alarm?.timer);
    const sweep = () => void this.#sweep().catch((error: unknown) => this.#failed(error));
    this.#alarm = { at, timer: timerFor(sweep, at - this.#world.now()) };
  }

  async #sweep(): Promise<void> {
    this.#alarm = undefined;
    // One more than can run at once, so that the list always reaches past the brains at work.
    for (const { due_at, ...session } of await listDue(this.#world.store, limits.turnsAtOnceMax + 1)) {
      if (due_at > this.#world.now()) return this.#sweepAt(due_at);
      if (!this.#brains.has(sessionKey(session))) this.#wake(session);
    }
  }
}
