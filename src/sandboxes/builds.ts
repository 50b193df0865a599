import assert from "node:assert";
import { digestOf } from "../blobs/blobs.ts";
import { plainText } from "../protocol/content.ts";
import type { EgressRecord } from "../protocol/egress.ts";
import type { Build, SandboxSpec } from "../protocol/environment.ts";
import { messageOf } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { type SandboxRef } from "../protocol/sandbox.ts";
import type { TextGate } from "../protocol/text.ts";
import type { TreeRef } from "../protocol/tree.ts";
import type { Blocks } from "../store/blocks.ts";
import { deleteBuilds, insertBuild, listBuilds, outdatedBuilds, updateBuild } from "../store/builds.ts";
import { findLayers, hold } from "../store/trees.ts";
import { egressRulesOf } from "./egress.ts";
import { type Ends, fetchCaptures, place } from "./placement.ts";
import { blueprintOf, objectionTo, type SandboxPolicy } from "./policy.ts";
import { stepsOf } from "./recipe.ts";

export interface BuildParts extends Ends {
  readonly policy: SandboxPolicy;
  readonly gate: TextGate;
  readonly blocks?: Pick<Blocks, "hostsOf">;
}

export interface Order {
  readonly tenant: string;
  readonly spec: SandboxSpec;
  readonly image: TreeRef | undefined;
}

interface Running {
  readonly key: string;
  readonly begun: Promise<Build>;
  readonly ended: Promise<Build>;
}

const logTailChars = 1500;

/** Builds an environment's packages once, in a sandbox whose own layer then lies under each of its sessions'. */
export class Builds {
  readonly #parts: BuildParts;
  /** By the build's id, which is also its sandbox's. */
  readonly #running = new Map<string, Running>();

  constructor(parts: BuildParts) {
    this.#parts = parts;
  }

  isRunning(id: string): boolean {
    return this.#running.has(id);
  }

  /** One that a dead server left unfinished has failed. */
  async list(tenant: string, environmentId: string): Promise<Build[]> {
    const running = new Set(this.#running.keys());
    const builds = await listBuilds(this.#parts.store, tenant, environmentId);
    const isAbandoned = ({ id, status }: Build) => status === "building" && !running.has(id) && !this.isRunning(id);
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
    const build = known.find(({ status }) => status === "succeeded") ?? (await (underWay ?? this.start(order)).ended);
    const { packages } = await findLayers(store, { tenant, holder: build.id });
    if (packages) return packages;
    throw new Error(
      `its environment could not be built, as ${build.error ?? "it was deleted"}.\n${build.log.slice(-logTailChars)}`.trim(),
    );
  }

  /** Begins a new version, unless one of the same is under way. */
  start(order: Order): Running {
    const underWay = this.#underWay(order);
    if (underWay) return underWay;
    const id = newId("bld");
    const begun = this.#record(order, id);
    const ended = begun.then((build) => this.#build(order, build)).finally(() => this.#running.delete(id));
    // Whoever asked may not wait. The build then reads as abandoned.
    ended.catch(() => {});
    const running = { key: keyOf(order), begun, ended };
    this.#running.set(id, running);
    return running;
  }

  #underWay(order: Order): Running | undefined {
    return this.#running.values().find(({ key }) => key === keyOf(order));
  }

  #record(order: Order, id: string): Promise<Build> {
    const { tenant, spec } = order;
    return this.#parts.store.transaction(async (tx) => {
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
      await deleteBuilds(tx, tenant, outdatedBuilds([build, ...earlier]));
      return build;
    });
  }

  async #build(order: Order, begun: Build): Promise<Build> {
    const { store, hand, gate } = this.#parts;
    const sandbox = { tenant: order.tenant, id: begun.id };
    const seen = { log: "", egress: [] as EgressRecord[] };
    const outcome = await this.#install(order, sandbox, seen).then(
      (packages) => ({ packages, error: null }),
      (error: unknown) => ({ packages: undefined, error: messageOf(error) }),
    );
    // If this fails, the reaper finds a sandbox with no record.
    await Promise.allSettled([
      hand.request({ method: "retire", session: sandbox }),
      hand.request({ method: "destroy", sandbox }),
    ]);
    const { packages, error } = outcome;
    const build: Build = {
      ...begun,
      ...gate.clean({ ...seen, error }),
      status: packages ? "succeeded" : "failed",
      ended_at: new Date().toISOString(),
    };
    await store.transaction(async (tx) => {
      if (await updateBuild(tx, order.tenant, build))
        await hold(tx, { tenant: order.tenant, holder: build.id }, { packages });
    });
    return build;
  }

  async #install(
    { tenant, spec, image }: Order,
    sandbox: SandboxRef,
    seen: Pick<Build, "log" | "egress">,
  ): Promise<TreeRef> {
    const { hand, policy, blocks } = this.#parts;
    const info = await hand.info();
    const objection = objectionTo(policy, info, spec.options);
    if (objection) throw new Error(objection);
    const checkpoints = { exclude: [], compacts: false };
    await place(this.#parts, {
      sandbox,
      blueprint: { ...blueprintOf(policy, spec), mounts: [], checkpoints, pool_max: 0 },
      layers: { image },
    });

    const deadline = Date.now() + limits.buildMs;
    const steps = stepsOf(spec);
    for (const { title, command } of steps) {
      const call = { session: sandbox, epoch: 1, journal: info.journal, call_id: title };
      const input = { command, timeout_ms: Math.max(deadline - Date.now(), 1) };
      const rules = egressRulesOf(policy.egress, tenant, spec);
      const egress = rules && { ...rules, blocked_hosts: blocks?.hostsOf(tenant) };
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
      (await fetchCaptures(this.#parts, sandbox, [last])).captured[last] ?? assert.fail("each id is answered");
    if ("problem" in captured) throw new Error(`it could not be stored: ${captured.problem}`);
    if (captured.left_out)
      throw new Error(`${captured.left_out.join(", ")} could not be stored, being too large or too deep`);
    return captured.tree;
  }
}

/** All that decides what a build installs. */
function recipeOf({ spec: { config, options }, image }: Order): string {
  return digestOf(JSON.stringify([config.packages, options.setup_script, image]));
}

function keyOf(order: Order): string {
  return `${order.tenant}/${order.spec.environment_id}/${recipeOf(order)}`;
}
