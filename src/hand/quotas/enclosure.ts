import { limits } from "../../protocol/limits.ts";
import type { Isolation, Quotas } from "../../protocol/sandbox.ts";
import type { Guest } from "../drivers/driver.ts";
import { Brake } from "./brake.ts";
import { isOutOfProcesses } from "./census.ts";
import type { Disk } from "./disk.ts";
import type { Group } from "./group.ts";
import { Meter } from "./meter.ts";
import { signalFreezer } from "./process-tree.ts";
import { type Breach, boundsOf, describeBreach, guestEnded, megabyte } from "./terms.ts";
import type { Ticker } from "./ticker.ts";
import { soon } from "./wait.ts";
import type { Enclosure, Watch } from "./warden.ts";

/** What is kept for a sandbox from one guest to the next. */
export interface Account {
  readonly disk: Disk;
  /** Sentences that the model has yet to be given. */
  readonly untold: Set<string>;
  busyLooks: number;
}

export interface Holding {
  readonly guest: Guest;
  readonly isolation: Isolation;
  readonly quotas: Quotas;
  readonly group: Group;
  readonly account: Account;
  /** The CPU rate, if it falls to the hand. */
  readonly pacedCpus: number | undefined;
  readonly tickers: Readonly<Record<"busy" | "idle", Ticker>>;
}

// Looking at a guest of a thousand processes through /proc is slow, so it waits this many times as long as a look took.
const restFactor = 5;
const looksPerRecount = limits.diskRecountMs / limits.quotaLookMs;

/** Looks at a guest while it runs, and stops what passes a quota. */
export class GuestEnclosure implements Enclosure {
  readonly #of: Holding;
  readonly #meter: Meter;
  readonly #brake: Brake;
  readonly #calls = new Set<AbortController>();
  #ticker: Ticker | undefined;
  #frozen = false;
  #closed = false;
  #stopping: Promise<void> | undefined;
  #lookingAtDisk = false;
  #restUntil = 0;
  #censusAt = Infinity;
  #census: Promise<void> | undefined;
  #cpuAtLook = 0;
  #cpuAtCall = 0;

  constructor(holding: Holding) {
    const { guest, group, quotas, isolation } = holding;
    this.#of = holding;
    this.#meter = new Meter(guest.pid, group, boundsOf(quotas, isolation), isolation);
    this.#brake = new Brake(group.freezer ?? signalFreezer(guest.pid));
    if (quotas.cpu_seconds) this.#cpuAtCall = this.cpuSeconds();
    this.#schedule("idle");
  }

  async freeze(): Promise<void> {
    if (!this.#alive) return;
    this.#frozen = true;
    this.#of.group.rest();
    this.#schedule("idle");
    if (await this.#brake.hold("hand")) return;
    await this.thaw();
    throw new Error(`the sandbox could not be frozen within ${limits.freezeMs} ms`);
  }

  async thaw(): Promise<void> {
    if (!this.#frozen || this.#closed) return;
    this.#frozen = false;
    this.#schedule("busy");
    await this.#brake.release("hand");
  }

  isStill(): boolean {
    const idle = this.#of.guest.idleTasks?.();
    return this.#alive && idle !== undefined && this.#meter.tasks() <= idle;
  }

  watch(): Watch {
    const { account, quotas } = this.#of;
    const call = new AbortController();
    if (quotas.cpu_seconds) this.#cpuAtCall = this.cpuSeconds();
    if (this.#calls.size === 0) account.disk.mark();
    if (!this.#census) this.#censusAt = performance.now() + limits.censusEveryMs;
    this.#calls.add(call);
    this.#schedule("busy");
    return { signal: call.signal, end: () => this.#end(call) };
  }

  cpuSeconds(): number {
    return this.#meter.cpuSeconds(this.#alive);
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    // The kernel may have ended the guest for its memory, and only the cgroup knows.
    this.#look();
    this.#closed = true;
    this.#schedule("idle");
    this.#brake.abandon();
    await this.#of.group.remove();
  }

  get #alive(): boolean {
    return !this.#closed && this.#of.guest.alive;
  }

  async #end(call: AbortController): Promise<string[]> {
    const { disk, untold } = this.#of.account;
    // What was just killed needs a moment to give its memory back.
    if (call.signal.aborted) await soon(() => !this.#alive || !this.#meter.isOverMemory(), limits.quotaIdleLookMs);
    // The call still counts as under way, so that what it did is not blamed on the background.
    if (!this.#closed) this.#look({ commandIsOver: true });
    await this.#heedDisk(disk.overran());
    if (!this.#of.guest.alive) await this.#census;
    this.#calls.delete(call);
    await this.#stopping;
    const diskFull = describeBreach("disk_mb", disk.bytesMax / megabyte);
    if (disk.full) untold.add(diskFull);
    const { guest, quotas } = this.#of;
    if (guest.ranOutOfMemory?.() && quotas.memory_mb) untold.add(describeBreach("memory_mb", quotas.memory_mb));
    const sentences = [...untold];
    untold.clear();
    return sentences;
  }

  readonly #tick = () => {
    const start = performance.now();
    if (start < this.#restUntil) return;
    const before = this.#cpuAtLook;
    this.#look();
    this.#restUntil = start + (performance.now() - start) * restFactor;
    const busy = this.#calls.size > 0 || this.#cpuAtLook > before;
    if (this.#calls.size > 0 && this.#of.isolation !== "bubblewrap" && start > this.#censusAt)
      this.#census = this.#countInside();
    if (busy && !this.#lookingAtDisk) void this.#lookAtDisk();
    this.#schedule(busy ? "busy" : "idle");
  };

  #schedule(pace: "busy" | "idle"): void {
    const ticker = this.#alive && !this.#frozen ? this.#of.tickers[pace] : undefined;
    if (ticker === this.#ticker) return;
    this.#ticker?.delete(this.#tick);
    this.#ticker = ticker;
    ticker?.add(this.#tick);
  }

  #look({ commandIsOver = false } = {}): void {
    if (this.#stopping) return;
    const { quotas, pacedCpus } = this.#of;
    const { cpuSeconds, memory, outOfProcesses } = this.#meter.read(
      this.#alive,
      !commandIsOver || !!(pacedCpus ?? quotas.cpu_seconds),
    );
    const culprit = commandIsOver || this.#calls.size === 0 ? "guest" : "calls";
    this.#cpuAtLook = cpuSeconds;
    if (pacedCpus && this.#alive) this.#brake.pace(cpuSeconds, pacedCpus);

    // Nothing less is sure to end a fork bomb, and a guest that cannot fork can run no command.
    if (outOfProcesses) this.#breach("processes", "guest");
    if (memory !== "within") {
      const beyondCure = !this.#alive || this.#meter.isClogged();
      this.#breach("memory_mb", beyondCure ? "guest" : memory === "over" ? culprit : "calls");
    }
    if (quotas.cpu_seconds && cpuSeconds - this.#cpuAtCall > quotas.cpu_seconds) {
      // What goes on running gets as much again, so that a guest is never ended for a command that is over.
      this.#cpuAtCall = cpuSeconds;
      if (!commandIsOver && this.#alive) this.#breach("cpu_seconds", culprit);
    }
  }

  async #countInside(): Promise<void> {
    const { guest, quotas } = this.#of;
    this.#censusAt = Infinity;
    const isOut = quotas.processes && (await isOutOfProcesses(guest, quotas.processes).catch(() => false));
    if (isOut) this.#breach("processes", "guest");
    this.#census = undefined;
    this.#censusAt = performance.now() + limits.censusEveryMs;
  }

  async #lookAtDisk(): Promise<void> {
    const { account } = this.#of;
    this.#lookingAtDisk = true;
    await this.#heedDisk(account.disk.overran({ routine: ++account.busyLooks % looksPerRecount === 0 }));
    this.#lookingAtDisk = false;
  }

  async #heedDisk(overran: Promise<boolean>): Promise<void> {
    const culprit = this.#calls.size > 0 ? "calls" : "guest";
    if (await overran) this.#breach("disk_mb", culprit);
  }

  #breach(breach: Breach, stop: "calls" | "guest"): void {
    const { account, quotas, guest } = this.#of;
    const amount = breach === "disk_mb" ? account.disk.bytesMax / megabyte : (quotas[breach] ?? 0);
    account.untold.add(describeBreach(breach, amount));
    for (const call of this.#calls) call.abort();
    if (stop === "calls") return;
    account.untold.add(guestEnded);
    this.#stopping ??= guest.stop().catch(() => {});
  }
}
