import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { LRUCache } from "lru-cache";
import { NotOpen, type Opened } from "../protocol/hand.ts";
import { sessionKey as keyOf, newId, type SessionRef } from "../protocol/ids.ts";
import { KeyedMutex } from "../protocol/keyed-mutex.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Captured, Layers } from "../protocol/tree.ts";
import { type Mark, withMarks } from "../protocol/trust.ts";
import type { Blocks } from "../store/identity/blocks.ts";
import { listIdlest, lockPlacement, movePlacement } from "../store/sandboxes/placements.ts";
import { findSandbox, raiseMarks, type SandboxRecord, updateSandbox } from "../store/sandboxes/sandboxes.ts";
import { findLayers, hold, loosen } from "../store/sandboxes/trees.ts";
import type { Store } from "../store/store.ts";
import { type BuildParts, Builds } from "./builds.ts";
import { misfitOf, type NoHand } from "./hands/choice.ts";
import { type Hands, isGone } from "./hands/hands.ts";
import { Placer, refOf, type Site } from "./hands/placer.ts";
import { rebuildNotice } from "./notices.ts";
import { blueprintOf, idleLimitsOf, type SandboxPolicy } from "./policy.ts";
import { stepsOf } from "./recipe.ts";
import { Reserves } from "./reserves.ts";
import { fetchCaptures, openOn } from "./supply.ts";
import { lendVolumes } from "./volumes.ts";

/** The calls that no checkpoint covers, as `callsAtRisk` gives them. */
type AtRisk = readonly string[] | null;

export interface Stored {
  readonly captured: Record<string, Captured>;
  readonly lower: Omit<Layers, "own">;
}

/** `used`: it has been used too lately. `staying`: its files could not all be stored, or would not come back. */
export type Release = "released" | "used" | "staying";

export interface SandboxesParts extends BuildParts {
  /** Set if hands may join. */
  readonly reception?: () => Promise<{ hear(sealed: string): Promise<string> }>;
}

/** The placement that something was meant for is over. */
class Moved extends Error {
  constructor() {
    super("the sandbox has left its hand");
  }
}

/** The sandbox gateway: brings a recorded sandbox onto a hand, stores its checkpoints, and lets it go again. */
export class Sandboxes {
  readonly store: Store;
  readonly hands: Hands;
  readonly blocks: Blocks;
  readonly policy: SandboxPolicy;
  readonly builds: Builds;
  readonly reserves: Reserves;
  readonly reception: SandboxesParts["reception"];
  readonly #placer: Placer;
  readonly #waitMs: number;
  /** Keeps one process from doing the same work twice. Between processes, the placement and the row's lock keep order. */
  readonly #mutex = new KeyedMutex();
  /** Those that are known to be in the store. They only rise, so what other nodes add cannot make this wrong. */
  readonly #marks = new LRUCache<string, readonly Mark[]>({ max: limits.markedSandboxesKept });
  /** By placement: why it could not be taken off its hand. */
  readonly #unmoved = new LRUCache<string, Exclude<Release, "released">>({ max: limits.stayingKept });

  constructor(parts: SandboxesParts) {
    this.store = parts.store;
    this.hands = parts.hands;
    this.blocks = parts.blocks;
    this.policy = parts.policy;
    this.builds = new Builds(parts);
    this.reserves = new Reserves(parts, this.builds);
    this.reception = parts.reception;
    this.#placer = new Placer(parts);
    this.#waitMs = parts.waitMs;
  }

  /** The hand that has it, whatever has become of that hand. It places nothing. */
  async siteOf(ref: SandboxRef): Promise<Site | undefined> {
    const record = await this.#find(ref);
    return record && this.#siteOf(record);
  }

  /** A hand that can run it now. It is given one if need be, but nothing is waited for. */
  async locate(ref: SandboxRef): Promise<Site | (NoHand & { leaving?: SandboxRecord })> {
    for (let attempt = 0; attempt < limits.handAttempts; attempt++) {
      const record = await this.#require(ref);
      const alone = this.#alone(record);
      if (alone) return alone;
      const hand = record.hand === null ? undefined : await this.hands.find(record.hand);
      if (hand?.state === "unreachable") return { why: "its hand does not answer" };
      if (hand?.state === "draining" && !this.#unmoved.has(stayOf(record)))
        return { why: "its hand is draining", leaving: record };
      if (hand && !isGone(hand)) return { hand: hand.client, sandbox: refOf(record) };
      const placed = await this.#placer.place(record, hand);
      if (placed) return placed;
    }
    return { why: "other sandboxes keep taking the room" };
  }

  /** The same, but it takes the sandbox off a hand that is draining, makes room, and waits. In the end it throws. */
  async settle(ref: SandboxRef, signal?: AbortSignal): Promise<Site> {
    const deadline = performance.now() + this.#waitMs;
    for (let looks = 1, lateTries = 0; ; looks++) {
      const found = await this.locate(ref);
      if ("hand" in found) return found;
      if (found.leaving) await this.#leave(found.leaving);
      const hasChanged = !!found.leaving || (!!found.full && (await this.#makeRoom(found.full)));
      const isLate = !!this.hands.only || performance.now() >= deadline;
      if (isLate && (!hasChanged || ++lateTries > limits.handAttempts)) throw new Error(found.why);
      // Soon at first, as what is in the way is often another server at this very work.
      if (!hasChanged) await setTimeout(Math.min(looks / 10, 1) * limits.placementLookMs, undefined, { signal });
    }
  }

  /** Makes sure that a hand has it open. */
  async open(ref: SandboxRef, atRisk: AtRisk = null, signal?: AbortSignal): Promise<Site & Opened> {
    for (let attempt = 1; ; attempt++) {
      const site = await this.settle(ref, signal);
      try {
        return { ...site, ...(await this.#mutex.run(keyOf(ref), () => this.#open(site, atRisk))) };
      } catch (error) {
        if (!(error instanceof Moved) || attempt === limits.handAttempts) throw error;
      }
    }
  }

  /** Does something with a sandbox, and opens it first if that turns out to be needed. */
  async using<T>(ref: SandboxRef, work: (site: Site) => Promise<T>): Promise<T> {
    let site = await this.settle(ref);
    return reopening(
      () => work(site),
      async () => (site = await this.open(ref)),
    );
  }

  /** Has its hand capture its files as they are now. Returns false if no hand that answers has it open. */
  async capture(ref: SandboxRef, id: string, session?: SessionRef): Promise<boolean> {
    const site = await this.siteOf(ref);
    const asking = site?.hand.request({ method: "capture", sandbox: site.sandbox, id, session });
    return (await asking?.catch(() => {})) === null;
  }

  /** Makes the hand's captures of these ids durable. The newest is from then on what the sandbox would be rebuilt from. */
  checkpoint(ref: SandboxRef, ids: string[], atRisk: AtRisk = null): Promise<Stored> {
    return this.#mutex.run(keyOf(ref), async () => {
      for (let attempt = 1; ; attempt++) {
        const record = await this.#require(ref);
        const site = await this.#siteOf(record);
        if (!site) return this.#lastStored(record, ids);
        try {
          return await reopening(
            () => this.#checkpoint(site, ids),
            () => this.#open(site, atRisk),
          );
        } catch (error) {
          if (!(error instanceof Moved) || attempt === limits.handAttempts) throw error;
        }
      }
    });
  }

  /** Keeps what a hand has said of a sandbox's marks, for a rebuild or a fork. Old news costs no query. */
  async raiseMarks(ref: SandboxRef, marks: readonly Mark[]): Promise<void> {
    const known = this.#marks.get(keyOf(ref)) ?? [];
    if (withMarks(known, marks) !== known)
      this.#marks.set(keyOf(ref), await this.store.transaction((tx) => raiseMarks(tx, ref, marks)));
  }

  /** Its files as they are now, with all that background processes have written. No process is started. */
  async present(ref: SandboxRef): Promise<Layers> {
    const id = newId("xfer");
    // If no hand has it open, nothing has run in it since it was last stored.
    if (await this.capture(ref, id)) await this.checkpoint(ref, [id]);
    return findLayers(this.store, { tenant: ref.tenant, holder: ref.id });
  }

  /** Ends a sandbox that has not been used for this long. Its files leave the hand only if all are stored and can come back. */
  release(record: SandboxRecord, unusedMs: number): Promise<Release> {
    return this.#mutex.run(keyOf(record), async () => {
      const site = await this.#siteOf(record);
      if (!site) return "released";
      return this.#release(record, site, unusedMs).catch((error: unknown) =>
        error instanceof Moved ? ("released" as const) : Promise.reject(error),
      );
    });
  }

  /** The same, for the sake of its hand. Trying ends its processes, so one that cannot go is not tried again. */
  async evict(record: SandboxRecord, unusedMs: number): Promise<Release> {
    const mustStay =
      record.spec.options.checkpoints?.enabled === false || this.#unmoved.get(stayOf(record)) === "staying";
    const outcome = mustStay ? "staying" : await this.release(record, unusedMs);
    if (outcome === "staying") this.#unmoved.set(stayOf(record), outcome);
    return outcome;
  }

  /** One that another caller is using, or that cannot be stored just now, goes on where it is for a while. */
  async #leave(record: SandboxRecord): Promise<void> {
    if ((await this.evict(record, 0).catch(() => "used")) === "used")
      this.#unmoved.set(stayOf(record), "used", { ttl: limits.stayingInUseMs });
  }

  /** Returns whether an idle sandbox has left one of these hands. */
  async #makeRoom(hands: readonly string[]): Promise<boolean> {
    const idlest = await listIdlest(this.store, hands, limits.evictionsTriedMax + this.#unmoved.size);
    const movable = idlest.filter((ref) => !this.#unmoved.has(stayOf(ref)));
    for (const ref of movable.slice(0, limits.evictionsTriedMax)) {
      const record = await findSandbox(this.store, ref);
      if (record?.hand && (await this.evict(record, limits.evictAfterMs).catch(() => {})) === "released") return true;
    }
    return false;
  }

  async #find(ref: SandboxRef): Promise<SandboxRecord | undefined> {
    await this.#placer.ready();
    return findSandbox(this.store, ref);
  }

  async #require(ref: SandboxRef): Promise<SandboxRecord> {
    const record = await this.#find(ref);
    if (!record) throw new Error("it has been removed");
    return record;
  }

  /** Where there can be no other hand, and never was one, nothing needs to be written down or fenced. */
  #alone({ tenant, id, placement }: SandboxRecord): Site | undefined {
    const hand = this.hands.only;
    return hand && placement === 0 ? { hand, sandbox: { tenant, id } } : undefined;
  }

  async #siteOf(record: SandboxRecord): Promise<Site | undefined> {
    const alone = this.#alone(record);
    if (alone || record.hand === null) return alone;
    const found = await this.hands.find(record.hand);
    return found && { hand: found.client, sandbox: refOf(record) };
  }

  async #open({ hand, sandbox }: Site, atRisk: AtRisk): Promise<Opened> {
    const { store, policy } = this;
    const record = await this.#require(sandbox);
    if (record.placement !== (sandbox.placement ?? 0)) throw new Moved();
    const { tenant, spec, marks } = record;
    const standing = (await this.hands.all()).find(({ client }) => client === hand);
    // Labels are asked for only at a placement: a hand that has lost one keeps the sandboxes that it has.
    const options = sandbox.placement === undefined ? spec.options : { ...spec.options, hand_labels: {} };
    const misfit = standing && misfitOf(policy, standing, { options, tools: [] });
    if (misfit) throw new Error(misfit);

    const holder = { tenant, holder: sandbox.id };
    const layers = await findLayers(store, holder);
    if (!layers.packages && stepsOf(spec).length > 0) {
      const packages = (layers.packages = await this.builds.packagesFor({ tenant, spec, image: layers.image }));
      await store.transaction(async (tx) => (await lockPlacement(tx, sandbox)) && hold(tx, holder, { packages }));
    }
    const notice = rebuildNotice(record, !!layers.own, atRisk);
    const is_whole = !!record.released && !!atRisk?.length;
    const blueprint = blueprintOf(policy, spec);
    const volumes = lendVolumes(policy.volumes, tenant, spec.options);
    const opened = await openOn({ store, hand }, { sandbox, blueprint, layers, notice, is_whole, marks, volumes });
    if ("ended" in opened) {
      // Whoever released it has not got to saying so, and another server may have cleared what the record had.
      await this.#vacate(sandbox, opened.busy ? "busy" : "quiet");
      throw new Moved();
    }
    if (record.released) await this.#setReleased(sandbox, null);
    store.signals.emit("opened", Math.min(...Object.values(idleLimitsOf(policy, spec.options))));
    return opened;
  }

  /**
   * The hand's latest checkpoint only moves forwards. So what it says is at least as new as what the store had before it
   * was asked, and may replace that, but not what another server has put there since.
   */
  async #checkpoint({ hand, sandbox }: Site, ids: string[]): Promise<Stored> {
    const { store } = this;
    const { tenant } = sandbox;
    const holder = { tenant, holder: sandbox.id };
    for (let attempt = 0; attempt < limits.checkpointRacesMax; attempt++) {
      const { own, ...lower } = await findLayers(store, holder);
      const { captured, latest, marks = [] } = await fetchCaptures({ store, hand }, sandbox, ids);
      // First, so that no files are ever stored without their marks.
      await this.raiseMarks(sandbox, marks);
      if (!latest || isDeepStrictEqual(latest, own)) return { captured, lower };
      const isHeld = await store.transaction(async (tx) => {
        if (!(await lockPlacement(tx, sandbox))) throw new Moved();
        const { own: present } = await findLayers(tx, holder);
        if (!isDeepStrictEqual(present, own)) return isDeepStrictEqual(present, latest);
        await hold(tx, holder, { own: latest });
        // Not at once: a brain may be about to log a checkpoint that lies in it.
        if (own) await loosen(tx, [{ tenant, segment: own.segment }], Date.now() + limits.segmentGraceMs);
        return true;
      });
      if (isHeld) return { captured, lower };
    }
    throw new Error("other servers keep storing it first");
  }

  /** For one that no hand has. If it was released, its last checkpoint holds all that any call did. */
  async #lastStored({ tenant, id, released }: SandboxRecord, ids: string[]): Promise<Stored> {
    const { own, ...lower } = await findLayers(this.store, { tenant, holder: id });
    const of = (each: string): Captured =>
      released && own && each === ids.at(-1)
        ? { tree: own }
        : { problem: "the sandbox left its hand before it was stored" };
    return { captured: Object.fromEntries(ids.map((each) => [each, of(each)])), lower };
  }

  async #release(record: SandboxRecord, site: Site, unusedMs: number): Promise<Release> {
    const { hand, sandbox } = site;
    const id = newId("xfer");
    const stop = (unused_ms: number) => hand.request({ method: "stop", sandbox, unused_ms, id });
    const stopped = await stop(unusedMs).catch(async (error: unknown) => {
      if (!(error instanceof NotOpen)) throw error;
      // An earlier hand left it, and opening it would count as a use.
      await this.#open(site, null);
      return stop(0);
    });
    if (!stopped) return "used";
    if (record.spec.options.checkpoints?.enabled === false) return "staying";
    const stored = await this.#checkpoint(site, [id]).catch(async (error: unknown) => {
      if (!(error instanceof NotOpen)) throw error;
      // Another server has released it meanwhile, which opening it shows, or else its hand has started anew.
      await this.#open(site, null);
    });
    if (!stored) return "used";
    const last = stored.captured[id];
    if (!stopped.fits || !last || "problem" in last || last.left_out) return "staying";
    const released = stopped.busy ? "busy" : "quiet";
    await this.#setReleased(sandbox, released);
    if (!(await hand.request({ method: "release", sandbox, id }))) {
      await this.#setReleased(sandbox, null);
      return "used";
    }
    if (sandbox.placement !== undefined) await this.#vacate(sandbox, released);
    return "released";
  }

  /** `released` is set again, as a server whose own release came second has meanwhile cleared it. */
  async #vacate(sandbox: SandboxRef, released: SandboxRecord["released"]): Promise<void> {
    await this.store.transaction(
      async (tx) => (await movePlacement(tx, sandbox, null)) && updateSandbox(tx, sandbox).set({ released }).execute(),
    );
  }

  async #setReleased(sandbox: SandboxRef, released: SandboxRecord["released"]): Promise<void> {
    await this.store.transaction(
      async (tx) => (await lockPlacement(tx, sandbox)) && updateSandbox(tx, sandbox).set({ released }).execute(),
    );
  }
}

const stayOf = (ref: SandboxRef) => `${keyOf(ref)}/${ref.placement}`;

/** A hand that has not opened a sandbox does nothing with it, so asking again is safe. */
export async function reopening<T>(work: () => Promise<T>, open: () => Promise<unknown>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof NotOpen) || attempt === limits.handAttempts) throw error;
    }
    await open();
  }
}
