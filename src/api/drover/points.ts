import { setTimeout } from "node:timers/promises";
import type { AttachedSandbox } from "../../protocol/environment.ts";
import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { Layers } from "../../protocol/tree.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { sandboxStateOf } from "../../session/checkpoints.ts";
import { allEventsOf } from "../../session/events.ts";
import type { SessionState } from "../../session/state.ts";
import { readInbox } from "../../store/inbox.ts";
import { findEntry, readLog } from "../../store/log.ts";
import { findCheckpoint } from "../../store/sandboxes/checkpoints.ts";
import { findSandbox } from "../../store/sandboxes/sandboxes.ts";
import { replay } from "../../store/sessions/replay.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader, Store } from "../../store/store.ts";

/** A session as it was at one of its events. */

export async function waitUntil(isDone: () => Promise<boolean>, complaint: string): Promise<void> {
  for (
    const deadline = Date.now() + limits.checkpointWaitMs;
    !(await isDone());
    await setTimeout(limits.checkpointLookMs)
  )
    if (Date.now() > deadline) throw new ApiError(409, complaint);
}

export async function stateAt(store: Store, session: SessionRecord, seq?: number): Promise<SessionState> {
  const replayed = await replay(store, session, seq);
  if (!replayed) throw notFound("session", session.id);
  return replayed.state;
}

/** The state now, with every upload and rewind that has been answered, and once the calls up to `through` are stored. */
export async function settledState(store: Store, session: SessionRecord, through?: number): Promise<SessionState> {
  const movesFiles = ({ change }: { change: { type: string } }) =>
    change.type === "session.rewound" || change.type === "sandbox.changed";
  await waitUntil(
    async () => !(await readInbox(store, session)).some(movesFiles),
    "The session is still taking up an earlier change.",
  );
  const present = await stateAt(store, session);
  const isStored = (state: SessionState) =>
    state.status === "terminated" ||
    state.settings.sandboxes.every(({ id }) =>
      sandboxStateOf(state, id).pending.every(({ seq }) => seq > (through ?? present.seq)),
    );
  if (!isStored(present))
    await waitUntil(
      async () => isStored(await stateAt(store, session)),
      "The files at that event are still being stored. Try again.",
    );
  return present;
}

/** The position of the entry that an event shows. Drover's own entries can be named by their ids too. */
export async function positionOf(
  store: Store,
  session: SessionRecord,
  eventId: string,
  field: string,
): Promise<number> {
  const entry = await findEntry(store, session, eventId);
  if (entry && (entry.id === eventId || allEventsOf(entry, "").some(({ id }) => id === eventId))) return entry.seq;
  throw new ApiError(404, `${field}: names no event in this session's history`);
}

/** A sandbox's files in a given state. */
export async function layersIn(
  reader: Reader,
  session: SessionRecord,
  state: SessionState,
  sandbox: AttachedSandbox,
): Promise<Layers> {
  const layers = await findCheckpoint(reader, session, sandbox.id, sandboxStateOf(state, sandbox.id).changedAt);
  if (layers) return layers;
  const why =
    sandbox.options.checkpoints?.enabled === false
      ? "its environment keeps no checkpoints"
      : "their checkpoint has expired, or failed as the log says";
  throw invalid(`The files of sandbox ${sandbox.name} at that event are not kept: ${why}.`);
}

/** Marks do not go back with the files. For a sandbox that is gone, all that the session has ever met stand in. */
export async function marksOf(
  store: Store,
  session: SessionRecord,
  present: SessionState,
  { id }: AttachedSandbox,
): Promise<readonly Mark[]> {
  const record = await findSandbox(store, { tenant: session.tenant, id });
  if (record) return record.marks;
  let { marks } = present.exposure;
  for await (const { fact } of readLog(store, session, { type: "sandbox.changed" }))
    if (fact.type === "sandbox.changed") marks = withMarks(marks, fact.marks);
  return marks;
}
