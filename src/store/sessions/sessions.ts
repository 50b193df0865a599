import { ownActor } from "../../protocol/audit.ts";
import { type Entry, entryFormat } from "../../protocol/entries.ts";
import { idPattern, newEntryId, newId, type SessionRef } from "../../protocol/ids.ts";
import type { SessionStatus } from "../../protocol/session.ts";
import type { Settings } from "../../protocol/settings.ts";
import { activityOf } from "../../session/attention.ts";
import { initialState } from "../../session/evolve.ts";
import { type Progress, progressOf } from "../../session/progress.ts";
import type { SessionState } from "../../session/state.ts";
import type { Viewpoint } from "../../session/threads/events.ts";
import { auditDeletion, type Deletion } from "../audit/sessions.ts";
import { chainStart } from "../chain.ts";
import { findLocked } from "../locks.ts";
import { insertRows, toRows } from "../log.ts";
import { byAge, bySlices, type Listing } from "../paging.ts";
import { resumedRank } from "../queue/queue.ts";
import { orderDisposal } from "../sandboxes/disposals.ts";
import { removeUser } from "../sandboxes/sandboxes.ts";
import { letGo } from "../sandboxes/trees.ts";
import type { EntryRow, SessionRow } from "../schema.ts";
import type { Reader, Transaction } from "../store.ts";
import { dropSecretsOf } from "../vaults/vaults.ts";
import { announce } from "../webhooks/announce.ts";
import { addListing, removeListing } from "./listings.ts";

export interface SessionRecord extends Readonly<Omit<SessionRow, "settings" | "progress">> {
  readonly settings: Settings;
  readonly progress: Progress;
}

function toRecord(row: SessionRow): SessionRecord {
  return { ...row, settings: JSON.parse(row.settings) as Settings, progress: JSON.parse(row.progress) as Progress };
}

export function viewpointOf(session: SessionRecord, thread = session.thread): Viewpoint {
  return { primary: session.thread, agentName: session.settings.agent.name, thread };
}

export async function createSession(
  tx: Transaction,
  { tenant, actor, now, id = newId("sesn") }: { tenant: string; actor: string; now: number; id?: string },
  given: Settings,
): Promise<SessionRecord> {
  const retention = tx.store.audit.session_retention_seconds;
  const settings = { ...given, expires_at: given.expires_at ?? (retention && now + retention * 1000) };
  const session = { tenant, id };
  const first: Entry = {
    seq: 1,
    id: newEntryId(),
    format: entryFormat,
    at: now,
    thread: newId("sthr"),
    actor,
    source: "client",
    fact: { type: "session.created", settings },
  };
  return insertSession(tx, session, initialState(first), await toRows(tx, session, chainStart, [first]), now);
}

/** A new session, with the log that led to its state. */
export async function insertSession(
  tx: Transaction,
  session: SessionRef,
  state: SessionState,
  entries: readonly EntryRow[],
  now: number,
): Promise<SessionRecord> {
  const { primary: thread, settings } = state;
  const row: SessionRow = {
    tenant: session.tenant,
    id: session.id,
    thread,
    agent_id: settings.agent.id,
    agent_version: settings.agent.version,
    environment_id: settings.environment_id,
    deployment_id: settings.deployment_id ?? null,
    key_id: settings.owner.key_id,
    end_user: settings.owner.end_user,
    expires_at: settings.expires_at ?? null,
    created_at: now,
    updated_at: now,
    archived_at: null,
    status: "idle",
    activity: activityOf(state, "idle"),
    settings: JSON.stringify(settings),
    progress: JSON.stringify(progressOf(state)),
    epoch: 0,
    inbox_seq: 0,
    due_at: null,
    node_id: null,
    priority: settings.priority ?? "normal",
    is_delegating: progressOf(state).isDelegating ? 1 : 0,
    logged_seq: state.seq,
    // What a fork has copied is in the trail already, under its origin. What was imported did not happen here.
    audited_seq:
      (entries.findLast(({ type }) => type === "session.forked" || type === "session.imported")?.seq ?? 1) - 1,
  };
  await tx.db.insertInto("sessions").values(row).execute();
  await insertRows(tx, entries);
  await addListing(tx, row, settings);
  tx.afterCommit(() => {
    tx.store.signals.emit("logged", []);
    if (row.expires_at) tx.store.signals.emit("expiring", row.expires_at);
  });
  return toRecord(row);
}

/** Given a transaction, it locks the session. That one lock orders the API's changes against the brain's. */
export async function findSession(
  reader: Reader | Transaction,
  session: SessionRef,
): Promise<SessionRecord | undefined> {
  if (!idPattern.test(session.id)) return undefined;
  const query = reader.db
    .selectFrom("sessions")
    .selectAll()
    .where("tenant", "=", session.tenant)
    .where("id", "=", session.id);
  const row = await findLocked(reader, query);
  return row && toRecord(row);
}

/** Those that still exist, in the order given. */
export async function findSessions({ db }: Reader, tenant: string, ids: readonly string[]): Promise<SessionRecord[]> {
  const rows = await db
    .selectFrom("sessions")
    .selectAll()
    .where("tenant", "=", tenant)
    .where("id", "in", ["", ...ids])
    .execute();
  return rows.map(toRecord).sort((a, b) => ids.indexOf(a.id) - ids.indexOf(b.id));
}

export function updateSession({ db }: Transaction, { tenant, id }: SessionRef) {
  return db.updateTable("sessions").where("tenant", "=", tenant).where("id", "=", id);
}

export interface SessionFilter {
  readonly agentId?: string;
  /** Any of these. */
  readonly agentIds?: readonly string[];
  readonly endUser?: string;
  readonly agentVersion?: number;
  readonly deploymentId?: string;
  readonly storeId?: string;
  readonly statuses?: readonly SessionStatus[];
}

export async function listSessions(
  { db }: Reader,
  tenant: string,
  filter: SessionFilter,
  listing: Listing,
): Promise<SessionRecord[]> {
  const { agentId: agent_id, endUser: end_user, deploymentId: deployment_id, statuses = [] } = filter;
  const indexed = db.selectFrom("sessions").where((row) => row.and({ tenant, agent_id, end_user, deployment_id }));
  const whole = indexed.selectAll();
  let query = whole;
  if (filter.agentIds) query = query.where("agent_id", "in", ["", ...filter.agentIds]);
  if (filter.agentVersion) query = query.where("agent_version", "=", filter.agentVersion);
  // Ids hold no wildcard but `_`, and the quotes around the key keep text from matching.
  if (filter.storeId) query = query.where("settings", "like", `%"memory_store_id":"${filter.storeId}"%`);
  if (statuses.length > 0) query = query.where("status", "in", statuses);

  // An index of statuses would be written at every step. These two are activities too, which few sessions have at once.
  if (statuses.length > 0 && statuses.every((status) => status === "running" || status === "rescheduling")) {
    const listed = db.selectFrom("listings").select(["created_at", "id"]).where("tenant", "=", tenant);
    const busy = listed.where("activity", "in", statuses).$asTuple("created_at", "id");
    query = query.where((row) => row(row.refTuple("created_at", "id"), "in", busy));
  } else if (query !== whole)
    return (await bySlices(indexed.select(["created_at", "id"]), query, listing)).map(toRecord);
  return (await byAge(query, listing).execute()).map(toRecord);
}

/** The id of one that refers to this environment, if any does. */
export async function anySessionIn(
  { db }: Reader,
  tenant: string,
  environment_id: string,
): Promise<string | undefined> {
  const query = db.selectFrom("sessions").select("id").limit(1);
  return (await query.where((row) => row.and({ tenant, environment_id })).executeTakeFirst())?.id;
}

/** The rows go now. The sandbox and the blobs follow, even if the server dies first. */
export async function deleteSession(
  tx: Transaction,
  session: SessionRef,
  deletion: Deletion = { cause: "request", actor: ownActor, now: Date.now() },
): Promise<void> {
  const found = await findSession(tx, session);
  if (!found) return;
  await auditDeletion(tx, found, deletion);
  await tx.db.deleteFrom("sessions").where("tenant", "=", session.tenant).where("id", "=", session.id).execute();
  for (const table of [
    "entries",
    "snapshots",
    "files",
    "inbox",
    "call_slots",
    "idempotency_keys",
    "webhook_endpoints",
  ] as const) {
    await tx.db.deleteFrom(table).where("tenant", "=", session.tenant).where("session_id", "=", session.id).execute();
  }
  await removeListing(tx, found);
  await dropSecretsOf(tx, session);
  await removeUser(tx, session);
  await letGo(tx, session.tenant, session.id);
  await orderDisposal(tx, session, { blobs: true });
  await announce(tx, session.tenant, { type: "session.deleted", id: session.id });
  // A turn that waits on time would stay in the queue until then. Brought forward, it finds no session and ends.
  if (found.node_id === null && found.due_at !== null && found.due_at > deletion.now)
    await tx.store.queue?.put(tx, {
      session: { tenant: found.tenant, id: found.id },
      dueAt: deletion.now,
      rank: resumedRank,
    });
  tx.afterCommit(() => {
    tx.store.hints.publish(session, { type: "deleted" });
    // So that a brain which is still at work drops it.
    if (found.node_id !== null) tx.store.signals.emit("due", { tenant: session.tenant, id: session.id });
  });
}
