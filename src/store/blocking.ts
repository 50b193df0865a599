import { type Block, ownActor } from "../protocol/audit.ts";
import type { Change } from "../protocol/entries.ts";
import { invalid } from "../protocol/errors.ts";
import { newId, type SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { awaitsClient } from "../session/state.ts";
import { appendRecords } from "./audit.ts";
import { appendOfSession } from "./audit-sessions.ts";
import { allTenants, covers, reasonOf } from "./blocks.ts";
import { enqueue, newItems, readInbox } from "./inbox.ts";
import { replay } from "./replay.ts";
import { findSession, type SessionRecord } from "./sessions.ts";
import type { Reader, Transaction } from "./store.ts";
import type { BlockRow } from "./tables/audit.ts";

/** Adding and removing blocks. */

/** `tenant` is the caller's own, whose trail tells of the change. */
interface By {
  readonly tenant: string;
  readonly actor: string;
  readonly now: number;
}

/** The column by which a block of each of these kinds names whole sessions. */
export const sessionColumns = { session: "id", agent: "agent_id", key: "key_id" } as const;

export function namesSessions(kind: BlockRow["kind"]): kind is keyof typeof sessionColumns {
  return kind in sessionColumns;
}

export function toBlock({ tenant, created_at, enforced_at, ...rest }: BlockRow): Block {
  return {
    type: "block",
    ...rest,
    all_tenants: tenant === allTenants,
    created_at: new Date(created_at).toISOString(),
    enforced_at: enforced_at === null ? null : new Date(enforced_at).toISOString(),
  };
}

export function selectBlocks({ db }: Reader, tenants: readonly string[]) {
  return db.selectFrom("blocks").selectAll().where("tenant", "in", tenants);
}

/** The turns that it ends are interrupted in the same transaction. Blocking the same thing again changes nothing. */
export async function addBlock(
  tx: Transaction,
  by: By,
  wanted: Pick<BlockRow, "tenant" | "kind" | "target" | "note">,
): Promise<BlockRow> {
  const others = await selectBlocks(tx, [wanted.tenant]).execute();
  const same = others.find(({ kind, target }) => kind === wanted.kind && target === wanted.target);
  if (same) return same;
  if (others.length >= limits.blocksPerTenantMax)
    throw invalid(`There can be ${limits.blocksPerTenantMax} blocks at most. Remove some first.`);
  const block = { id: newId("blk"), ...wanted, created_by: by.actor, created_at: by.now, enforced_at: null };
  await tx.db.insertInto("blocks").values(block).execute();

  const interrupted: SessionRecord[] = [];
  for (const ref of await turnsCovered(tx, block)) {
    const session = await findSession(tx, ref);
    if (!session || session.archived_at) continue;
    const items = newItems(interruption(block), { actor: ownActor, now: by.now });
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

function interruption(block: BlockRow): Change[] {
  const message = `The turn was stopped, as ${reasonOf(block)}.`;
  return [
    { type: "session.warned", warning: { type: "unknown_error", cause: "blocked", message } },
    { type: "user.interrupt" },
  ];
}

/**
 * The gateway cuts a blocked tool's running calls by itself. One that waits on the client is out of its sight, so that
 * turn is ended too.
 */
async function turnsCovered(tx: Transaction, block: BlockRow): Promise<SessionRef[]> {
  const { tenant, kind, target } = block;
  if (kind === "host") return [];
  const sessions = tx.db
    .selectFrom("sessions")
    .select(["tenant", "id"])
    .$if(tenant !== allTenants, (query) => query.where("tenant", "=", tenant))
    .where("archived_at", "is", null)
    .orderBy("id");
  const awaiting = ["progress", "like", '%"awaited":[{%'] as const;
  if (namesSessions(kind)) {
    return sessions
      .where(sessionColumns[kind], "=", target)
      .where((row) => row.or([row("status", "!=", "idle"), row(...awaiting)]))
      .execute();
  }
  const found: SessionRef[] = [];
  for (const session of await sessions.where(...awaiting).execute()) {
    const threads = Object.values((await replay(tx, session))?.state.threads ?? {});
    const calls = threads.flatMap(({ turn }) => turn.calls.filter(awaitsClient));
    if (calls.some(({ call }) => covers(block, { tenant, tool: call.name }))) found.push(session);
  }
  return found;
}
