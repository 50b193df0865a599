import type { Dream } from "../../protocol/dream.ts";
import type { Stop } from "../../protocol/stop.ts";
import { timestamp } from "../../protocol/time.ts";
import { findResource, listResources, saveResource } from "../catalog.ts";
import { readLog } from "../log.ts";
import type { Listing } from "../paging.ts";
import { findSession, type SessionRecord } from "../sessions/sessions.ts";
import type { Reader, Transaction } from "../store.ts";

/** A dream's status is a view of its session's log: it ends where that session's first turn does. */
export async function current(reader: Reader, tenant: string, dream: Dream): Promise<Dream> {
  const session = dream.ended_at
    ? undefined
    : await findSession({ db: reader.db, blobs: reader.blobs }, { tenant, id: dream.session_id });
  if (!session) return dream;
  const usage = session.progress.spent.tokens;
  for await (const { fact, at } of readLog(reader, session, { type: "thread.stopped" })) {
    const ending = fact.type === "thread.stopped" && endingOf(fact.stop);
    if (ending) return { ...dream, ...ending, usage, ended_at: timestamp(at) };
  }
  return { ...dream, usage, status: session.progress.phase === "init" ? "pending" : "running" };
}

function endingOf(stop: Stop): Pick<Dream, "status" | "error"> | undefined {
  switch (stop.reason) {
    case "end_turn":
      return { status: "completed", error: null };
    case "interrupted":
      return { status: "canceled", error: null };
    case "failed":
      return { status: "failed", error: { type: stop.error.kind, message: stop.error.message } };
    case "refusal":
    case "output_limit":
      return { status: "failed", error: { type: stop.reason, message: "The model stopped before it had finished." } };
    default:
      return undefined;
  }
}

/** Keeps what a session's log says of its dream, before the session is deleted. */
export async function outliveSession(tx: Transaction, { tenant, settings }: SessionRecord, now: number): Promise<void> {
  const stored = settings.dream && (await findResource(tx, "dreams", tenant, settings.dream.id));
  if (!stored) return;
  const dream = await current(tx, tenant, stored);
  await saveResource(
    tx,
    "dreams",
    tenant,
    dream.ended_at ? dream : { ...dream, status: "canceled", ended_at: timestamp(now) },
  );
}

/** The dreams of a listing, as they are now, that `wanted` accepts. */
export async function listDreams(
  reader: Reader,
  tenant: string,
  listing: Listing,
  wanted: (dream: Dream) => boolean,
): Promise<Dream[]> {
  const found: Dream[] = [];
  for (let { after } = listing; found.length < listing.limit; ) {
    const stored = await listResources(reader, "dreams", tenant, { ...listing, after });
    const last = stored.at(-1);
    if (!last) break;
    for (const dream of stored) found.push(...[await current(reader, tenant, dream)].filter(wanted));
    after = { created_at: Date.parse(last.created_at), id: last.id };
  }
  return found.slice(0, listing.limit);
}
