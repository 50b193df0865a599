import { setTimeout } from "node:timers/promises";
import type { Message, Task } from "@a2a-js/sdk";
import { errorResult } from "../../protocol/content.ts";
import { type DelegationRecord, isAfoot, isPaused, type Peer } from "../../protocol/delegation.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { excerpt } from "../outward.ts";
import { unknownOutcome } from "../remote.ts";
import type { CallEnd, Parked } from "../source.ts";
import { cancel } from "./cancel.ts";
import { hasSkill, listedPeer, peersWithSkill } from "./directory.ts";
import { Declined, Down, Unacceptable, waitAskedBy } from "./failures.ts";
import { offerFor, takeBack } from "./handoff.ts";
import type { Job } from "./job.ts";
import { holds, type Link, reasonOf } from "./link.ts";
import { outcomeOf } from "./outcome.ts";
import { identityOf, type Standing, stateOf } from "./status.ts";

/**
 * One call to a remote agent. The log names the agent before a message leaves, and the task as soon as it is known. A
 * message that may have arrived is never sent to another agent, and to the same one only if that does no harm.
 */

type Ending = Promise<CallEnd | Parked>;

export async function delegate(job: Job): Ending {
  const { delegation, order } = job;
  if (delegation && isAfoot(delegation.state))
    return attend(job, async () => attach(job, await job.connect(delegation.peer)));
  if (order.problem) return notRun(job, order.problem);
  return order.earlier ? goOn(job, order.earlier) : begin(job, []);
}

function notRun(job: Job, reason: string): CallEnd {
  return job.end(errorResult(`The call was not run: ${reason}.`));
}

const said = (error: unknown) => excerpt(causeOf(error));

/** Gives the work to the first agent that takes it, of those that are not known to be `down`. */
async function begin(job: Job, down: readonly string[]): Ending {
  const { call } = job.context;
  const replaces = [...down];
  const problems: string[] = [];
  try {
    for await (const { peer, skill } of candidates(job, replaces)) {
      try {
        const link = await job.connect(peer);
        if (skill && !hasSkill(link.summary, skill)) throw new Down("its card does not have the skill");
        const about = { id: call.id, call_id: call.id, tool: call.name, peer, name: link.summary.name };
        const fresh = { task_id: null, context_id: null, progress: null };
        return await send(job, link, { ...about, replaces: [...replaces], state: "sending", ...fresh });
      } catch (error) {
        problems.push(`${peer.url}: ${said(error)}`);
        // An agent that is there and says no is not got round. A replacement that does is passed over.
        if (!(error instanceof Down) && !skill) break;
        replaces.push(peer.url);
      }
    }
  } catch (error) {
    problems.push(said(error));
  }
  if (down.length === 0) return notRun(job, problems.join("; "));
  return job.end(unknownOutcome(["its agent is gone, and no other took its place", ...problems].join("; ")), "unknown");
}

async function* candidates(job: Job, down: readonly string[]): AsyncGenerator<{ peer: Peer; skill?: string }> {
  const { named, listed } = job.order;
  if (!named) return yield { peer: await listedPeer(job, listed) };
  if (!down.includes(named.url)) yield { peer: { url: named.url, jwks: named.jwks } };
  const skill = named.failover?.skill;
  for (const peer of skill ? await peersWithSkill(job, skill) : [])
    if (!down.includes(peer.url) && down.length <= limits.replacementsMax) yield { peer, skill };
}

/** Answers a task's question, waits for it again, or follows it up in its context. No other agent could do that. */
async function goOn(job: Job, earlier: DelegationRecord): Ending {
  const { id: call_id } = job.context.call;
  try {
    const link = await job.connect(earlier.peer);
    const task = earlier.task_id ? await link.get(earlier.task_id).catch(unlessForgotten) : undefined;
    if (!task && isPaused(earlier.state)) {
      await job.log({ ...earlier, call_id, state: "unknown", context_id: null });
      return notRun(job, "the remote agent no longer knows the task that asked");
    }
    const state = task ? stateOf(task) : "completed";
    const same = {
      ...earlier,
      call_id,
      progress: null,
      answered: isPaused(state) ? identityOf(task?.status) : undefined,
    };
    if (job.order.message) {
      const isOpen = isPaused(state) || state === "working";
      return await send(job, link, { ...same, state: "sending", ...(!isOpen && { id: call_id, task_id: null }) });
    }
    if (!task) return notRun(job, "there is no task to wait for");
    await job.log({ ...same, state: "working" });
    return attend(job, () => follow(job, link, task));
  } catch (error) {
    return notRun(job, `${earlier.peer.url}: ${said(error)}`);
  }
}

function unlessForgotten(error: unknown): undefined {
  if (reasonOf(error) !== "TASK_NOT_FOUND") throw error;
}

/** Throws only if the agent has certainly not taken the message. */
async function send(job: Job, link: Link, delegation: DelegationRecord): Ending {
  await job.log(delegation);
  let answer: Task | Message;
  try {
    answer = await transmit(job, link);
  } catch (error) {
    const reason = reasonOf(error);
    if (error instanceof Down || error instanceof Declined || (reason && reason !== "INTERNAL_ERROR")) {
      // It may be the context that is refused, and then no later message must name it.
      const unsent = { state: "unsent", context_id: reason ? null : delegation.context_id } as const;
      await job.log({ ...delegation, ...(delegation.task_id ? { state: "input_required" } : unsent) });
      throw error;
    }
    if (reason) return job.end(errorResult(`The remote agent failed: ${said(error)}`), "failed");
    return attend(job, () => (error instanceof Unacceptable ? Promise.reject(error) : attach(job, link)));
  }
  return attend(job, () => taken(job, link, answer));
}

async function transmit(job: Job, link: Link): Promise<Task | Message> {
  const { message = "", hops } = job.order;
  const offer = await offerFor(job, link);
  job.context.signal.throwIfAborted();
  const sent = link.send(job.current, message, { hops, offer }).then((answer) => {
    job.learn(answer);
    return answer;
  });
  job.sending = sent.catch(() => {});
  return sent;
}

async function taken(job: Job, link: Link, answer: Task | Message): Ending {
  if (!("id" in answer)) return job.end(await outcomeOf(job, "completed", answer), "completed");
  await job.log(job.current);
  return follow(job, link);
}

/** Takes up a delegation that was parked, or that a crash or a broken connection has cut off. */
async function attach(job: Job, link: Link): Ending {
  const { current, order } = job;
  if (current.state === "working") return follow(job, link);
  if (link.ignoresRepeats) return taken(job, link, await transmit(job, link));
  const task = current.task_id ? await link.get(current.task_id) : await link.find(current);
  const hasMovedOn = task && current.answered && identityOf(task.status) !== current.answered;
  if (task && (hasMovedOn || holds(task, current.call_id))) {
    job.learn(task);
    return taken(job, link, task);
  }
  // A task that still asks the same, and lists its messages without ours, has not had it.
  if (order.isIdempotent || (current.answered && task?.history.length))
    return taken(job, link, await transmit(job, link));
  return job.end(unknownOutcome("the answer to its message was lost, and the agent lists no task with it"), "unknown");
}

/** Events give the progress. Only the task itself is believed about how it ended, as it alone has whole artifacts. */
async function follow(job: Job, link: Link, known?: Task): Ending {
  const { parts, context } = job;
  const id = job.current.task_id ?? "";
  for (let round = 0; ; round++) {
    const task = round === 0 && known ? known : await link.get(id);
    // The log must hear that a silence has ended, or the next would be counted from the start of this one.
    if (job.silentSince !== undefined) await job.log(job.current);
    const state = stateOf(task, job.current.answered);
    if (state !== "working") {
      const { workspace, ...effects } = (state === "completed" ? await takeBack(job, link) : undefined) ?? {};
      return job.end({ ...(await outcomeOf(job, state, task, workspace)), ...effects }, state);
    }
    await job.hear(task.status);
    if (parts.now() >= job.deadline)
      return cancel(job, `The call was stopped, as it ran past ${job.order.timeoutMs} ms.`);
    if (parts.now() - job.heardAt >= limits.peerQuietMs) return job.park();

    let hasEnded = false;
    for await (const event of link.watch(id)) {
      if (event.$case !== "task") job.heardAt = parts.now();
      const standing: Standing = event.$case === "task" || event.$case === "statusUpdate" ? event.value : {};
      hasEnded = stateOf(standing, job.current.answered) !== "working";
      if (hasEnded || parts.now() >= job.deadline) break;
      await job.hear(standing.status);
    }
    const waitMs = Math.min(limits.peerPollMsMin * 2 ** round, limits.peerPollMsMax);
    if (!hasEnded || round > 0) await setTimeout(waitMs, undefined, { signal: context.signal });
  }
}

/** Does some work on a task that may be running, and says what becomes of the call if that fails. */
async function attend(job: Job, work: () => Ending): Ending {
  try {
    return await work();
  } catch (error) {
    // Whoever has ended the call sees to the task, and reads no result.
    if (job.context.signal.aborted) return job.park();
    if (error instanceof Unacceptable) return cancel(job, `What the remote agent sent is refused: ${said(error)}.`);
    const { current, order, parts } = job;
    const isLost = reasonOf(error) === "TASK_NOT_FOUND";
    const silentMs = parts.now() - (job.silentSince ?? parts.now());
    const isReplaceable = order.isIdempotent && !!order.named?.failover && !order.earlier;
    const patienceMs = (isReplaceable ? limits.replaceAfterMs : limits.peerSilenceMsMax) - silentMs;
    if (!isLost && patienceMs > 0 && parts.now() < job.deadline)
      return job.park(said(error), Math.min(waitAskedBy(error) ?? 0, patienceMs));
    if (isReplaceable && parts.now() < job.deadline) return begin(job, [...current.replaces, current.peer.url]);
    const cause = isLost ? "the remote agent no longer knows the task" : `the remote agent is silent (${said(error)})`;
    return job.end(unknownOutcome(cause), "unknown");
  }
}
