import { messageOf } from "../../protocol/errors.ts";
import { outputsPath } from "../../protocol/files.ts";
import type { CallResult } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { clip, type TextGate } from "../../protocol/text.ts";
import { contextPath, dreamSessionsPath } from "../../protocol/tools.ts";
import type { HandClient } from "../../sandboxes/hand-client.ts";
import { MountClient, MountFailure } from "../../sandboxes/mounts.ts";
import { logEnd } from "../../store/log.ts";
import type { Store } from "../../store/store.ts";
import type { StartedCall, ToolSource } from "../source.ts";
import { collectOutputs, deliverSkills, deliverUploads } from "./files.ts";
import { pullStore, pushStore } from "./memory.ts";
import { deliverPages } from "./pages.ts";
import type { Syncing } from "./syncing.ts";

interface Parts {
  readonly hand: HandClient;
  readonly store: Store;
  readonly gate: TextGate;
}

/**
 * Brings a sandbox's mounts up to date before each call, and saves what the call wrote to them before its
 * result is logged. With nothing to move either way, it costs the hand no extra message.
 */
export function withMounts(source: ToolSource, { hand, store, gate }: Parts): ToolSource {
  const clients = new WeakMap<SessionRef, { mounts: MountClient; busy: Promise<unknown> }>();

  /** Calls that run side by side take turns here. */
  function inTurn<T>({ session, state, journal }: StartedCall, work: (syncing: Syncing) => Promise<T>): Promise<T> {
    const client = clients.get(session) ?? {
      mounts: new MountClient(hand, session, state.settings),
      busy: Promise.resolve(),
    };
    clients.set(session, client);
    client.mounts.useJournal(journal);
    const done = client.busy.then(() => work({ store, gate, mounts: client.mounts, session }));
    client.busy = done.catch(() => {});
    return done;
  }

  const before = (started: StartedCall) =>
    inTurn(started, async (syncing) => {
      const { session, state } = started;
      await deliverPages(store, syncing.mounts, { session, through: state.pagedThrough, folder: contextPath });
      for (const id of state.settings.dream?.session_ids ?? []) {
        const folder = `${dreamSessionsPath}/${id}`;
        const dreamt = { tenant: session.tenant, id };
        if ((await syncing.mounts.versionOf(folder)) === 0)
          await deliverPages(store, syncing.mounts, { session: dreamt, through: await logEnd(store, dreamt), folder });
      }
      await deliverUploads(syncing, state.settings);
      await deliverSkills(syncing, state.settings);
      for (const mounted of state.settings.stores) await pullStore(syncing, mounted);
    });

  const after = (started: StartedCall, { changed }: CallResult) =>
    inTurn(started, async (syncing) => {
      const notes = changed?.includes(outputsPath) ? await collectOutputs(syncing) : [];
      for (const mounted of started.state.settings.stores) {
        if (changed?.includes(mounted.mount_path)) notes.push(...(await pushStore(syncing, mounted)));
      }
      return notes;
    });

  /** The hand's troubles become a note. The store's are thrown, so that the brain tries again and no write is lost. */
  const noting = (what: string) => (error: unknown) => {
    if (!(error instanceof MountFailure)) throw error;
    return [`${what}: ${messageOf(error)}`];
  };

  const around =
    (run: (started: StartedCall) => Promise<CallResult>, prepares: boolean) => async (started: StartedCall) => {
      const stale = prepares
        ? await before(started).then(() => [], noting("The files under /mnt may be out of date"))
        : [];
      const result = await run(started);
      if (started.signal.aborted) return result;
      const notes = [...stale, ...(await after(started, result).catch(noting("Changes under /mnt are not saved yet")))];
      if (notes.length === 0) return result;
      return {
        ...result,
        content: [
          ...result.content,
          { type: "text" as const, text: `\n[${clip(notes.join("\n"), limits.errorCharsMax)}]` },
        ],
      };
    };

  return {
    ...source,
    execute: around((started) => source.execute(started), true),
    cancel: around((started) => source.cancel(started), false),
  };
}
