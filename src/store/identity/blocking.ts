import { sql } from "kysely";
import { activities } from "../../protocol/activity.ts";
import { type Block, ownActor } from "../../protocol/audit.ts";
import type { Change } from "../../protocol/entries.ts";
import { invalid } from "../../protocol/errors.ts";
import { newId, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Thread } from "../../session/state.ts";
import { hasTurn } from "../../session/threads/tree.ts";
import { awaitsClient } from "../../session/turn.ts";
import { appendOfSession } from "../audit/sessions.ts";
import { appendRecords } from "../audit/trail.ts";
import { enqueue, newItems, readInbox } from "../inbox.ts";
import { lockName } from "../locks.ts";
import { replay } from "../sessions/replay.ts";
import { findSession, type SessionRecord } from "../sessions/sessions.ts";
import type { Reader, Transaction } from "../store.ts";
import type { BlockRow } from "../tables/audit.ts";
import { allTenants, covers, reasonOf } from "./blocks.ts";

/** Adding and removing blocks. */

/** `tenant` is the caller's own, whose trail tells of the change. */
interface By {
  readonly tenant: string;
  readonly actor: string;
  readonly now: number;
}

/** The column by which a block of each of these kinds names whole sessions. */
export const sessionColumns = { session: "id", agent: "agent_id", key: "key_id" } as const;

const awaiting = ["progress", "like", '%"awaited":[{%'] as const;

export function namesSessions(kind: BlockRow["kind"]): kind is keyof typeof sessionColumns {
  return kind in sessionColumns;
}

export function toBlock({ tenant, created_at, enforced_at, ...rest }: BlockRow): Block {
  return {
    type: "block",
    ...rest,
    all_tenants: tenant === allTenants,
    created_at: timestamp(created_at),
    enforced_at: timestamp(enforced_at),
  };
}

export function selectBlocks({ db }: Reader, tenants: readonly string[]) {
  return db.selectFrom("blocks").selectAll().where("tenant", "in", tenants);
}

const tables = { session: "sessions", agent: "agents", key: "api_keys" } as const;

/** Whether its target is an id that is not on record. */
export async function namesNothing(
  { db }: Reader,
  { tenant, kind, target }: Pick<BlockRow, "tenant" | "kind" | "target">,
): Promise<boolean> {
  if (!namesSessions(kind)) return false;
  const own = { tenant: tenant === allTenants ? undefined : tenant };
  const listed = db
    .selectFrom(tables[kind])
    .select("id")
    .where("id", "=", target)
    .where((row) => row.and(own));
  // The server's own keys, and a dream's agent, are on record only in their sessions.
  const used = db
    .selectFrom("sessions")
    .select("id")
    .where(sessionColumns[kind], "=", target)
    .where((row) => row.and(own));
  return !((await listed.limit(1).executeTakeFirst()) ?? (await used.limit(1).executeTakeFirst()));
}

/** The turns that it ends are interrupted in the same transaction. Blocking the same thing again changes nothing. */
export async function addBlock(
  tx: Transaction,
  by: By,
  wanted: Pick<BlockRow, "tenant" | "kind" | "target" | "note">,
): Promise<BlockRow> {
  await lockName(tx, "blocks", wanted.tenant);
  const others = await selectBlocks(tx, [wanted.tenant]).execute();
  const same = others.find(({ kind, target }) => kind === wanted.kind && target === wanted.target);
  if (same) return same;
  if (others.length >= limits.blocksPerTenantMax)
    throw invalid(`There can be ${limits.blocksPerTenantMax} blocks at most. Remove some first.`);
  const block = { id: newId("blk"), ...wanted, created_by: by.actor, created_at: by.now, enforced_at: null };
  await tx.db.insertInto("blocks").values(block).execute();

  const interrupted: SessionRecord[] = [];
  const turns = (await turnsCovered(tx, block)).map((ref) => ({ ref, threads: [undefined] }));
  for (const { ref, threads } of [...turns, ...(await memberTurnsCovered(tx, block))]) {
    const session = await findSession(tx, ref);
    if (!session || session.archived_at) continue;
    const items = newItems(interruption(block, threads), { actor: ownActor, now: by.now });
    interrupted.push(await enqueue(tx, session, await readInbox(tx, session), items));
  }
  await appendRecords(tx, by.tenant, [{ type: "block.added", ...recordOf(block, by) }]);
  for (const session of interrupted)
    await appendOfSession(tx, session, [{ type: "session.blocked", ...recordOf(block, by) }]);
  return block;
}

export async function removeBlock(tx: Transaction, by: By, block: BlockRow): Promise<void> {
  await tx.db
    .deleteFrom("blocks")
    .where((row) => row.and({ tenant: block.tenant, id: block.id }))
    .execute();
  await appendRecords(tx, by.tenant, [{ type: "block.removed", ...recordOf(block, by) }]);
}

function recordOf({ id, tenant, kind, target }: BlockRow, { actor, now }: By) {
  const named = {
    session: { session_id: target },
    agent: { agent_id: target },
    key: { key_id: target },
    tool: { tool: target },
    host: { host: target },
  }[kind];
  return { ...named, subject: id, detail: { kind, all_tenants: tenant === allTenants }, actor, at: now };
}

/** Of these threads, where undefined stands for them all. */
function interruption(block: BlockRow, threads: readonly (string | undefined)[]): Change[] {
  const message = `${threads[0] ? "A thread's" : "The"} turn was stopped, as ${reasonOf(block)}.`;
  return [
    { type: "session.warned", warning: { type: "unknown_error", cause: "blocked", message } },
    ...threads.map((session_thread_id) => ({ type: "user.interrupt", session_thread_id }) as const),
  ];
}

/** Whether a session may have the blocked agent as a member. Only `threadsCovered` can tell. */
export function mayHaveMember({ target }: BlockRow) {
  return sql<boolean>`(sessions.agent_id != ${target} and sessions.settings like ${`%"id":"${target}"%`})`;
}

const stirring = activities.filter((activity) => activity !== "idle" && activity !== "terminated");

/**
 * The sessions that are running, or wait on their client. Nearly all that are stored do neither, and the index of
 * activities leaves them unread. SQLite keeps the order of a cross join.
 */
function selectTurns({ db }: Reader, { tenant }: BlockRow) {
  return db
    .selectFrom("listings")
    .crossJoin("sessions")
    .select(["sessions.tenant", "sessions.id"])
    .where("listings.tenant", "in", tenant === allTenants ? db.selectFrom("tenants").select("id") : [tenant])
    .where("listings.activity", "in", stirring)
    .whereRef("sessions.tenant", "=", "listings.tenant")
    .whereRef("sessions.id", "=", "listings.id")
    .where((row) => row.or([row("status", "!=", "idle"), row(...awaiting)]))
    .orderBy("sessions.id");
}

/** A session's threads, archived or not, that run the blocked agent. */
export async function threadsCovered(reader: Reader, session: SessionRef, { target }: BlockRow): Promise<Thread[]> {
  const { threads, archived } = (await replay(reader, session))?.state ?? {};
  return Object.values({ ...archived, ...threads }).filter(
    ({ spec }) => spec?.agent.type === "saved" && spec.agent.id === target,
  );
}

/** Only a blocked member's own threads stop. Its coordinator is told, and goes on. */
async function memberTurnsCovered(tx: Transaction, block: BlockRow): Promise<{ ref: SessionRef; threads: string[] }[]> {
  if (block.kind !== "agent") return [];
  const sessions = await selectTurns(tx, block).where(mayHaveMember(block)).execute();
  const found = [];
  for (const ref of sessions) {
    const threads = (await threadsCovered(tx, ref, block)).filter(hasTurn).map(({ thread }) => thread);
    if (threads.length > 0) found.push({ ref, threads });
  }
  return found;
}

/**
 * The gateway cuts a blocked tool's running calls by itself. One that waits on the client is out of its sight, so that
 * turn is ended too.
 */
async function turnsCovered(tx: Transaction, block: BlockRow): Promise<SessionRef[]> {
  const { tenant, kind, target } = block;
  if (kind === "host") return [];
  const sessions = selectTurns(tx, block);
  if (namesSessions(kind)) return sessions.where(`sessions.${sessionColumns[kind]}`, "=", target).execute();
  const found: SessionRef[] = [];
  for (const session of await sessions.where(...awaiting).execute()) {
    const threads = Object.values((await replay(tx, session))?.state.threads ?? {});
    const calls = threads.flatMap(({ turn }) => turn.calls.filter(awaitsClient));
    if (calls.some(({ call }) => covers(block, { tenant, tool: call.name }))) found.push(session);
  }
  return found;
}
