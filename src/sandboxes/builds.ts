import assert from "node:assert";
import { setTimeout } from "node:timers/promises";
import { digestOf } from "../blobs/blobs.ts";
import { plainText } from "../protocol/content.ts";
import type { EgressRecord } from "../protocol/egress.ts";
import type { Build, SandboxSpec } from "../protocol/environment.ts";
import { messageOf } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { TextGate } from "../protocol/text.ts";
import type { TreeRef } from "../protocol/tree.ts";
import type { Blocks } from "../store/identity/blocks.ts";
import { lockName } from "../store/locks.ts";
import {
  deleteBuilds,
  endLease,
  insertBuild,
  leaseBuild,
  leasedBuilds,
  listBuilds,
  outdatedBuilds,
  updateBuild,
} from "../store/sandboxes/builds.ts";
import { countPlaced } from "../store/sandboxes/placements.ts";
import { findLayers, hold } from "../store/sandboxes/trees.ts";
import type { Reader } from "../store/store.ts";
import { egressRulesOf } from "./egress.ts";
import type { HandClient } from "./hand-client.ts";
import { choose } from "./hands/choice.ts";
import type { PlacerParts } from "./hands/placer.ts";
import { blueprintOf } from "./policy.ts";
import { stepsOf } from "./recipe.ts";
import { fetchCaptures, openOn } from "./supply.ts";

export interface BuildParts extends PlacerParts {
  readonly gate: TextGate;
  readonly blocks: Blocks;
  /** For a hand that fits. */
  readonly waitMs: number;
}

export interface Order {
  readonly tenant: string;
  readonly spec: SandboxSpec;
  readonly image: TreeRef | undefined;
}

interface Running {
  /** The build has another if it turns out to be another node's. */
  readonly id: string;
  readonly key: string;
  readonly begun: Promise<Build>;
  readonly ended: Promise<Build>;
}

/** Builds an environment's packages once, in a sandbox whose own layer then lies under each of its sessions'. */
export class Builds {
  readonly #parts: BuildParts;
  /** By the build's id, which is also its sandbox's. */
  readonly #running = new Map<string, Running>();

  constructor(parts: BuildParts) {
    this.#parts = parts;
  }

  /** On any node. */
  async isRunning({ tenant, id }: SandboxRef): Promise<boolean> {
    return (await this.#runningIds(this.#parts.store, tenant)).includes(id);
  }

  /** One that a dead server left unfinished has failed. */
  async list(tenant: string, environmentId: string): Promise<Build[]> {
    const { store } = this.#parts;
    // Before and after, for those that end or begin meanwhile.
    const before = await this.#runningIds(store, tenant);
    const builds = await listBuilds(store, tenant, environmentId);
    const running = new Set([...before, ...(await this.#runningIds(store, tenant))]);
    const isAbandoned = ({ id, status }: Build) => status === "building" && !running.has(id);
    return builds.map((build) =>
      isAbandoned(build) ? { ...build, status: "failed", error: "the server stopped during the build" } : build,
    );
  }

  /** The newest build of what this order asks for, which is made now if there is none. */
  async packagesFor(order: Order): Promise<TreeRef> {
    const { store } = this.#parts;
    const { tenant, spec } = order;
    // Looked up first, as a build that ends meanwhile would be in neither place.
    const underWay = this.#underWay(order);
    const known = await listBuilds(store, tenant, spec.environment_id, recipeOf(order));
    const build = known.find(({ status }) => status === "succeeded") ?? (await this.#outcomeOf(order, underWay));
    const { packages } = await findLayers(store, { tenant, holder: build.id });
    if (packages) return packages;
    throw new Error(
      `its environment could not be built, as ${build.error ?? "it was deleted"}.\n${build.log.slice(-limits.buildLogCharsShown)}`.trim(),
    );
  }

  /** Begins a new version, unless one of the same is under way. */
  start(order: Order): Running {
    const underWay = this.#underWay(order);
    if (underWay) return underWay;
    const id = newId("bld");
    const begun = this.#record(order, id);
    const ended = begun
      .then((build) => (build.id === id ? this.#build(order, build) : this.#follow(order, build)))
      .finally(() => this.#running.delete(id));
    // Whoever asked may not wait. The build then reads as abandoned.
    ended.catch(() => {});
    const running = { id, key: keyOf(order), begun, ended };
    this.#running.set(id, running);
    return running;
  }

  /** Another node's build may have failed only because that node stopped, so it is tried once more. */
  async #outcomeOf(order: Order, running = this.start(order)): Promise<Build> {
    const build = await running.ended;
    return build.status === "failed" && build.id !== running.id ? this.start(order).ended : build;
  }

  #underWay(order: Order): Running | undefined {
    return this.#running.values().find(({ key }) => key === keyOf(order));
  }

  async #runningIds(reader: Reader, tenant: string): Promise<string[]> {
    const own = [...this.#running.keys()];
    return this.#parts.store.news.isShared ? [...own, ...(await leasedBuilds(reader, tenant, Date.now()))] : own;
  }

  /** Returns another node's build instead, if one of the same is under way there. */
  #record(order: Order, id: string): Promise<Build> {
    const { tenant, spec } = order;
    return this.#parts.store.transaction(async (tx) => {
      await lockName(tx, "builds", tenant, spec.environment_id);
      const running = await this.#runningIds(tx, tenant);
      const alike = await listBuilds(tx, tenant, spec.environment_id, recipeOf(order));
      const underWay = alike.find((build) => build.status === "building" && running.includes(build.id));
      if (underWay) return underWay;
      const earlier = await listBuilds(tx, tenant, spec.environment_id);
      const build: Build = {
        type: "environment_build",
        id,
        environment_id: spec.environment_id,
        version: (earlier[0]?.version ?? 0) + 1,
        status: "building",
        error: null,
        log: "",
        egress: [],
        created_at: new Date().toISOString(),
        ended_at: null,
      };
      await insertBuild(tx, tenant, recipeOf(order), build);
      await leaseBuild(tx, tenant, id, Date.now());
      await deleteBuilds(tx, tenant, outdatedBuilds([build, ...earlier]));
      return build;
    });
  }

  /** It ends with the other node's lease at the latest. */
  async #follow({ tenant, spec }: Order, begun: Build): Promise<Build> {
    for (;;) {
      await setTimeout(limits.placementLookMs, undefined, { ref: false });
      const build = (await this.list(tenant, spec.environment_id)).find(({ id }) => id === begun.id);
      if (build?.status !== "building") return build ?? begun;
    }
  }

  async #build(order: Order, begun: Build): Promise<Build> {
    const { store, gate } = this.#parts;
    const sandbox = { tenant: order.tenant, id: begun.id };
    const renew = () => store.transaction((tx) => leaseBuild(tx, order.tenant, begun.id, Date.now())).catch(() => {});
    using _ = setInterval(() => void renew(), limits.buildLeaseMs / 3).unref();
    const seen = { log: "", egress: [] as EgressRecord[] };
    const outcome = await this.#handFor(order)
      .then((hand) => this.#install(hand, order, sandbox, seen).finally(() => clear(hand, sandbox)))
      .then(
        (packages) => ({ packages, error: null }),
        (error: unknown) => ({ packages: undefined, error: messageOf(error) }),
      );
    const { packages, error } = outcome;
    const build: Build = {
      ...begun,
      ...gate.clean({ ...seen, error }),
      status: packages ? "succeeded" : "failed",
      ended_at: new Date().toISOString(),
    };
    await store.transaction(async (tx) => {
      await endLease(tx, order.tenant, build.id, Date.now());
      if (await updateBuild(tx, order.tenant, build))
        await hold(tx, { tenant: order.tenant, holder: build.id }, { packages });
    });
    return build;
  }

  /** A build does not wait for room: the sandboxes that fill the hands may all be waiting for it. */
  async #handFor({ spec: { options } }: Order): Promise<HandClient> {
    const { store, hands, policy, waitMs } = this.#parts;
    for (const deadline = performance.now() + waitMs; ; await setTimeout(limits.placementLookMs)) {
      const all = await hands.all();
      const chosen = choose(policy, all, { options, tools: [] }, await countPlaced(store));
      if (!("why" in chosen)) return chosen.client;
      const full = all.find(({ key }) => chosen.full?.includes(key));
      if (full) return full.client;
      if (hands.only || performance.now() >= deadline) throw new Error(chosen.why);
    }
  }

  async #install(
    hand: HandClient,
    { tenant, spec, image }: Order,
    sandbox: SandboxRef,
    seen: Pick<Build, "log" | "egress">,
  ): Promise<TreeRef> {
    const { store, policy, blocks } = this.#parts;
    const info = await hand.info();
    const checkpoints = { exclude: [], compacts: false };
    await openOn(
      { store, hand },
      {
        sandbox,
        blueprint: { ...blueprintOf(policy, spec), mounts: [], checkpoints, pool_max: 0 },
        layers: { image },
      },
    );

    const deadline = Date.now() + limits.buildMs;
    const steps = stepsOf(spec);
    for (const { title, command } of steps) {
      const call = { session: sandbox, epoch: 1, journal: info.journal, call_id: title };
      const input = { command, timeout_ms: Math.max(deadline - Date.now(), 1) };
      const rules = egressRulesOf(policy.egress, tenant, spec);
      const egress = rules && { ...rules, blocked_hosts: blocks.hostsOf(tenant) };
      const outcome = await hand.request({
        method: "execute",
        ...call,
        sandbox,
        shell: "build",
        egress,
        name: "bash",
        input,
      });
      if (outcome.status !== "finished") throw new Error("its sandbox was lost");
      seen.log += `# ${title}\n${plainText(outcome.result.content).trimEnd()}\n`;
      seen.egress.push(...(outcome.result.egress ?? []));
      if (outcome.result.is_error) throw new Error(`${title} failed`);
    }
    const last = steps.at(-1)?.title ?? assert.fail("a build has a step");
    const captured =
      (await fetchCaptures({ store, hand }, sandbox, [last])).captured[last] ?? assert.fail("each id is answered");
    if ("problem" in captured) throw new Error(`it could not be stored: ${captured.problem}`);
    if (captured.left_out)
      throw new Error(`${captured.left_out.join(", ")} could not be stored, being too large or too deep`);
    return captured.tree;
  }
}

/** If this fails, the reaper finds a sandbox with no record. */
function clear(hand: HandClient, sandbox: SandboxRef): Promise<unknown> {
  return Promise.allSettled([
    hand.request({ method: "retire", session: sandbox }),
    hand.request({ method: "destroy", sandbox }),
  ]);
}

/** All that decides what a build installs. */
function recipeOf({ spec: { config, options }, image }: Order): string {
  return digestOf(JSON.stringify([config.packages, options.setup_script, image]));
}

function keyOf(order: Order): string {
  return `${order.tenant}/${order.spec.environment_id}/${recipeOf(order)}`;
}
