import assert from "node:assert";
import type { DelegationResult } from "../../protocol/delegation.ts";
import { marksOfPeer } from "../../protocol/delegation.ts";
import { ApiError, causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { mergeWorkspace } from "../../sandboxes/handoff/merge.ts";
import { type Checkpoint, makeOffer } from "../../sandboxes/handoff/offer.ts";
import { refused, Unpulled } from "../../sandboxes/handoff/parts.ts";
import { receive } from "../../sandboxes/handoff/receive.ts";
import { callsAtRisk } from "../../session/checkpoints.ts";
import { stanceOf } from "../../session/threads/stance.ts";
import { sandboxOf } from "../../session/tools/offered.ts";
import { findHandoff, handoffIdOf, layersOfHandoff } from "../../store/sandboxes/handoffs.ts";
import { findSandbox } from "../../store/sandboxes/sandboxes.ts";
import { excerpt } from "../outward.ts";
import { senderOf } from "../parts.ts";
import { Declined } from "./failures.ts";
import type { Job } from "./job.ts";
import type { Link } from "./link.ts";

/** The main sandbox's files go with a new task, and come back once it is completed. */

function sandboxFor({ context: { session, state, call } }: Job) {
  const spec = sandboxOf(state.settings, call);
  if (!spec) throw new Declined("the session has no sandbox to hand over");
  return { spec, ref: { tenant: session.tenant, id: spec.id } };
}

/** The offer for a message that opens a task, if the call hands over. Made again, it names the same files. */
export async function offerFor(job: Job, link: Link): Promise<string | undefined> {
  const { parts, context, order, current } = job;
  if (!order.handoff || current.task_id) return undefined;
  const terms = link.handoffTerms;
  if (!terms) throw new Declined("it takes no handoffs, so it can be asked only with workspace set to false");
  const { spec, ref } = sandboxFor(job);
  async function checkpoint(): Promise<Checkpoint> {
    const layers = await parts.sandboxes.present(ref);
    const { marks = [] } = (await findSandbox(parts.store, ref)) ?? {};
    return { spec, layers, marks: withMarks(marks, context.state.exposure.marks) };
  }
  const { session } = context;
  const extent = order.handoff === "environment" ? terms.accepts : "workspace";
  const offering = { id: idOf(job), session, recipient: terms.recipient, extent, checkpoint };
  const { offer } = await makeOffer(parts, offering).catch((error: unknown) => {
    throw new Declined(`the workspace cannot be offered: ${causeOf(error).replace(/\.$/, "")}`);
  });
  return offer;
}

function idOf({ context, current }: Job): string {
  return handoffIdOf("delegated", context.session.id, current.id, current.peer.url);
}

export interface Returned {
  readonly workspace: NonNullable<DelegationResult["workspace"]>;
  readonly marks?: readonly Mark[];
  readonly touched?: boolean;
}

/** Nothing comes of a task that was given no files. It throws while the agent is down, so that the call waits. */
export async function takeBack(job: Job, link: Link): Promise<Returned | undefined> {
  const { parts, context, current } = job;
  if (!(await findHandoff(parts.store, context.session.tenant, idOf(job)))) return undefined;
  for (let attempt = 1; ; attempt++) {
    try {
      return await merged(job, link);
    } catch (error) {
      if (context.signal.aborted || (error instanceof ApiError && error.status === 429)) throw error;
      await link.get(current.task_id ?? "");
      const isFinal = error instanceof Declined || (error instanceof ApiError && !(error instanceof Unpulled));
      if (isFinal || attempt === limits.handoffAttempts) return { workspace: { problem: excerpt(causeOf(error)) } };
    }
  }
}

async function merged(job: Job, link: Link): Promise<Returned> {
  const { parts, context, current, trail } = job;
  const { store, sandboxes } = parts;
  const { session, state, call, signal } = context;
  const given = (await findHandoff(store, session.tenant, idOf(job))) ?? assert.fail("an offer goes with its session");
  const before = (await layersOfHandoff(store, given)) ?? {};
  const arrival = await receive(parts, {
    token: await link.returnOffer(current.task_id ?? ""),
    sender: { ...senderOf(context), witness: (hop) => trail.add(hop) },
    key_id: given.key_id,
    extent: "workspace",
    present: before,
    signal,
    admit({ sender }) {
      if (sender !== given.peer) throw refused("its offer is not from the installation that was given the files");
    },
  });
  await store.transaction((tx) => arrival.keep(tx, { session_id: session.id, invocation_id: null }));

  const { spec, ref } = sandboxFor(job);
  const marks = withMarks(marksOfPeer(current.peer.url, stanceOf(state.tree.settings).trusted), arrival.offer.marks);
  signal.throwIfAborted();
  await sandboxes.open(ref, callsAtRisk(state, spec.id));
  const versions = { before, after: arrival.layers };
  const workspace = await mergeWorkspace(sandboxes, ref, versions, marks).catch((error: unknown) => ({
    problem: excerpt(`It may have been written in part: ${causeOf(error)}`),
  }));
  // If this fails, the checkpoint is logged as lost, and the next one covers it.
  await sandboxes.capture(ref, call.id, session);
  return { workspace, marks: arrival.offer.marks, touched: true };
}
