import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { mountsOf } from "../sandboxes/mounts.ts";
import type { Reserve } from "../sandboxes/reserves.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import { type InstanceRecord, usableInstances } from "../store/invocations/instances.ts";
import { Job } from "./job.ts";

/** Keeps each instance's sandboxes warm, also after a restart of the server or of the hand. */
export function startWarming({ store, hands, reserves }: Sandboxes, report: Report): AsyncDisposable {
  const keep = async () => reserves.keep((await usableInstances(store)).flatMap(reserveOf));
  const job = new Job(keep, limits.reapEveryMs, report, { store, name: "warming" });
  hands.events.on("connected", () => job.runIn(0));
  store.signals.on("instances", () => job.runIn(0));
  return job;
}

/** It must be what its sessions' main sandboxes are made from, or they would draw on another pool. */
function reserveOf({ tenant, instance, environment: { id, config, drover } }: InstanceRecord): Reserve | [] {
  if (instance.warm === 0 || config.type === "self_hosted") return [];
  const spec = { environment_id: id, config, options: drover, mounts: mountsOf({ stores: [] }), stores: [] };
  return { holder: { tenant, id: instance.id }, spec, count: instance.warm };
}
