import { setTimeout } from "node:timers/promises";
import type { Node } from "../api/route.ts";
import { Scheduler } from "../brain/scheduler.ts";
import type { World } from "../brain/world.ts";
import { memoryBytesMaxOf } from "../host/memory.ts";
import { droverVersion } from "../host/version.ts";
import { type Role, roles } from "../protocol/cluster.ts";
import { OperatorError } from "../protocol/errors.ts";
import { LocalQueue } from "../store/queue/local.ts";
import type { Queue, Self } from "../store/queue/queue.ts";
import type { Store } from "../store/store.ts";
import type { Setting } from "./setting.ts";

interface Wish {
  readonly id: string;
  /** Without it, both. */
  readonly role?: Role;
  /** The process is a command's, and ends with it. */
  readonly temporary?: boolean;
}

interface OwnSelf extends Self {
  readonly lingerMs: number;
}

export function selfOf({ cluster, config }: Setting, { id, role, temporary }: Wish): OwnSelf {
  if (role && !cluster) {
    throw new OperatorError(
      `The role ${role} needs a cluster, whose other nodes do the rest. Set DROVER_DATABASE_URL, DROVER_BLOB_URL and DROVER_MASTER_KEY, or name no role.`,
    );
  }
  // A command must not take up other people's turns with its own providers, only to drop them as it ends.
  const own = role ? [role] : cluster && temporary ? (["api"] as const) : roles;
  return {
    id,
    roles: own,
    version: droverVersion(),
    slots: own.some((each) => each === "brain") ? config.turns.running_max : 0,
    memoryBytesMax: memoryBytesMaxOf(config.node.memory_max_mb),
    // No balancer knows of a command's own server.
    lingerMs: temporary ? 0 : config.node.linger_seconds * 1000,
  };
}

export async function openQueue(setting: Setting, store: Store, self: Self, { temporary }: Pick<Wish, "temporary">) {
  const { cluster, config, isBrief, say, report } = setting;
  const bounds = {
    waitingMax: config.turns.waiting_max,
    tenantWaitingMax: config.turns.tenant_waiting_max ?? null,
    tenantRunningMax: config.turns.tenant_running_max ?? null,
  };
  if (!cluster) return (store.queue = new LocalQueue({ store, self, bounds, isBrief, report }));

  const { ClusterQueue } = await import("../store/queue/cluster/queue.ts");
  const parts = { store, url: cluster.databaseUrl, self, bounds, isListed: !temporary, report };
  store.queue = await ClusterQueue.open(parts);
  if (!isBrief && store.queue.brains.slots === 0)
    say("No node of this cluster has the brain role at present. Turns wait until one starts.", { level: "warn" });
  return store.queue;
}

/** This server's part in running sessions, from its start to its drain. */
export class OwnNode implements Node {
  readonly id: string;
  readonly roles: readonly Role[];
  readonly memoryBytesMax: number | null;
  state: Node["state"] = "starting";
  readonly #slots: number;
  readonly #queue: Queue;
  readonly #scheduler: Scheduler;
  readonly #drainMs: number;
  readonly #lingerMs: number;

  constructor({ config, report }: Setting, self: OwnSelf, queue: Queue, world: World) {
    ({ id: this.id, roles: this.roles, memoryBytesMax: this.memoryBytesMax, slots: this.#slots } = self);
    this.#queue = queue;
    this.#scheduler = new Scheduler(world, queue, { slots: self.slots, report });
    this.#drainMs = config.node.drain_seconds * 1000;
    this.#lingerMs = self.lingerMs;
  }

  turns(): { running: number; slots: number } {
    return { running: this.#scheduler.running, slots: this.#slots };
  }

  start(): void {
    if (this.roles.includes("brain")) this.#queue.start(this.#scheduler);
    this.state = "ready";
  }

  /** It still serves meanwhile: a balancer needs time to see that it is not ready, and a call in flight may be to itself. */
  async drain(): Promise<void> {
    this.state = "draining";
    this.#queue.drain();
    await Promise.all([this.#scheduler.drain(this.#drainMs), setTimeout(this.#lingerMs)]);
  }
}
