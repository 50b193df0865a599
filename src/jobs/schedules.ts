import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { timestamp } from "../protocol/time.ts";
import { type Firing, findDeployment, passTime, soonestFirings } from "../store/deployments/deployments.ts";
import type { Store } from "../store/store.ts";
import { Job } from "./job.ts";

export interface Scheduling {
  readonly store: Store;
  /**
   * Records the firing's run and moves the due time on, in one transaction, unless another server has. It rejects at a
   * fault that may pass, but on the last try makes that the run's error.
   */
  readonly fire: (firing: Firing, isLastTry: boolean) => Promise<void>;
  readonly say: (line: string) => void;
  readonly report: Report;
}

/** Fires deployments when they are due. The due times are in the store, so a restart neither forgets nor repeats one. */
export function startSchedules({ store, fire, say, report }: Scheduling): AsyncDisposable {
  // By deployment. Firings run beside each other, so that a slow one holds up only its own schedule. Another node
  // may try one that is under way here, and then `fire` lets only one of them record it.
  const underWay = new Map<string, Promise<void>>();
  const restsUntil = new Map<string, number>();

  async function skip(firing: Firing, until: number): Promise<void> {
    const skipped = await store.transaction(async (tx) => {
      const record = await findDeployment(tx, firing);
      if (record?.due_at !== firing.due_at) return false;
      await passTime(tx, record, until);
      return true;
    });
    if (!skipped) return;
    const [from, to] = [firing.due_at, until].map((at) => timestamp(at));
    say(`Deployment ${firing.id} missed its firings from ${from} to ${to}. It is too late to run them.`);
  }

  async function handle(firing: Firing, now: number): Promise<void> {
    const tooLate = now - limits.firingLateMs;
    try {
      if (firing.due_at <= tooLate) await skip(firing, tooLate);
      else await fire(firing, firing.due_at <= tooLate + limits.firingLastTryMs);
    } catch (error) {
      report(error);
      restsUntil.set(firing.id, Date.now() + limits.firingRetryMs);
    }
    underWay.delete(firing.id);
    job.runIn(0);
  }

  async function sweep(): Promise<void> {
    const soonest = await soonestFirings(store, limits.firingsAtOnce + restsUntil.size + 1);
    const now = Date.now();
    for (const [id, until] of restsUntil) if (until <= now) restsUntil.delete(id);
    for (const firing of soonest) {
      const at = restsUntil.get(firing.id) ?? firing.due_at;
      if (at > now) job.runIn(at - now);
      else if (!underWay.has(firing.id) && underWay.size < limits.firingsAtOnce)
        underWay.set(firing.id, handle(firing, now));
    }
  }

  const job: Job = new Job(sweep, limits.schedulesEveryMs, report, { store, name: "schedules" });
  store.signals.on("scheduled", () => job.runIn(0));
  return {
    async [Symbol.asyncDispose]() {
      await job[Symbol.asyncDispose]();
      await Promise.all(underWay.values());
    },
  };
}
