import { z } from "zod";
import { limits } from "../../protocol/limits.ts";
import { type MemoryView, memoryLimits, memoryView } from "../../protocol/memory.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { StoreRef, Writing } from "../../store/memory/rows.ts";
import type { Reader } from "../../store/store.ts";
import { requireMemoryStore, requireSession } from "../lookup.ts";
import { pageSize } from "../query.ts";
import { marksAtWork } from "../work/sessions.ts";

/** What the routes inside a store share. */

interface StoreCall extends Caller {
  readonly params: { readonly store: string };
  readonly now: number;
}

export async function storeOf(reader: Reader, { tenant, params }: StoreCall): Promise<StoreRef> {
  return { tenant, storeId: (await requireMemoryStore(reader, tenant, params.store)).id };
}

/** A worker writes as its session, and with that session's marks. */
export async function writingOf(reader: Reader, { tenant, params, actor, work, now }: StoreCall): Promise<Writing> {
  const place = { tenant, storeId: params.store, now };
  if (!work) return { ...place, by: { type: "api_actor", api_key_id: actor } };
  const session = await requireSession(reader, tenant, work.sessionId);
  return { ...place, by: { type: "session_actor", session_id: session.id }, marks: await marksAtWork(reader, session) };
}

export function viewQuery(usual: MemoryView) {
  return z.strictObject({ view: memoryView.default(usual) });
}

export const listQuery = viewQuery("basic").extend({ limit: pageSize(limits.pageSizeMax, 20) });

export function pageSizeOf({ view, limit }: z.infer<typeof listQuery>): number {
  return view === "full" ? Math.min(limit, memoryLimits.fullPageSizeMax) : limit;
}
