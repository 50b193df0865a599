import { setMaxListeners } from "node:events";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { realNetwork } from "../net/guard.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Blueprint, HandRequestOf, HandResults, Lending, Opened, SandboxStatus } from "../protocol/hand.ts";
import { sessionKey } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { shellStatePath } from "../protocol/sandbox.ts";
import { clip } from "../protocol/text.ts";
import { prepareCell } from "./cell.ts";
import { type CaptureOptions, Checkpoints } from "./checkpoints/checkpoints.ts";
import type { Cell, Driver } from "./drivers/driver.ts";
import { EgressProxy } from "./egress/proxy.ts";
import { Mounts } from "./mounts.ts";
import { Processes } from "./processes.ts";
import type { Warden } from "./quotas/warden.ts";
import { type SandboxRecord, writeRecord } from "./record.ts";
import { Trust } from "./trust.ts";
import { Volumes } from "./volumes/volumes.ts";

export interface SandboxParts {
  readonly driver: Driver;
  readonly warden: Warden;
  readonly cache: string;
  /** Starts processes when their turn comes. It throws if the hand has no room for more. */
  admit(start: () => Promise<Processes>): Promise<Processes>;
}

const noticesKept = 4;
const removed = "The sandbox has been removed.";
const restarted =
  "The sandbox was restarted. Its files and the shell's directory, variables and functions are as they were, but any process that was running has ended, and /tmp is empty.";

/** One sandbox on its hand: its files, and the processes that come and go on them. */
export class Sandbox {
  readonly cell: Cell;
  readonly mounts: Mounts;
  readonly volumes: Volumes;
  checkpoints: Checkpoints | undefined;
  readonly trust: Trust;
  proxy: EgressProxy | undefined;
  /** Whether a session with several threads has used it. */
  hasThreads = false;
  /** From its turn to start until it is live or has failed. */
  isStarting = false;
  readonly #record: SandboxRecord;
  readonly #parts: SandboxParts;
  #processes: Processes | undefined;
  /** Starting, stopping, freezing and capturing take turns here. Commands run outside it, side by side. */
  #turn: Promise<unknown> = Promise.resolve();
  #users = 0;
  #usedAt = Date.now();
  /** The ids of the `stop`s that nothing has used the sandbox since. Two servers may both be about to release it. */
  #stoppedBy: string[] = [];
  #quiet: NodeJS.Timeout | undefined;
  /** Whether a background process was found, if that has been looked into since the last use. */
  #busy: boolean | undefined = false;
  #earlier = { awake_seconds: 0, cpu_seconds: 0 };
  /** Frozen until its next use, and not just for a capture. */
  #isPaused = false;
  readonly #closing = new AbortController();

  constructor(cell: Cell, record: SandboxRecord, parts: SandboxParts) {
    this.cell = cell;
    this.#record = record;
    this.#parts = parts;
    setMaxListeners(0, this.#closing.signal);
    prepareCell(cell);
    this.mounts = new Mounts(cell);
    this.volumes = new Volumes(cell, parts.driver, parts.cache);
    this.trust = new Trust(record, (change) => this.#save(change));
    const { checkpoints } = record.blueprint;
    this.checkpoints = checkpoints ? this.#newCheckpoints(checkpoints) : undefined;
  }

  get status(): Omit<SandboxStatus, "tenant" | "id"> {
    const live = this.#processes?.guest.alive ? this.#processes : undefined;
    const { awake_seconds = 0, cpu_seconds = 0 } = live?.usage ?? {};
    return {
      state: this.state,
      placement: this.placement,
      unused_ms: this.unusedMs,
      is_unstored: !!this.checkpoints?.isUnstored,
      usage: {
        awake_seconds: this.#earlier.awake_seconds + awake_seconds,
        cpu_seconds: this.#earlier.cpu_seconds + cpu_seconds,
      },
    };
  }

  get state(): SandboxStatus["state"] {
    return this.isLive ? (this.#isPaused ? "paused" : "running") : "stopped";
  }

  get placement(): number {
    return this.#record.placement ?? 0;
  }

  set placement(placement: number) {
    if (placement !== this.placement) writeRecord(this.cell.folder, Object.assign(this.#record, { placement }));
  }

  get opened(): Opened {
    return { instance: basename(this.cell.folder), versions: this.mounts.versions() };
  }

  /** Aborted once it is closed. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  get isLive(): boolean {
    return !!this.#processes?.guest.alive;
  }

  get unusedMs(): number | null {
    return this.#users > 0 ? null : Date.now() - this.#usedAt;
  }

  /** Takes what a thread brings with a call, in place of what it brought before. */
  borrow({ session, shell = "", thread }: HandRequestOf<"execute">, { egress, stance, marks }: Lending): void {
    this.hasThreads ||= !!thread;
    if (stance) this.trust.adopt(shell, stance);
    this.trust.raise(marks);
    if (egress) this.proxy ??= new EgressProxy(this.trust, realNetwork);
    this.proxy?.loans.take({ session: sessionKey(session), shell, thread }, egress ?? null);
  }

  /** Keeps the sandbox awake until the result is disposed of. */
  use(): Disposable {
    clearTimeout(this.#quiet);
    this.#users++;
    this.#stoppedBy = [];
    return {
      [Symbol.dispose]: () => {
        this.#usedAt = Date.now();
        this.#busy = undefined;
        if (--this.#users === 0) this.#quiet = setTimeout(() => void this.#pauseIfQuiet(), limits.quietPauseMs).unref();
      },
    };
  }

  /** Its processes, started or thawed if need be, once any capture is over. */
  awake(): Promise<Processes> {
    return this.#inTurn(async () => {
      if (this.closed.aborted) throw new Error(removed);
      const processes = this.#processes?.guest.alive && this.volumes.isCurrent ? this.#processes : await this.#start();
      this.#isPaused = false;
      await processes.thaw();
      if (this.proxy) await processes.guest.listen("proxy", this.proxy.accept);
      return processes;
    });
  }

  /** Starts its processes ahead of any call, and leaves them frozen. */
  async warm(): Promise<void> {
    await this.awake();
    await this.pause(0);
    if (this.#processes) this.#earlier.awake_seconds -= this.#processes.usage.awake_seconds;
  }

  /** Once its own layer has been unpacked from a checkpoint, and that checkpoint assumed. */
  takeUpRestored(): void {
    const { exclude = [] } = this.#record.blueprint.checkpoints ?? {};
    if (exclude.length > 0 && !this.checkpoints?.isWhole)
      this.tell(clip(`Files that match ${exclude.join(", ")} are not kept, and are gone.`, limits.errorCharsMax));
    const leftOut = this.checkpoints?.leftOut;
    if (leftOut) this.tell(`These were too large to be kept in the checkpoint, and are gone: ${leftOut}.`);
    this.mounts.expectChanges();
    this.capture("unpacked", { trusts: true });
  }

  tell(text: string): void {
    const others = this.#record.notices.filter((notice) => notice.text !== text);
    this.#save({ notices: [...others, { text, told: [] }].slice(-noticesKept) });
  }

  /** Called before a call. What it returns gives the notices for that call's result. */
  listenAs(shell: string): () => string[] {
    // A shell that has only now come need not hear what another already has.
    const isNew = shell !== "" && !existsSync(join(this.cell.files, shellStatePath(shell)));
    const stale = isNew ? this.#record.notices.filter(({ told }) => told.length > 0) : [];
    return () => {
      const unheard = this.#record.notices.filter(({ told }) => !told.includes(shell));
      for (const { told } of unheard) told.push(shell);
      if (unheard.length > 0) this.#save({});
      return unheard.filter((notice) => !stale.includes(notice)).map(({ text }) => text);
    };
  }

  /** Begins a checkpoint, which the next command waits for. Background processes stand still meanwhile. */
  capture(id: string, options?: CaptureOptions): void {
    const { checkpoints } = this;
    if (!checkpoints) return;
    const work = async () => {
      // The call's result goes out first, so that the model thinks meanwhile.
      await setImmediate();
      await this.#whileStill(async () => {
        if (!this.closed.aborted) await checkpoints.capture(id, options);
      });
    };
    void this.#inTurn(() => work().catch((error: unknown) => checkpoints.fail(id, error)));
  }

  /** Brings what has been written to its volumes to their buckets. Returns what the model should know. */
  storeVolumes(): Promise<string[]> {
    const store = () => this.volumes.store();
    const stored = this.volumes.needsStillness ? this.#inTurn(() => this.#whileStill(store)) : store();
    return stored.catch((error: unknown) => [`Changes to volumes may not be stored yet: ${messageOf(error)}.`]);
  }

  nextOfCheckpoints(request: HandRequestOf<"checkpoint">): Promise<HandResults["checkpoint"]> {
    return this.#inTurn(async () => {
      const next = (await this.checkpoints?.next(request)) ?? { captured: {}, latest: null };
      return "segment" in next ? next : { ...next, ...this.trust.shown };
    });
  }

  /** Freezes it, whatever is running, unless it has been used more lately than this. */
  pause(unusedMs: number): Promise<void> {
    return this.#inTurn(async () => {
      if ((this.unusedMs ?? -1) >= unusedMs) await this.#pause();
    });
  }

  /** Ends its processes, unless it has been used more lately than this. What they have written is captured as `id`. */
  stopUnused(unusedMs: number, { id, whole }: { id?: string; whole?: boolean } = {}): Promise<HandResults["stop"]> {
    return this.#inTurn(async () => {
      if ((this.unusedMs ?? -1) < unusedMs) return null;
      if (id) this.#stoppedBy = [...this.#stoppedBy, id].slice(-limits.capturesKept);
      await this.#stop({ isNews: await this.#isBusy() });
      if (whole) this.checkpoints ??= this.#newCheckpoints({ exclude: [], compacts: true });
      if (id) await this.checkpoints?.capture(id, { whole });
      const isCaughtUp = !id || (await this.volumes.catchUp());
      const room = (this.cell.quotas.disk_mb ?? Infinity) * 2 ** 20;
      // A file system needs some room of its own, so one that is nearly full might not take the same files again.
      return { busy: this.wasBusy, fits: isCaughtUp && (this.checkpoints?.weight ?? 0) < room * 0.75 };
    });
  }

  /** Once it is stopped: whether that ended something that its model should hear of. */
  get wasBusy(): boolean {
    return this.#record.started;
  }

  isUnusedSince(stopId: string): boolean {
    return this.#stoppedBy.includes(stopId);
  }

  /** For a restart that the model has asked for, and so need not be told of. */
  restart(): Promise<void> {
    return this.#inTurn(() => this.#stop({ isNews: false }));
  }

  /** Ends its processes and its way out at once, whoever is using it. */
  halt(): Promise<void> {
    this.proxy?.close();
    void this.volumes.cut();
    return this.#inTurn(() => this.#stop({ isNews: true }));
  }

  /** For good. With `keepsFiles`, a later hand may open it again. */
  close({ keepsFiles }: { keepsFiles: boolean }): Promise<void> {
    clearTimeout(this.#quiet);
    this.#closing.abort();
    this.proxy?.close();
    return this.#inTurn(async () => this.#stop({ isNews: !keepsFiles || (await this.#isBusy()) }));
  }

  async #start(): Promise<Processes> {
    await this.#stop({ isNews: true });
    prepareCell(this.cell);
    const cell = { ...this.cell, volumes: await this.volumes.show() };
    try {
      const { driver, warden } = this.#parts;
      this.#processes = await this.#parts.admit(() => {
        if (this.closed.aborted) throw new Error(removed);
        this.isStarting = true;
        return Processes.start(driver, warden, cell);
      });
    } catch (error) {
      await this.volumes.cut();
      throw error;
    } finally {
      this.isStarting = false;
    }
    if (this.#record.started) this.tell(restarted);
    else this.#save({ started: true });
    return this.#processes;
  }

  async #stop({ isNews }: { isNews: boolean }): Promise<void> {
    const processes = this.#processes;
    if (!processes) return;
    this.#earlier = this.status.usage;
    this.#processes = undefined;
    await this.volumes.closeAfter(processes.stop());
    if (!isNews) this.#save({ started: false });
  }

  #newCheckpoints(options: NonNullable<Blueprint["checkpoints"]>): Checkpoints {
    return new Checkpoints(this.cell.files, join(this.cell.folder, "spool"), options);
  }

  /** For work that has the turn, and that reads files which a process could change under it. */
  async #whileStill<T>(work: () => Promise<T>): Promise<T> {
    const processes = this.#processes;
    const isAtRest = processes?.isFrozen || (this.#users === 0 && processes?.enclosure.isStill());
    const running = isAtRest ? undefined : processes;
    try {
      await running?.freeze();
      return await work();
    } finally {
      await running?.thaw();
    }
  }

  async #isBusy(): Promise<boolean> {
    if (!this.#processes?.guest.alive) return true;
    this.#busy ??= await this.#processes.hasBackground();
    return this.#busy;
  }

  async #pause(): Promise<void> {
    try {
      await this.#processes?.freeze();
      this.#isPaused = true;
    } catch {
      // A process that waits on a volume cannot be frozen. It runs on, and must not be taken for still.
      await this.#processes?.thaw();
    }
  }

  #pauseIfQuiet(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#users === 0 && !(await this.#isBusy()) && this.#users === 0) await this.#pause();
    }).catch(() => {});
  }

  #save(change: Partial<SandboxRecord>): void {
    try {
      writeRecord(this.cell.folder, Object.assign(this.#record, change));
    } catch {
      // On a full disk the record lags. The command that frees some space must still run.
    }
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }
}
