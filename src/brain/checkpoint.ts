import { setTimeout } from "node:timers/promises";
import type { Fact } from "../protocol/entries.ts";
import { messageOf } from "../protocol/errors.ts";
import { Unavailable } from "../protocol/unavailable.ts";
import type { Stored } from "../sandboxes/sandboxes.ts";
import type { Effect } from "../session/actions.ts";
import { callsAtRisk, sandboxStateOf } from "../session/checkpoints.ts";
import type { Performer } from "./world.ts";

/** Stores the captures of all the calls that are waiting for that. A failure is logged, and the next call's covers them. */
export async function storeCheckpoints(
  performer: Performer,
  { sandbox, notBefore }: Effect & { type: "checkpoint" },
): Promise<Fact> {
  const { world, session, signal } = performer;
  const waitMs = notBefore - world.now();
  if (waitMs > 0) await setTimeout(waitMs, undefined, { signal });
  const state = performer.latest();
  const { pending } = sandboxStateOf(state, sandbox.id);
  const ids = pending.map(({ call_id }) => call_id);
  const failed = (error: unknown): Stored => ({
    lower: {},
    captured: Object.fromEntries(
      ids.map((id) => [id, { problem: error instanceof Unavailable ? error.forClients : messageOf(error) }]),
    ),
  });
  const ref = { tenant: session.tenant, id: sandbox.id };
  const { captured, lower } = await world.sandboxes.checkpoint(ref, ids, callsAtRisk(state, sandbox.id)).catch(failed);
  const checkpoints = pending.map(({ call_id, seq }) => ({
    call_id,
    seq,
    ...(captured[call_id] ?? { problem: "the hand keeps none" }),
  }));
  return world.gate.clean({ type: "sandbox.checkpointed", sandbox_id: sandbox.id, lower, checkpoints });
}
