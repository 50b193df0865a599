import { ownActor } from "../protocol/audit.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { enqueue, newItems, readInbox } from "../store/inbox.ts";
import { cardVersionOf, findAbilities } from "../store/invocations/abilities.ts";
import { findInvocation, listUntold, markTold } from "../store/invocations/invocations.ts";
import { findSession } from "../store/sessions/sessions.ts";
import type { Store } from "../store/store.ts";
import { Job } from "./job.ts";

/**
 * Puts each change of a published agent's abilities in the log of every task that is open, whose streams and pushes
 * then tell of it. A job does this, so that no change waits for the locks of many sessions.
 */
export function startAbilityNews(store: Store, report: Report): Job {
  const job = new Job(tellSome, limits.collectEveryMs, report, { store, name: "abilities" });
  store.signals.on("abilities", () => job.runIn(0));
  return job;

  async function tellSome(): Promise<void> {
    const untold = await listUntold(store, limits.abilityNewsAtOnce);
    await Promise.all(untold.map(tell));
    if (untold.length === limits.abilityNewsAtOnce) job.runIn(0);
  }

  function tell({ tenant, id, session_id, agent_id }: Awaited<ReturnType<typeof listUntold>>[number]) {
    return store.transaction(async (tx) => {
      const session = await findSession(tx, { tenant, id: session_id });
      const abilities = await findAbilities(tx, tenant, agent_id);
      if (!session || !abilities) return;
      const card_version = cardVersionOf(abilities);
      if (!(await markTold(tx, tenant, id, card_version)) || session.archived_at) return;
      const waiting = await readInbox(tx, session);
      const { news = 0, invocation } = (await findInvocation(tx, tenant, id)) ?? {};
      const queued = waiting.filter(({ change }) => change.type === "abilities.changed").length;
      // Any caller's session can cause the other changes, as often as it likes.
      const isOwners =
        abilities.changed === "version" || !invocation?.abilities?.card_version.startsWith(`${abilities.version}.`);
      if (!isOwners && news + queued >= limits.abilityNewsMax) return;
      const change = { type: "abilities.changed", card_version, changed: abilities.changed } as const;
      await enqueue(tx, session, waiting, newItems([change], { actor: ownActor, now: Date.now() }));
    });
  }
}
