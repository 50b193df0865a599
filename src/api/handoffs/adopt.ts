import { marksOfPeer } from "../../protocol/delegation.ts";
import { type AttachedSandbox, packageManagers } from "../../protocol/environment.ts";
import type { HandoffExtent, Offer } from "../../protocol/handoff.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { guestPaths } from "../../protocol/sandbox.ts";
import { clip } from "../../protocol/text.ts";
import { withMarks } from "../../protocol/trust.ts";
import { environmentOf } from "../../sandboxes/handoff/offer.ts";
import { refused } from "../../sandboxes/handoff/parts.ts";
import { type Arrival, receive } from "../../sandboxes/handoff/receive.ts";
import { stanceOf } from "../../session/threads/stance.ts";
import { findHandoff, type HandoffRecord } from "../../store/sandboxes/handoffs.ts";
import { findSandbox, recordSandbox, removeUser } from "../../store/sandboxes/sandboxes.ts";
import { findLayers } from "../../store/sandboxes/trees.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import type { Starter } from "../managed/start.ts";
import { requireAttached, submitChanges } from "../sandboxes/attach.ts";

/** Going on with another installation's files, in a sandbox of our own. */

export interface Taking {
  readonly token: string;
  readonly extent: HandoffExtent;
  /** The session, or for one that is about to be made, its agent and environment. */
  readonly into: SessionRecord | { readonly agent_id: string; readonly environment_id: string };
}

async function requireUntaken(reader: Reader, tenant: string, id: string): Promise<void> {
  if (await findHandoff(reader, tenant, id)) throw refused("its offer has been taken already");
}

/** It goes on if the caller leaves, so that a message which is sent again finds it done. */
export async function pullFor(call: Starter, { token, extent, into }: Taking): Promise<Arrival> {
  const { store, tenant, sandboxes } = call;
  const session = "settings" in into ? into : undefined;
  const present = session && (await sandboxes.present({ tenant, id: requireAttached(session).id }));
  return receive(call, {
    token,
    extent,
    present,
    sender: { tenant, agent: into.agent_id, environment: into.environment_id, session: session?.id },
    key_id: session?.key_id ?? call.actor,
    signal: call.stopping,
    admit: (_offer, id) => requireUntaken(store, tenant, id),
  });
}

/** Gives a locked session that is at rest a new main sandbox with these files. Its rules are those of the one before. */
export async function adopt(
  tx: Transaction,
  call: Starter,
  session: SessionRecord,
  arrival: Arrival,
  invocation_id: string | null = null,
): Promise<HandoffRecord> {
  const { tenant, settings } = session;
  const old = requireAttached(session);
  if (old.options.checkpoints?.enabled === false) throw refused("the environment here keeps no checkpoints");
  await requireUntaken(tx, tenant, arrival.id);
  const { own, ...offered } = arrival.layers;
  const lower = Object.keys(offered).length > 0 ? offered : await findLayers(tx, { tenant, holder: old.id });
  const layers = { ...lower, own };
  const before = (await findSandbox(tx, { tenant, id: old.id }))?.marks ?? [];
  const brought = [...marksOfPeer(arrival.offer.iss, stanceOf(settings).trusted), ...arrival.offer.marks];
  const marks = withMarks(before, brought);

  const sandbox = { ...old, id: newId("sbx") };
  await recordSandbox(tx, session, sandbox, layers, call.now, marks, "quiet");
  await removeUser(tx, session, old.id);
  await submitChanges(tx, session, call, [
    {
      type: "session.updated",
      settings: { sandboxes: settings.sandboxes.map((each) => (each === old ? sandbox : each)) },
    },
    { type: "sandbox.changed", sandbox_id: sandbox.id, layers, marks },
  ]);
  const record = await arrival.keep(tx, { session_id: session.id, invocation_id });
  await call.admission.quotas.require(tx, session, { took: ["storage_bytes"] });
  return record;
}

/** For the model: what has come, and what of its environment has not. */
export function noteOn({ offer, layers }: Arrival, ours: Pick<AttachedSandbox, "config" | "options">): string {
  const lacking = (layers.image ?? layers.packages) ? [] : differences(offer.environment, environmentOf(ours));
  const sentences = [
    `[From the runtime] The caller's files are in ${guestPaths.workspace}, and it gets them back as you leave them.`,
    lacking.length > 0 && `They were worked on with what this sandbox may lack: ${lacking.join("; ")}.`,
  ];
  return clip(sentences.filter(Boolean).join(" "), limits.errorCharsMax);
}

function differences(theirs: Offer["environment"], ours: Offer["environment"]): string[] {
  const packages = packageManagers.flatMap((manager) => {
    const names = (theirs.packages[manager] ?? []).filter((name) => !ours.packages[manager]?.includes(name));
    return names.length > 0 ? `the ${manager} packages ${JSON.stringify(names)}` : [];
  });
  return [
    ...(theirs.image && theirs.image !== ours.image ? [`the image ${JSON.stringify(theirs.image)}`] : []),
    ...packages,
    ...(theirs.has_setup_script ? ["a set-up script"] : []),
  ];
}
