import type { ToolResult } from "../../protocol/content.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { clip, type TextGate } from "../../protocol/text.ts";
import { contextPath, dreamSessionsPath } from "../../protocol/tools.ts";
import type { HandClient } from "../../sandboxes/hand-client.ts";
import { MountClient, MountFailure } from "../../sandboxes/mounts.ts";
import { changesNothing } from "../../session/toolset.ts";
import { logEnd } from "../../store/log.ts";
import type { Store } from "../../store/store.ts";
import type { StartedCall, ToolSource } from "../source.ts";
import { pullStore, pushStore, type Syncing } from "./memory.ts";
import { deliverPages } from "./pages.ts";

interface Parts {
  readonly hand: HandClient;
  readonly store: Store;
  readonly gate: TextGate;
}

/**
 * Brings a sandbox's mounts up to date before each call, and saves what the call wrote to memory stores before its
 * result is logged. A session with nothing paged out and no store costs the hand no extra message.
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
      for (const mounted of state.settings.stores) await pullStore(syncing, mounted);
    });

  const after = (started: StartedCall) =>
    inTurn(started, async (syncing) => {
      const notes: string[] = [];
      for (const mounted of changesNothing(started.call) ? [] : started.state.settings.stores) {
        if (mounted.access === "read_write") notes.push(...(await pushStore(syncing, mounted)));
      }
      return notes;
    });

  /** The hand's troubles become a note. The store's are thrown, so that the brain tries again and no write is lost. */
  const noting = (what: string) => (error: unknown) => {
    if (!(error instanceof MountFailure)) throw error;
    return [`${what}: ${messageOf(error)}`];
  };

  const around =
    (run: (started: StartedCall) => Promise<ToolResult>, prepares: boolean) => async (started: StartedCall) => {
      const stale = prepares
        ? await before(started).then(() => [], noting("The files under /mnt may be out of date"))
        : [];
      const result = await run(started);
      if (started.signal.aborted) return result;
      const notes = [...stale, ...(await after(started).catch(noting("Changes to memory stores are not saved yet")))];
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
