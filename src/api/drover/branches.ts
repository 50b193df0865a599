import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { requireUnpackable } from "../../blobs/trees/foreign.ts";
import { TreeReader } from "../../blobs/trees/reader.ts";
import type { FactOf } from "../../protocol/entries.ts";
import type { AttachedSandbox, SandboxSpec } from "../../protocol/environment.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { newId, type SessionRef } from "../../protocol/ids.ts";
import { isInput } from "../../protocol/inputs.ts";
import type { Layers } from "../../protocol/tree.ts";
import { sandboxStateOf } from "../../session/checkpoints.ts";
import { outsideEffects, summariseEffects, unfinishedEffects } from "../../session/rewind.ts";
import type { SessionState } from "../../session/state.ts";
import { readInbox } from "../../store/inbox.ts";
import { blobFolderOf, readLog } from "../../store/log.ts";
import { findCheckpoint } from "../../store/sandboxes/checkpoints.ts";
import { findSandbox, recordSandbox, removeUser, usersOf } from "../../store/sandboxes/sandboxes.ts";
import { dropOutputsAfter, prepareFork } from "../../store/sessions/fork.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import { stageFolder } from "../../store/staged-folders.ts";
import type { Store, Transaction } from "../../store/store.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { requireAtRest, requireEnvironment, requireLive, requireOpenSession, requireSession } from "../lookup.ts";
import { sessionView, submit } from "../managed/sessions.ts";
import { route, type Services } from "../route.ts";
import { layersIn, marksOf, positionOf, settledState, stateAt } from "./points.ts";

const point = z.strictObject({ event_id: z.string() });

/** A sandbox from before an import was made under another installation's rules. It comes back under this one's. */
function specHere(original: AttachedSandbox, { settings: { sandboxes } }: SessionState): SandboxSpec {
  const namesake = sandboxes.find(({ name }) => name === original.name);
  if (namesake) return namesake;
  if (!sandboxes[0]) throw invalid("The session had sandboxes at that event, and its environment here is self-hosted.");
  return { ...sandboxes[0], mounts: [], stores: [] };
}

/** What a fork and a rewind share: new sandboxes that begin with the files of that event, and what cannot go back. */
async function goingBack(
  store: Store,
  session: SessionRecord,
  { past, present }: Record<"past" | "present", SessionState>,
  event_id: string,
) {
  const isForeign = past.seq <= (present.settings.imported_from?.entries ?? 0);
  const copies = await Promise.all(
    past.settings.sandboxes.map(async (original) => ({
      original,
      sandbox: { ...original, ...(isForeign && specHere(original, present)), name: original.name, id: newId("sbx") },
      marks: await marksOf(store, session, present, original),
    })),
  );
  const beginnings = new Map<AttachedSandbox, Layers>();
  for (const { original, sandbox } of copies) beginnings.set(sandbox, await layersIn(store, session, past, original));
  for (const head of isForeign ? [...beginnings.values()].flatMap((layers) => Object.values(layers)) : [])
    await requireUnpackable(new TreeReader(store.blobs, session.tenant), head);
  const hasFiles = [...beginnings].filter(([, { own }]) => own);

  const open = Object.values(past.threads).flatMap(({ turn }) => turn.calls);
  const calls = new Map(open.map(({ call }) => [call.id, call]));
  const effects = new Set(unfinishedEffects(past));
  for await (const entry of readLog(store, session, { from: past.seq + 1 }))
    for (const effect of outsideEffects(entry, calls)) effects.add(effect);

  return {
    sandboxes: [...beginnings.keys()],
    fact: {
      event_id,
      layers: Object.fromEntries(hasFiles.map(([{ id }, layers]) => [id, layers])),
      remaining: summariseEffects(effects),
    },
    async record(tx: Transaction, owner: SessionRef, now: number): Promise<void> {
      // Asked again under the lock, as a checkpoint may have expired since.
      for (const { original, sandbox, marks } of copies)
        await recordSandbox(tx, owner, sandbox, await layersIn(tx, session, past, original), now, marks);
    },
  };
}

/** What background processes have written since the last call is in no entry yet, and a rewind is to erase nothing. */
async function logBackgroundWork(
  call: Services & { actor: string; now: number },
  session: SessionRecord,
): Promise<void> {
  const { store, sandboxes } = call;
  const state = await settledState(store, session);
  for (const { id } of state.settings.sandboxes) {
    const layers = await sandboxes.present({ tenant: session.tenant, id });
    const logged = await findCheckpoint(store, session, id, sandboxStateOf(state, id).changedAt);
    if (!layers.own || isDeepStrictEqual(layers.own, logged?.own)) continue;
    const marks = (await findSandbox(store, { tenant: session.tenant, id }))?.marks;
    await store.transaction(async (tx) =>
      submit(tx, await requireOpenSession(tx, session.tenant, session.id), call, [
        { type: "sandbox.changed", sandbox_id: id, layers, marks },
      ]),
    );
  }
}

async function requireRewindable(tx: Transaction, session: SessionRecord): Promise<void> {
  requireAtRest(session, "rewind");
  if ((await readInbox(tx, session)).some(({ change }) => isInput(change)))
    throw new ApiError(409, "The session has events that it has not yet taken. Let it go on, or send user.interrupt.");
  const users = await usersOf(
    tx,
    session.tenant,
    session.settings.sandboxes.map(({ id }) => id),
  );
  const other = users.find(({ id }) => id !== session.id);
  if (other)
    throw invalid(
      `Cannot rewind while sandbox ${other.sandbox_id} is shared with session ${other.id}. Fork it instead.`,
    );
}

export const branchRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/sessions/:session/fork",
    summary: "Copy a session and its files as they were at an event",
    body: point,
    async stage({ store, admission, blocks, tenant, actor, now, params, body: { event_id } }) {
      const origin = await requireSession(store, tenant, params.session);
      requireUnblocked(blocks, origin, "fork");
      const seq = await positionOf(store, origin, event_id, "event_id");
      const present = await settledState(store, origin, seq);
      const past = seq === present.seq ? present : await stateAt(store, origin, seq);
      const back = await goingBack(store, origin, { past, present }, event_id);
      const {
        dream: _dream,
        deployment_id: _deployment,
        instance_id: _instance,
        imported_from,
        ...inherited
      } = origin.settings;
      const owner = { ...inherited.owner, key_id: actor };
      const settings = {
        ...inherited,
        owner,
        sandboxes: back.sandboxes,
        // The fork's own entries begin here, even if the import lies further on in its origin.
        imported_from: imported_from && { ...imported_from, entries: Math.min(imported_from.entries, seq) },
        forked_from: { session_id: origin.id, event_id },
      };
      const fact: FactOf<"session.forked"> = {
        type: "session.forked",
        ...back.fact,
        settings,
        spent: present.spent,
        exposure: present.exposure,
      };

      const fork = { tenant, id: newId("sesn") };
      const staged = await stageFolder(store, blobFolderOf(fork));
      const discard = () => staged.discard();
      const insert = await prepareFork(store, { origin, past, fork, fact, actor, now }).catch((error: unknown) =>
        discard().then(() => Promise.reject(error)),
      );
      return {
        discard,
        async change(tx) {
          await requireSession(tx, tenant, origin.id);
          requireLive(await requireEnvironment(tx, tenant, settings.environment_id));
          await staged.keep(tx);
          await back.record(tx, fork, now);
          const session = await insert(tx);
          await admission.quotas.admitSession(tx, session);
          return sessionView(session, now);
        },
      };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sessions/:session/rewind",
    summary: "Take a session and its files back to an event",
    body: point,
    async stage(call) {
      const { store, tenant, now, params, body } = call;
      const seen = await requireOpenSession(store, tenant, params.session);
      requireAtRest(seen, "rewind");
      const to = await positionOf(store, seen, body.event_id, "event_id");
      await logBackgroundWork(call, seen);
      const present = await settledState(store, seen);
      const past = await stateAt(store, seen, to);
      const back = await goingBack(store, seen, { past, present }, body.event_id);
      return {
        async discard() {},
        async change(tx) {
          const session = await requireOpenSession(tx, tenant, seen.id);
          await requireRewindable(tx, session);
          await removeUser(tx, session);
          await back.record(tx, session, now);
          await dropOutputsAfter(tx, session, past.at);
          return submit(tx, session, call, [{ type: "session.rewound", to, sandboxes: back.sandboxes, ...back.fact }]);
        },
      };
    },
  }),
];
