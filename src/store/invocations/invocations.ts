import { sql } from "kysely";
import type { FileMetadata } from "../../protocol/files.ts";
import { idPattern, type SessionRef } from "../../protocol/ids.ts";
import { hasEnded, type Invocation, type InvocationState } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import type { InvocationView } from "../../session/invocation.ts";
import type { Reader, Transaction } from "../store.ts";

const viewIn = ({ body }: { body: string }) => JSON.parse(body) as InvocationView;

function rowsOf({ db }: Reader, tenant: string) {
  return db.selectFrom("invocations").where("tenant", "=", tenant);
}

export async function findInvocation(reader: Reader, tenant: string, id: string): Promise<InvocationView | undefined> {
  if (!idPattern.test(id)) return undefined;
  const row = await rowsOf(reader, tenant).select("body").where("id", "=", id).executeTakeFirst();
  return row && viewIn(row);
}

/** A session has at most one that has not ended. */
export async function findOpenInvocation(reader: Reader, session: SessionRef): Promise<InvocationView | undefined> {
  const ofSession = rowsOf(reader, session.tenant).select("body").where("session_id", "=", session.id);
  const row = await ofSession.where("ended_at", "is", null).executeTakeFirst();
  return row && viewIn(row);
}

/** The caller has locked the session. */
export async function saveInvocation({ db }: Transaction, tenant: string, view: InvocationView): Promise<void> {
  const { invocation } = view;
  const { id, session_id, agent_id, instance_id, key_id, state } = invocation;
  const updated_at = Date.parse(invocation.updated_at);
  const changing = {
    state,
    updated_at,
    ended_at: hasEnded(invocation) ? updated_at : null,
    body: JSON.stringify(view),
  };
  await db
    .insertInto("invocations")
    .values({
      tenant,
      id,
      session_id,
      agent_id,
      instance_id,
      key_id,
      session_name: invocation.session_name,
      card_version: invocation.abilities?.card_version ?? null,
      created_at: Date.parse(invocation.created_at),
      ...changing,
    })
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .execute();
}

/** Open ones whose logs have yet to hear of their agent's present card. */
export function listUntold({ db }: Reader, limit: number) {
  return db
    .selectFrom("invocations")
    .innerJoin("abilities", (join) =>
      join
        .onRef("abilities.tenant", "=", "invocations.tenant")
        .onRef("abilities.agent_id", "=", "invocations.agent_id"),
    )
    .select(["invocations.tenant", "id", "session_id", "invocations.agent_id"])
    .where("ended_at", "is", null)
    .whereRef("invocations.card_version", "<>", "abilities.card_version")
    .limit(limit)
    .execute();
}

/** Returns whether this version is news to it. */
export async function markTold(
  { db }: Transaction,
  tenant: string,
  id: string,
  card_version: string,
): Promise<boolean> {
  const { numUpdatedRows } = await db
    .updateTable("invocations")
    .set({ card_version })
    .where((row) => row.and({ tenant, id }))
    .where("ended_at", "is", null)
    .where("card_version", "<>", card_version)
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

export async function findByMessage(reader: Reader, tenant: string, digest: string) {
  const row = await reader.db
    .selectFrom("invocation_messages")
    .select("invocation_id")
    .where((each) => each.and({ tenant, digest }))
    .executeTakeFirst();
  return row && findInvocation(reader, tenant, row.invocation_id);
}

export async function rememberMessage({ db }: Transaction, tenant: string, digest: string, invocation_id: string) {
  await db.insertInto("invocation_messages").values({ tenant, digest, invocation_id }).execute();
}

export interface InvocationFilter {
  readonly keyId?: string;
  /** Any of these. */
  readonly agentIds?: readonly string[];
  readonly sessionId?: string;
  readonly sessionName?: string;
  readonly state?: InvocationState;
  readonly isOpen?: true;
  readonly updatedSince?: number;
}

function matching(reader: Reader, tenant: string, filter: InvocationFilter) {
  const { keyId, agentIds, sessionId, sessionName, state, isOpen = false, updatedSince } = filter;
  return rowsOf(reader, tenant)
    .where((row) => row.and({ key_id: keyId, session_id: sessionId, session_name: sessionName, state }))
    .$if(agentIds !== undefined, (query) => query.where("agent_id", "in", ["", ...(agentIds ?? [])]))
    .$if(isOpen, (query) => query.where("ended_at", "is", null))
    .$if(updatedSince !== undefined, (query) => query.where("updated_at", ">=", updatedSince ?? 0));
}

/** The one whose state changed last comes first. */
export async function listInvocations(
  reader: Reader,
  tenant: string,
  filter: InvocationFilter,
  { limit, after }: { limit: number; after?: { updated_at: number; id: string } },
): Promise<InvocationView[]> {
  const all = matching(reader, tenant, filter).select("body");
  const rest = after ? all.where(sql<boolean>`(updated_at, id) < (${after.updated_at}, ${after.id})`) : all;
  return (await rest.orderBy("updated_at", "desc").orderBy("id", "desc").limit(limit).execute()).map(viewIn);
}

export async function countInvocations(reader: Reader, tenant: string, filter: InvocationFilter): Promise<number> {
  const query = matching(reader, tenant, filter).select(({ fn }) => fn.countAll<number>().as("total"));
  return (await query.executeTakeFirstOrThrow()).total;
}

/** The session's outputs that were written during an invocation, and have not been replaced since. */
export async function outputsOf({ db }: Reader, tenant: string, invocation: Invocation): Promise<FileMetadata[]> {
  const rows = await db
    .selectFrom("files")
    .select("body")
    .where((row) => row.and({ tenant, session_id: invocation.session_id }))
    .where("output_path", "is not", null)
    .where("created_at", ">=", Date.parse(invocation.created_at))
    .$if(hasEnded(invocation), (query) => query.where("created_at", "<=", Date.parse(invocation.updated_at)))
    .orderBy("output_path")
    .limit(limits.invocationOutputsMax)
    .execute();
  return rows.map(({ body }) => JSON.parse(body) as FileMetadata);
}
