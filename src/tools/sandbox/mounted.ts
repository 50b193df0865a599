import { outputsPath } from "../../protocol/files.ts";
import type { Settings } from "../../protocol/settings.ts";
import { dreamSessionsPath } from "../../protocol/tools.ts";
import { contextFolderOf } from "../../session/context/way-back.ts";
import type { ThreadState } from "../../session/state.ts";
import { logEnd } from "../../store/log.ts";
import { sessionTranscript, threadTranscript } from "../../store/sessions/transcripts.ts";
import { collectOutputs, deliverArtifacts, deliverSkills, deliverUploads } from "./files.ts";
import { pullStore, pushStore } from "./memory.ts";
import { deliverPages } from "./pages.ts";
import type { Syncing } from "./syncing.ts";

/** Copies into a session's main sandbox whatever it should show and does not yet. Only the pages are the caller's own. */
export async function deliverMounts(syncing: Syncing, state: ThreadState): Promise<void> {
  const {
    pagedThrough: to,
    exposure: { marks },
    tree: { settings, artifacts },
  } = state;
  const { store, mounts, session } = syncing;
  const read = (from: number) => threadTranscript(store, session, state, { from, to });
  await deliverPages(mounts, { through: to, read, folder: contextFolderOf(state), marks });
  for (const id of settings.dream?.session_ids ?? []) {
    const folder = `${dreamSessionsPath}/${id}`;
    if (mounts.versionOf(folder) > 0) continue;
    const dreamt = { tenant: session.tenant, id };
    const through = await logEnd(store, dreamt);
    await deliverPages(mounts, { through, read: () => sessionTranscript(store, dreamt, through), folder, marks });
  }
  await deliverUploads(syncing, settings);
  await deliverArtifacts(syncing, artifacts);
  await deliverSkills(syncing, settings);
  for (const mounted of settings.stores) await pullStore(syncing, mounted);
}

/** Saves what a call wrote to these mounts. Returns what the model should know of files that were not saved. */
export async function collectMounts(
  syncing: Syncing,
  { stores }: Settings,
  changed: readonly string[],
): Promise<string[]> {
  const notes = changed.includes(outputsPath) ? await collectOutputs(syncing) : [];
  for (const mounted of stores)
    if (changed.includes(mounted.mount_path)) notes.push(...(await pushStore(syncing, mounted)));
  return notes;
}
