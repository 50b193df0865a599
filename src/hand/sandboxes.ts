import { existsSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import PQueue from "p-queue";
import { type HandRequestOf, type HandResults, NotOpen, type Supply } from "../protocol/hand.ts";
import { sessionKey as keyOf } from "../protocol/ids.ts";
import type { HandLoad } from "../protocol/joining.ts";
import { KeyedMutex } from "../protocol/keyed-mutex.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import { lowerNames } from "../protocol/tree.ts";
import { cellAt, removeTree } from "./cell.ts";
import type { Cells } from "./cells.ts";
import { inheritedId } from "./checkpoints/checkpoints.ts";
import { unpack } from "./checkpoints/unpack.ts";
import type { Driver } from "./drivers/driver.ts";
import type { Journal } from "./journal.ts";
import type { LowerLayers } from "./layers.ts";
import { Pool } from "./pool.ts";
import type { Processes } from "./processes.ts";
import type { Warden } from "./quotas/warden.ts";
import { readRecord, recordFileOf, type SandboxRecord, writeRecord } from "./record.ts";
import { Sandbox } from "./sandbox.ts";
import type { Transfers } from "./transfers.ts";

export interface SandboxesParts {
  readonly journal: Journal;
  readonly cells: Cells;
  readonly layers: LowerLayers;
  readonly transfers: Transfers;
  readonly drivers: ReadonlyMap<string, Driver>;
  readonly warden: Warden;
  /** Where `drover setup` keeps what it has fetched. */
  readonly cache: string;
  /** How many may have processes at once. */
  readonly liveMax: number;
}

/** A hand's sandboxes: opens, lists and removes them. */
export class Sandboxes {
  readonly #parts: SandboxesParts;
  readonly #open = new Map<string, Sandbox>();
  readonly #pools = new Map<string, Pool>();
  /** Opening and removing one sandbox take turns. */
  readonly #mutex = new KeyedMutex();
  readonly #starts = new Map<Driver, PQueue>();

  constructor(parts: SandboxesParts) {
    this.#parts = parts;
  }

  /** It counts as lost, too, if its folder has gone from under it. */
  require(ref: SandboxRef): Sandbox {
    const sandbox = this.find(ref);
    const isSame = sandbox && (ref.instance ?? sandbox.opened.instance) === sandbox.opened.instance;
    if (!isSame || !this.#hasFiles(ref, sandbox)) throw new NotOpen();
    return sandbox;
  }

  find(ref: SandboxRef): Sandbox | undefined {
    const sandbox = this.#open.get(keyOf(ref));
    return sandbox && (ref.placement ?? sandbox.placement) === sandbox.placement ? sandbox : undefined;
  }

  /** Those of a tenant that are open. */
  of(tenant: string): Sandbox[] {
    return [...this.#open].filter(([key]) => key.startsWith(`${tenant}/`)).map(([, sandbox]) => sandbox);
  }

  /** Takes up the files that are here, unless they are of an earlier placement, or else makes the sandbox from its layers. */
  open(request: HandRequestOf<"open">): Promise<HandResults["open"]> {
    const { sandbox: ref, supplied, notice, volumes = [] } = request;
    const { journal, cells, layers, transfers } = this.#parts;
    const pathOf = (what: Supply) => supplied[what] && transfers.pathOf(supplied[what]);
    return this.#mutex.run(keyOf(ref), async () => {
      if (journal.isRetired(keyOf(ref))) throw new Error("the sandbox has been destroyed");
      if (ref.placement !== undefined) {
        if (!journal.admit(keyOf(ref), ref.placement))
          return { ended: true, busy: journal.wasBusy(keyOf(ref), ref.placement) };
        if (this.#placementOf(ref) !== ref.placement) await this.#remove(ref);
      }
      const known = this.#open.get(keyOf(ref));
      if (known) known.volumes.loans = volumes;
      if (known && this.#hasFiles(ref, known)) return known.opened;
      const folder = cells.find(ref);
      const { own, ...lower } = request.layers;
      const inherited = !known && folder ? await this.#inherit(folder) : undefined;
      if (!inherited) await this.#remove(ref);

      const record = inherited ?? { blueprint: request.blueprint, lower, notices: [], started: false };
      const wants: Supply[] = [
        ...lowerNames.filter((name) => record.lower[name] && !layers.has(ref.tenant, record.lower[name])),
        ...(own && !inherited ? (["own"] as const) : []),
        ...(own ? (["baseline"] as const) : []),
      ];
      if (wants.some((what) => !supplied[what])) return { wants };
      for (const name of lowerNames) {
        const [tree, archive] = [record.lower[name], pathOf(name)];
        if (tree && archive && wants.includes(name)) await layers.add(ref.tenant, tree, archive);
      }

      const sandbox =
        inherited && folder
          ? await this.#load(ref.tenant, folder, record)
          : ((own || volumes.length > 0 ? undefined : this.#poolFor(ref.tenant, record).take()) ??
            (await this.#make(ref.tenant, record, pathOf("own"))));
      sandbox.trust.raise(request.marks);
      sandbox.volumes.loans = volumes;
      const baseline = pathOf("baseline");
      if (baseline) await sandbox.checkpoints?.assume(baseline);
      if (inherited) sandbox.capture(inheritedId);
      else {
        if (notice) sandbox.tell(notice);
        if (own) sandbox.takeUpRestored();
        // The calls whose checkpoints the log still awaits are all in it.
        if (own && request.is_whole) sandbox.capture(inheritedId);
        sandbox.placement = ref.placement ?? 0;
        cells.assign(ref, sandbox.cell.folder);
      }
      this.#open.set(keyOf(ref), sandbox);
      return sandbox.opened;
    });
  }

  list(): HandResults["list"] {
    const { cells } = this.#parts;
    const refs = new Map(cells.list().map((ref) => [keyOf(ref), ref]));
    for (const key of this.#open.keys()) refs.set(key, refOf(key));
    const sandboxes = [...refs].map(([key, ref]) => {
      return { ...ref, ...(this.#open.get(key)?.status ?? this.#statusOfUnopened(ref)) };
    });
    return { sandboxes, pools: [...this.#pools.values()].map((pool) => pool.status).filter(({ warm }) => warm > 0) };
  }

  load(): Omit<HandLoad, "calls"> {
    const load = { running: 0, paused: 0, stopped: 0, warm: 0 };
    for (const sandbox of this.#open.values()) load[sandbox.state]++;
    load.stopped += this.#parts.cells.list().filter((ref) => !this.#open.has(keyOf(ref))).length;
    for (const pool of this.#pools.values()) load.warm += pool.sandboxes.length;
    return load;
  }

  /** Has a pool keep so many more started. It takes the place of what the holder had reserved. */
  async reserve(request: HandRequestOf<"reserve">): Promise<HandResults["reserve"]> {
    const { holder, blueprint, supplied, count } = request;
    const { layers, transfers } = this.#parts;
    const { own: _own, ...lower } = request.layers;
    const wants = lowerNames.filter((name) => lower[name] && !layers.has(holder.tenant, lower[name]));
    if (wants.some((name) => !supplied[name])) return { wants };
    for (const name of wants) {
      const [tree, transfer] = [lower[name], supplied[name]];
      if (tree && transfer) await layers.add(holder.tenant, tree, transfers.pathOf(transfer));
    }
    const pool = this.#poolFor(holder.tenant, { blueprint, lower, notices: [], started: false });
    this.unreserve(holder, pool);
    pool.reserve(holder, count);
    return { reserved: true };
  }

  unreserve(holder: SandboxRef, spared?: Pool): void {
    for (const pool of this.#pools.values()) if (pool !== spared) pool.reserve(holder, 0);
  }

  reserves(): HandResults["reserves"] {
    return [...this.#pools.values()].flatMap((pool) => pool.reserves);
  }

  /** Removes a sandbox whose files the server has stored, unless it has been used since that stop. */
  release(ref: SandboxRef, stopId: string): Promise<boolean> {
    return this.#mutex.run(keyOf(ref), async () => {
      const sandbox = this.find(ref);
      if (!sandbox?.isUnusedSince(stopId)) return false;
      if (ref.placement !== undefined) this.#parts.journal.noteRelease(keyOf(ref), ref.placement, sandbox.wasBusy);
      await this.#end(ref);
      return true;
    });
  }

  /** Removes the copy of a sandbox that has since gone elsewhere. */
  discard(ref: SandboxRef): Promise<void> {
    return this.#mutex.run(keyOf(ref), async () => {
      if (this.#placementOf(ref) === ref.placement) await this.#end(ref);
    });
  }

  /** Ends the processes of all. Their files stay. */
  async halt(): Promise<void> {
    await Promise.allSettled(this.#open.values().map((sandbox) => sandbox.halt()));
  }

  destroy(ref: SandboxRef): Promise<void> {
    return this.#mutex.run(keyOf(ref), () => this.#remove(ref));
  }

  /** Resolves when those that are being opened or removed have been. */
  async settled(): Promise<void> {
    await this.#mutex.settled();
  }

  /** Before any is opened: nothing that lies here can be relied on. */
  async distrust(): Promise<void> {
    const { cells, layers } = this.#parts;
    await layers.clear();
    for (const ref of cells.list()) cells.unassign(ref);
  }

  /** Lets go of what has not been needed for a while. */
  async tidy(): Promise<void> {
    for (const [key, pool] of this.#pools) {
      if (pool.isUnwanted) this.#pools.delete(key);
      await pool.resize();
    }
    const all = [...this.#open.values(), ...this.#pools.values().flatMap((pool) => pool.sandboxes)];
    await this.#parts.layers.sweep(all.flatMap(({ cell }) => lowerNames.flatMap((name) => cell[name] ?? [])));
    this.#parts.transfers.sweep();
  }

  async close(): Promise<void> {
    await Promise.allSettled([
      ...this.#pools.values().map((pool) => pool.close()),
      ...this.#open.values().map((sandbox) => sandbox.close({ keepsFiles: true })),
      this.#mutex.settled(),
    ]);
  }

  /** The record of what an earlier hand left, if the files are there too. */
  async #inherit(folder: string): Promise<SandboxRecord | undefined> {
    const record = readRecord(folder);
    if (record) await this.#parts.warden.openDisk(folder, record.blueprint.quotas);
    return existsSync(cellAt(folder, { mounts: [], quotas: {} }).files) ? record : undefined;
  }

  /** That of the copy that is here, if there is one. */
  #placementOf(ref: SandboxRef): number | undefined {
    const copy = this.#open.get(keyOf(ref)) ?? readRecord(this.#parts.cells.linkOf(ref));
    return copy && (copy.placement ?? 0);
  }

  #statusOfUnopened(ref: SandboxRef): Sandbox["status"] {
    const since = statSync(recordFileOf(this.#parts.cells.linkOf(ref)), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return {
      state: "stopped",
      placement: this.#placementOf(ref) ?? 0,
      unused_ms: Math.round(Date.now() - since),
      is_unstored: false,
      usage: { awake_seconds: 0, cpu_seconds: 0 },
    };
  }

  /** A server that has not heard of this yet cannot bring the placement back. */
  async #end(ref: SandboxRef): Promise<void> {
    await this.#remove(ref);
    if (ref.placement !== undefined) this.#parts.journal.admit(keyOf(ref), ref.placement + 1);
  }

  #hasFiles(ref: SandboxRef, { cell }: Sandbox): boolean {
    return existsSync(recordFileOf(this.#parts.cells.linkOf(ref))) && existsSync(cell.files);
  }

  #poolFor(tenant: string, record: SandboxRecord): Pool {
    const { blueprint, lower } = record;
    const key = JSON.stringify([tenant, blueprint, lower]);
    const discard = async (sandbox: Sandbox) => {
      await sandbox.close({ keepsFiles: false });
      await this.#parts.cells.remove(sandbox.cell.folder);
    };
    const make = async () => {
      const sandbox = await this.#make(tenant, { blueprint, lower, notices: [], started: false });
      await sandbox.warm().catch((error: unknown) => discard(sandbox).then(() => Promise.reject(error)));
      return sandbox;
    };
    const pool = this.#pools.get(key) ?? new Pool({ tenant, blueprint }, { make, discard });
    this.#pools.set(key, pool);
    return pool;
  }

  async #make(tenant: string, record: SandboxRecord, archive?: string): Promise<Sandbox> {
    const folder = this.#parts.cells.create();
    try {
      writeRecord(folder, record);
      return await this.#load(tenant, folder, record, archive);
    } catch (error) {
      await this.#parts.cells.remove(folder);
      throw error;
    }
  }

  async #load(tenant: string, folder: string, record: SandboxRecord, archive?: string): Promise<Sandbox> {
    const { drivers, layers, warden, cache } = this.#parts;
    const { blueprint, lower } = record;
    const driver = drivers.get(blueprint.driver);
    if (!driver) throw new Error(`this hand has no driver named ${blueprint.driver}`);
    const [image, packages] = lowerNames.map((name) => lower[name] && layers.pathOf(tenant, lower[name]));
    const cell = cellAt(folder, { image, packages, mounts: blueprint.mounts, quotas: blueprint.quotas });
    await warden.openDisk(folder, blueprint.quotas);
    await removeTree(join(folder, "spool"));
    if (archive) await unpack(archive, cell.files);
    return new Sandbox(cell, record, { driver, warden, cache, admit: (start) => this.#admit(driver, start) });
  }

  /**
   * A crowd that started together would share the cores until each had passed its deadline, and hold up the commands of
   * those that run. Each driver has its own line, so that a quick one never waits for a slow one.
   */
  #admit(driver: Driver, start: () => Promise<Processes>): Promise<Processes> {
    const line =
      this.#starts.get(driver) ?? new PQueue({ concurrency: limits.sandboxStartsPerCore * availableParallelism() });
    this.#starts.set(driver, line);
    return line.add(async () => {
      // Those that start together may stop the same one, and only the first of them gets its place.
      while (this.#isFull()) await this.#stopIdlest();
      return start();
    });
  }

  #isFull(): boolean {
    const { liveMax } = this.#parts;
    return (
      this.#open.size >= liveMax &&
      [...this.#open.values()].filter((each) => each.isLive || each.isStarting).length >= liveMax
    );
  }

  async #stopIdlest(): Promise<void> {
    const [idlest] = [...this.#open.values()]
      .filter(({ isLive, unusedMs }) => isLive && unusedMs !== null)
      .sort((a, b) => (b.unusedMs ?? 0) - (a.unusedMs ?? 0));
    if (!idlest) throw new Error(`No sandbox could be started, as all ${this.#parts.liveMax} of this hand are busy.`);
    await idlest.stopUnused(0);
  }

  async #remove(ref: SandboxRef): Promise<void> {
    const { cells } = this.#parts;
    const sandbox = this.#open.get(keyOf(ref));
    const folder = sandbox?.cell.folder ?? cells.find(ref);
    this.#open.delete(keyOf(ref));
    await sandbox?.close({ keepsFiles: false });
    cells.unassign(ref);
    if (folder) await cells.remove(folder);
  }
}

export function refOf(key: string): SandboxRef {
  const [tenant = "", id = ""] = key.split("/");
  return { tenant, id };
}
