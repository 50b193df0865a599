import type { InboxItem } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { isStop, isUserRequest } from "../protocol/inputs.ts";
import { type Due, type Effect, isEffect } from "../session/actions.ts";
import { decide } from "../session/decide.ts";
import { recover } from "../session/decide-thread.ts";
import { dueAtOf } from "../session/schedule.ts";
import type { ThreadState } from "../session/state.ts";
import { threadOf, threadsOf } from "../session/threads/tree.ts";
import { toolNamed } from "../session/tools/offered.ts";
import { isRemote } from "../session/tools/tool.ts";
import { Claim, type Rest } from "../store/claim.ts";
import type { Lease } from "../store/queue/queue.ts";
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
  /** Aborted when it must go at once. The brain then just leaves, and the next one recovers as from a crash. */
  readonly signal: AbortSignal;
  readonly lease?: Lease;
  /** Whether its node is draining. */
  isLeaving?(): boolean;
  needsSlot?(needs: boolean): void;
}

/** Drives a session until it has nothing to do, or must leave. */
export async function wake(world: World, session: SessionRef, watch: Watch): Promise<void> {
  const { claim, state, inbox } = await Claim.take(world.store, session, watch);
  if (watch.isLeaving?.()) return;
  let onlyStops = !!watch.lease?.isStop;
  // Another brain has seen to the interrupt, and whatever else is due must wait for a slot.
  if (onlyStops && !inbox.some(({ change }) => isStop(change))) {
    await claim.release(world.now());
    return;
  }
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

  const brain = { world, claim, draft, effects, watch };
  while (!watch.signal.aborted) {
    if (watch.isLeaving?.()) return await leave(brain);
    await gather(brain);
    const decidedAt = world.now();
    const due = await settle(brain, onlyStops ? openingNoTurn : (all) => all);
    const dueAt = dueAtOf(draft.state, decidedAt);
    const wantsSlot = onlyStops && draft.state.status !== "terminated" && draft.inbox.length > 0;
    // Outcomes and the intents that follow from them share a commit, and no effect starts before it.
    if (await commit(brain, due.length === 0 ? { dueAt: wantsSlot ? decidedAt : dueAt } : undefined)) return;
    effects.reconcile(due);
    for (const thread of machines.keys()) if (!draft.state.threads[thread]?.turn.run) machines.delete(thread);
    onlyStops &&= !due.some(({ type }) => type === "request");
    watch.needsSlot?.(!onlyStops && !claim.isDelegating);

    // An approval can expire while another call runs.
    if (due.length > 0) await watch.bell.wait(dueAt === null ? null : dueAt - world.now());
    else draft.inbox = [...draft.inbox, ...(await claim.newItems())];
  }
}

interface Brain {
  readonly world: World;
  readonly claim: Claim;
  readonly draft: Draft;
  readonly effects: Effects;
  readonly watch: Watch;
}

/** Takes in what has come since the last look. */
async function gather({ claim, draft, effects, watch }: Brain): Promise<void> {
  if (watch.hasMail()) draft.inbox = [...draft.inbox, ...(await claim.newItems())];
  for (const { thread, id, fact } of effects.collect()) draft.record(thread, fact, id);
}

/**
 * Begins nothing more, and stays only for the calls whose outcome the next brain could not learn. That one asks the model
 * again, and attaches to what runs in a sandbox. It also sees to an interrupt, which would cut those calls off anyway.
 */
async function leave(brain: Brain): Promise<void> {
  const { draft, effects, watch } = brain;
  const isIrreplaceable = (effect: Due<Effect>) =>
    effect.type === "call" &&
    isRemote(effect.call.runner) &&
    !toolNamed(threadOf(draft.state, effect.thread), effect.call.name)?.rules.idempotent;
  while (!watch.signal.aborted) {
    await gather(brain);
    await commit(brain);
    const awaited = effects.underWay.filter(isIrreplaceable);
    if (awaited.length === 0 || draft.inbox.some(({ change }) => change.type === "user.interrupt")) return;
    effects.reconcile(awaited);
    await watch.bell.wait(null);
  }
}

type Inbox = readonly InboxItem[];

/** Without the messages that no interrupt follows. */
function openingNoTurn(inbox: Inbox): Inbox {
  const lastStop = inbox.findLastIndex(({ change }) => isStop(change));
  return inbox.filter(
    ({ change }, index) => index < lastStop || !(isUserRequest(change) || change.type === "system.message"),
  );
}

/** Decides, by what it `sees` of the inbox, and writes until only effects are due. */
async function settle({ world, claim, draft }: Brain, sees: (inbox: Inbox) => Inbox): Promise<Due<Effect>[]> {
  const choose = (state: ThreadState) => world.harnesses.choose({ session: claim.session, state });
  while (true) {
    const actions = decide(draft.state, { inbox: sees(draft.inbox), now: world.now(), limits: world.limits, choose });
    if (actions.every(isEffect)) return actions;
    for (const action of actions) if (!isEffect(action)) await write(world, claim, draft, action);
  }
}

/** Returns whether the session has been let go, which it is only if given a `rest`. */
async function commit({ world, claim, draft }: Brain, rest?: Rest): Promise<boolean> {
  const batch = draft.flush();
  const { entries } = batch;
  if (entries.length === 0) return !!rest && claim.release(rest.dueAt);
  const isReleased = await claim.append(batch, rest);
  const finished = entries.flatMap(({ fact }) => (fact.type === "tool.finished" ? [fact.call_id] : []));
  if (finished.length > 0) world.gateway.forget(claim.session, finished);
  return isReleased;
}
