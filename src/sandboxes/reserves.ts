import type { SandboxSpec } from "../protocol/environment.ts";
import { messageOf } from "../protocol/errors.ts";
import { sessionKey as keyOf } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Layers } from "../protocol/tree.ts";
import { findImage } from "../store/images.ts";
import { findLayers } from "../store/trees.ts";
import type { BuildParts, Builds } from "./builds.ts";
import { supplying } from "./placement.ts";
import { blueprintOf, objectionTo } from "./policy.ts";
import { stepsOf } from "./recipe.ts";

/** Sandboxes that a pool is to keep started for a holder, whatever the demand. */
export interface Reserve {
  readonly holder: SandboxRef;
  readonly spec: SandboxSpec;
  readonly count: number;
}

/** A hand keeps reserves only in memory, so the server tells it again and again which there should be. */
export class Reserves {
  readonly #parts: BuildParts;
  readonly #builds: Builds;
  readonly #underWay = new Set<string>();
  readonly #failures = new Map<string, { message: string; at: number }>();
  #wanted = new Set<string>();

  constructor(parts: BuildParts, builds: Builds) {
    this.#parts = parts;
    this.#builds = builds;
  }

  /** Makes these the only ones. It does not wait for them, as one may need an environment to be built first. */
  async keep(reserves: readonly Reserve[]): Promise<void> {
    const { hand, gate } = this.#parts;
    this.#wanted = new Set(reserves.map(({ holder }) => keyOf(holder)));
    for (const key of this.#failures.keys()) if (!this.#wanted.has(key)) this.#failures.delete(key);
    for (const reserve of reserves) {
      const key = keyOf(reserve.holder);
      const failedAt = this.#failures.get(key)?.at ?? -Infinity;
      // Each try may be a build, which downloads all its packages.
      const pauseMs = stepsOf(reserve.spec).length > 0 ? limits.reserveRebuildMs : 0;
      if (this.#underWay.has(key) || Date.now() - failedAt < pauseMs) continue;
      this.#underWay.add(key);
      void this.#place(reserve)
        .then(
          () => this.#failures.delete(key),
          (error: unknown) => this.#failures.set(key, { message: gate.clean(messageOf(error)), at: Date.now() }),
        )
        .finally(() => this.#underWay.delete(key));
    }
    for (const { tenant, id } of await this.#held())
      if (!this.#wanted.has(keyOf({ tenant, id }))) await hand.request({ method: "unreserve", holder: { tenant, id } });
  }

  /** How each holder's reserve stands. */
  async status(): Promise<(holder: SandboxRef) => { warm: number; error: string | null }> {
    const held = new Map((await this.#held()).map((each) => [keyOf(each), each]));
    return (holder) => {
      const own = held.get(keyOf(holder));
      return { warm: own?.warm ?? 0, error: this.#failures.get(keyOf(holder))?.message ?? own?.error ?? null };
    };
  }

  /** With no hand, there are none. */
  #held() {
    return this.#parts.hand.request({ method: "reserves" }).catch(() => []);
  }

  async #place({ holder, spec, count }: Reserve): Promise<void> {
    const { store, hand, policy } = this.#parts;
    const { tenant } = holder;
    const objection = objectionTo(policy, await hand.info(), spec.options);
    if (objection) throw new Error(objection);
    const layers: Layers = {};
    if (spec.options.image !== undefined) {
      const image = await findImage(store, tenant, spec.options.image);
      if (!image) throw new Error(`there is no image ${JSON.stringify(spec.options.image)}`);
      Object.assign(layers, await findLayers(store, { tenant, holder: image.id }));
    }
    if (stepsOf(spec).length > 0)
      layers.packages = await this.#builds.packagesFor({ tenant, spec, image: layers.image });
    if (!this.#wanted.has(keyOf(holder))) return;
    const blueprint = blueprintOf(policy, spec);
    await supplying(this.#parts, tenant, layers, (supplied) =>
      hand.request({ method: "reserve", holder, blueprint, layers, count, supplied }),
    );
  }
}
