import type { SessionRef } from "../protocol/ids.ts";
import { type Due, type Effect, isEffect } from "../session/actions.ts";
import { decide } from "../session/decide.ts";
import { recover } from "../session/decide-thread.ts";
import { dueAtOf } from "../session/schedule.ts";
import type { ThreadState } from "../session/state.ts";
import { threadOf, threadsOf } from "../session/threads/tree.ts";
import { Claim } from "../store/claim.ts";
import { redefinitions } from "../tools/functions/source.ts";
import type { Bell } from "./bell.ts";
import { Draft } from "./draft.ts";
import { Effects } from "./effects.ts";
import { perform, write } from "./perform.ts";
import type { Machines, World } from "./world.ts";

/** How the scheduler reaches a brain at work. */
export interface Watch {
  readonly bell: Bell;
  /** Whether the inbox has grown since the last call. */
  hasMail(): boolean;
  /** Aborted when the server stops. The brain then just leaves, and the next one recovers as from a crash. */
  readonly signal: AbortSignal;
}

/** Drives a session until it has nothing to do. Returns when it is next due, if it waits on time. */
export async function wake(world: World, session: SessionRef, watch: Watch): Promise<number | null> {
  const { claim, state, inbox } = await Claim.take(world.store, session);
  const draft = new Draft(state, inbox, () => world.now());
  const machines: Machines = new Map();
  using effects = new Effects((effect, signal, log) => {
    const latest = () => threadOf(draft.state, effect.thread);
    return perform(
      { world, session: claim.session, epoch: claim.epoch, state: latest(), latest, machines, signal, log },
      effect,
    );
  }, watch.bell.ring);
  if (state.status !== "terminated")
    for (const fact of redefinitions(world.functions, state.settings)) draft.record(state.primary, fact);
  for (const found of threadsOf(state))
    for (const fact of recover(found, world.now(), threadOf(draft.state, found.thread)))
      draft.record(found.thread, fact);

  while (!watch.signal.aborted) {
    if (watch.hasMail()) draft.inbox = [...draft.inbox, ...(await claim.newItems())];
    for (const { thread, id, fact } of effects.collect()) draft.record(thread, fact, id);
    const decidedAt = world.now();
    const due = await settle(world, claim, draft);
    // Outcomes and the intents that follow from them share a commit, and no effect starts before it.
    await commit(world, claim, draft);
    effects.reconcile(due);
    for (const thread of machines.keys()) if (!draft.state.threads[thread]?.turn.run) machines.delete(thread);

    const dueAt = dueAtOf(draft.state, decidedAt);
    if (due.length > 0) {
      // An approval can expire while another call runs.
      await watch.bell.wait(dueAt === null ? null : dueAt - world.now());
      continue;
    }
    if (await claim.release(dueAt)) return dueAt;
    draft.inbox = [...draft.inbox, ...(await claim.newItems())];
  }
  return null;
}

/** Decides and writes until only effects are due. */
async function settle(world: World, claim: Claim, draft: Draft): Promise<Due<Effect>[]> {
  const choose = (state: ThreadState) => world.harnesses.choose({ session: claim.session, state });
  while (true) {
    const actions = decide(draft.state, { inbox: draft.inbox, now: world.now(), limits: world.limits, choose });
    if (actions.every(isEffect)) return actions;
    for (const action of actions) if (!isEffect(action)) await write(world, claim, draft, action);
  }
}

async function commit({ gateway }: World, claim: Claim, draft: Draft): Promise<void> {
  const batch = draft.flush();
  const { entries } = batch;
  if (entries.length === 0) return;
  await claim.append(batch);
  const finished = entries.flatMap(({ fact }) => (fact.type === "tool.finished" ? [fact.call_id] : []));
  if (finished.length > 0) gateway.forget(claim.session, finished);
}
