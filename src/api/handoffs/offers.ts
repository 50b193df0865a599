import { withMarks } from "../../protocol/trust.ts";
import { type Checkpoint, makeOffer, type Offering } from "../../sandboxes/handoff/offer.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { layersIn, marksOf, settledState, stateAt } from "../drover/points.ts";
import type { Services } from "../route.ts";
import { requireAttached } from "../sandboxes/attach.ts";

interface Choice {
  readonly name?: string;
  /** A position of the log. Without one, the sandbox as it is now. */
  readonly seq?: number;
  /** Leaves out what its environment has put in the workspace. A workspace that was handed over lies whole above that. */
  readonly isOwnOnly?: boolean;
}

/** Offers one of a session's sandboxes. */
export function offerSandbox(
  services: Services,
  session: SessionRecord,
  { name, seq, isOwnOnly, ...terms }: Omit<Offering, "session" | "checkpoint"> & Choice,
) {
  const { store, sandboxes } = services;
  requireUnblocked(services.blocks, session, "hand over a sandbox");
  async function checkpoint(): Promise<Checkpoint> {
    const present = await settledState(store, session, seq);
    const state = seq === undefined || seq === present.seq ? present : await stateAt(store, session, seq);
    const spec = requireAttached(session, name, state.settings.sandboxes);
    const isLive = seq === undefined && !session.archived_at;
    const now = isLive ? await sandboxes.present({ tenant: session.tenant, id: spec.id }) : {};
    const all = now.own ? now : await layersIn(store, session, state, spec);
    const layers = isOwnOnly ? { own: all.own } : all;
    return { spec, layers, marks: withMarks(await marksOf(store, session, present, spec), present.exposure.marks) };
  }
  return makeOffer(services, { ...terms, session, checkpoint });
}
