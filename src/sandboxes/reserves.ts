import type { SandboxSpec } from "../protocol/environment.ts";
import { messageOf } from "../protocol/errors.ts";
import { sessionKey as keyOf } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Layers } from "../protocol/tree.ts";
import type { Topic } from "../store/news/news.ts";
import { findImage } from "../store/sandboxes/images.ts";
import { findLayers } from "../store/sandboxes/trees.ts";
import type { BuildParts, Builds } from "./builds.ts";
import { fitting } from "./hands/choice.ts";
import { isPresent, type Standing } from "./hands/hands.ts";
import { blueprintOf } from "./policy.ts";
import { stepsOf } from "./recipe.ts";
import { supplying } from "./supply.ts";

/** Sandboxes that a pool is to keep started for a holder, whatever the demand. */
export interface Reserve {
  readonly holder: SandboxRef;
  readonly spec: SandboxSpec;
  readonly count: number;
}

interface Failure {
  readonly message: string;
  /** When to try again. */
  readonly until: number;
}

/** Each try at a build downloads all its packages, so one that fails is followed by a pause. */
class FailedBuild extends Error {}

/**
 * A hand keeps reserves only in memory, so the server tells it again and again which there should be. A session may be
 * placed on any hand that fits, so each of those keeps its share.
 */
export class Reserves {
  readonly #parts: BuildParts;
  readonly #builds: Builds;
  readonly #underWay = new Set<string>();
  readonly #failures = new Map<string, Failure>();
  /** Any node may be asked why a reserve is empty, and any brain may be the next to keep it. */
  readonly #outcomes: Topic<[key: string, failure: Failure | null]>;
  #wanted = new Set<string>();

  constructor(parts: BuildParts, builds: Builds) {
    this.#parts = parts;
    this.#builds = builds;
    this.#outcomes = parts.store.news.topic("reserve");
    this.#outcomes.on(([key, failure]) => (failure ? this.#failures.set(key, failure) : this.#failures.delete(key)));
  }

  /** Makes these the only ones. It does not wait for them, as one may need an environment to be built first. */
  async keep(reserves: readonly Reserve[]): Promise<void> {
    const { hands, gate } = this.#parts;
    this.#wanted = new Set(reserves.map(({ holder }) => keyOf(holder)));
    // Again, for the nodes that have started since, or missed it.
    for (const [key, failure] of this.#failures) this.#outcomes.tell([key, this.#wanted.has(key) ? failure : null]);
    for (const reserve of reserves) {
      const key = keyOf(reserve.holder);
      if (this.#underWay.has(key) || Date.now() < (this.#failures.get(key)?.until ?? 0)) continue;
      this.#underWay.add(key);
      void this.#place(reserve)
        .then(
          () => null,
          (error: unknown) => ({
            message: gate.clean(messageOf(error)),
            until: error instanceof FailedBuild ? Date.now() + limits.reserveRebuildMs : 0,
          }),
        )
        .then((failure) => this.#outcomes.tell([key, failure]))
        .finally(() => this.#underWay.delete(key));
    }
    await hands
      .ask(async (hand, signal) => {
        for (const { tenant, id } of await hand.request({ method: "reserves" }, signal))
          if (!this.#wanted.has(keyOf({ tenant, id })))
            await hand.request({ method: "unreserve", holder: { tenant, id } }, signal);
      })
      // With no hand, there are none.
      .catch(() => {});
  }

  /** How each holder's reserve stands. */
  async status(): Promise<(holder: SandboxRef) => { warm: number; error: string | null }> {
    const asking = this.#parts.hands.ask((hand, signal) => hand.request({ method: "reserves" }, signal));
    const byHand = await asking.catch(() => undefined);
    const held = Map.groupBy([...(byHand?.values() ?? [])].flat(), keyOf);
    return (holder) => {
      const shares = held.get(keyOf(holder)) ?? [];
      return {
        warm: shares.reduce((sum, { warm }) => sum + warm, 0),
        error: this.#failures.get(keyOf(holder))?.message ?? shares.find(({ error }) => error)?.error ?? null,
      };
    };
  }

  async #place({ holder, spec, count }: Reserve): Promise<void> {
    const { store, hands, policy } = this.#parts;
    const { tenant } = holder;
    const all = await hands.all();
    const fit = fitting(policy, all, { options: spec.options, tools: [] });
    if ("why" in fit) throw new Error(fit.why);
    const layers: Layers = {};
    if (spec.options.image !== undefined) {
      const image = await findImage(store, tenant, spec.options.image);
      if (!image) throw new Error(`there is no image ${JSON.stringify(spec.options.image)}`);
      Object.assign(layers, await findLayers(store, { tenant, holder: image.id }));
    }
    if (stepsOf(spec).length > 0)
      layers.packages = await this.#builds
        .packagesFor({ tenant, spec, image: layers.image })
        .catch((cause: unknown) => Promise.reject(new FailedBuild(messageOf(cause), { cause })));
    if (!this.#wanted.has(keyOf(holder))) return;
    const blueprint = blueprintOf(policy, spec);
    const shareOf = (index: number) => (index < 0 ? 0 : Math.ceil((count - index) / fit.length));
    const tell = async ({ client: hand }: Standing, share: number) => {
      if (share <= 0) return hand.request({ method: "unreserve", holder });
      return supplying({ store, hand }, tenant, layers, (supplied) =>
        hand.request({ method: "reserve", holder, blueprint, layers, count: share, supplied }),
      );
    };
    await Promise.all(all.filter(isPresent).map((hand) => tell(hand, shareOf(fit.indexOf(hand)))));
  }
}
