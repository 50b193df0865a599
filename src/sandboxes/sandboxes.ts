import { LRUCache } from "lru-cache";
import { NotOpen, type Opened } from "../protocol/hand.ts";
import { sessionKey as keyOf, newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Captured, Layers } from "../protocol/tree.ts";
import { type Mark, withMarks } from "../protocol/trust.ts";
import { Turns } from "../protocol/turns.ts";
import { findSandbox, raiseMarks, type SandboxRecord, updateSandbox } from "../store/sandboxes.ts";
import type { Store } from "../store/store.ts";
import { findLayers, hold, loosen } from "../store/trees.ts";
import { type BuildParts, Builds } from "./builds.ts";
import type { HandClient } from "./hand-client.ts";
import { rebuildNotice } from "./notices.ts";
import { fetchCaptures, place } from "./placement.ts";
import { blueprintOf, idleLimitsOf, objectionTo, type SandboxPolicy } from "./policy.ts";
import { stepsOf } from "./recipe.ts";
import { Reserves } from "./reserves.ts";

/** The calls that no checkpoint covers, as `callsAtRisk` gives them. */
type AtRisk = readonly string[] | null;

export interface Stored {
  readonly captured: Record<string, Captured>;
  readonly lower: Omit<Layers, "own">;
}

/** The sandbox gateway: brings a recorded sandbox onto a hand, stores its checkpoints, and lets it go again. */
export class Sandboxes {
  readonly store: Store;
  readonly hand: HandClient;
  readonly policy: SandboxPolicy;
  readonly builds: Builds;
  readonly reserves: Reserves;
  /** A sandbox's latest checkpoint moves only in its turn, so it is never opened from one that is being replaced. */
  readonly #turns = new Turns();
  /** Those that are known to be in the store. */
  readonly #marks = new LRUCache<string, readonly Mark[]>({ max: limits.markedSandboxesKept });

  constructor(parts: BuildParts) {
    this.store = parts.store;
    this.hand = parts.hand;
    this.policy = parts.policy;
    this.builds = new Builds(parts);
    this.reserves = new Reserves(parts, this.builds);
  }

  /** Makes sure that its hand has it open. */
  open(ref: SandboxRef, atRisk: AtRisk = null): Promise<Opened> {
    return this.#turns.take(keyOf(ref), () => this.#open(ref, atRisk));
  }

  /** Does something with a sandbox, and opens it first if that turns out to be needed. */
  using<T>(ref: SandboxRef, work: () => Promise<T>): Promise<T> {
    return reopening(work, () => this.open(ref));
  }

  /** Makes the hand's captures of these ids durable. The newest is from then on what the sandbox would be rebuilt from. */
  checkpoint(ref: SandboxRef, ids: string[], atRisk: AtRisk = null): Promise<Stored> {
    return this.#turns.take(keyOf(ref), () =>
      reopening(
        () => this.#checkpoint(ref, ids),
        () => this.#open(ref, atRisk),
      ),
    );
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
    const isOpen = await this.hand.request({ method: "capture", sandbox: ref, id }).then(
      () => true,
      () => false,
    );
    if (isOpen) await this.checkpoint(ref, [id]);
    return findLayers(this.store, { tenant: ref.tenant, holder: ref.id });
  }

  /**
   * Ends a sandbox that has not been used for this long. Its files leave the hand only if all are stored and can come
   * back. Returns false if they cannot.
   */
  release(record: SandboxRecord, unusedMs: number): Promise<boolean> {
    const sandbox = { tenant: record.tenant, id: record.id };
    return this.#turns.take(keyOf(sandbox), async () => {
      const id = newId("xfer");
      const stop = (unused_ms: number) => this.hand.request({ method: "stop", sandbox, unused_ms, id });
      const stopped = await stop(unusedMs).catch(async (error: unknown) => {
        if (!(error instanceof NotOpen)) throw error;
        // An earlier hand left it, and opening it would count as a use.
        await this.#open(sandbox, null);
        return stop(0);
      });
      if (!stopped) return true;
      if (record.spec.options.checkpoints?.enabled === false) return false;
      const last = (await this.#checkpoint(sandbox, [id])).captured[id];
      if (!stopped.fits || !last || "problem" in last || last.left_out) return false;
      await this.#setReleased(sandbox, stopped.busy ? "busy" : "quiet");
      if (!(await this.hand.request({ method: "release", sandbox, id }))) await this.#setReleased(sandbox, null);
      return true;
    });
  }

  async #open(sandbox: SandboxRef, atRisk: AtRisk): Promise<Opened> {
    const { store, policy } = this;
    const record = await findSandbox(store, sandbox);
    if (!record) throw new Error("it has been removed");
    const { tenant, spec, marks } = record;
    const objection = objectionTo(policy, await this.hand.info(), spec.options);
    if (objection) throw new Error(objection);

    const holder = { tenant, holder: sandbox.id };
    const layers = await findLayers(store, holder);
    if (!layers.packages && stepsOf(spec).length > 0) {
      layers.packages = await this.builds.packagesFor({ tenant, spec, image: layers.image });
      await store.transaction(async (tx) => (await findSandbox(tx, sandbox)) && hold(tx, holder, layers));
    }
    const notice = rebuildNotice(record, !!layers.own, atRisk);
    const opened = await place(this, { sandbox, blueprint: blueprintOf(policy, spec), layers, notice, marks });
    if (record.released) await this.#setReleased(sandbox, null);
    store.signals.emit("opened", Math.min(...Object.values(idleLimitsOf(policy, spec.options))));
    return opened;
  }

  async #checkpoint(sandbox: SandboxRef, ids: string[]): Promise<Stored> {
    const { tenant } = sandbox;
    const holder = { tenant, holder: sandbox.id };
    const { captured, latest, marks = [] } = await fetchCaptures(this, sandbox, ids);
    // First, so that no files are ever stored without their marks.
    await this.raiseMarks(sandbox, marks);
    const { own, ...lower } = await findLayers(this.store, holder);
    if (latest && (latest.segment !== own?.segment || latest.changes !== own.changes)) {
      await this.store.transaction(async (tx) => {
        if (!(await findSandbox(tx, sandbox))) return;
        await hold(tx, holder, { own: latest });
        // Not at once: a brain may be about to log a checkpoint that lies in it.
        if (own) await loosen(tx, [{ tenant, segment: own.segment }], Date.now() + limits.segmentGraceMs);
      });
    }
    return { captured, lower };
  }

  async #setReleased(sandbox: SandboxRef, released: SandboxRecord["released"]): Promise<void> {
    await this.store.transaction((tx) => updateSandbox(tx, sandbox).set({ released }).execute());
  }
}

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
