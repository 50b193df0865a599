import { limits } from "../../protocol/limits.ts";
import type { Holder, QuotaName } from "../../protocol/quotas.ts";
import { findResource } from "../../store/catalog.ts";
import { findSession } from "../../store/sessions/sessions.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import type { Call, Route } from "../route.ts";

/**
 * The routes that add to what a quota counts, by their paths. Each is refused before its body is read if nothing is left,
 * and, if it is one transaction, undone if what it added does not fit. Whatever makes a session also asks `Quotas.admitSession`, for its end user.
 */
const draws: Readonly<Record<string, readonly QuotaName[]>> = {
  "/v1/sessions": ["sessions"],
  "/v1/dreams": ["sessions", "sandboxes", "storage_bytes"],
  "/drover/v1/session_imports": ["sessions", "storage_bytes"],
  "/drover/v1/sessions/:session/fork": ["sessions", "storage_bytes"],
  "/drover/v1/sessions/:session/sandboxes": ["sandboxes"],
  "/drover/v1/sessions/:session/handoffs": ["storage_bytes"],
  "/drover/v1/sessions/:session/blackboard/:key": ["storage_bytes"],
  "/drover/v1/sessions/:session/workspace": ["storage_bytes"],
  "/v1/sessions/:session/resources": ["storage_bytes"],
  "/v1/files": ["storage_bytes"],
  "/v1/skills": ["storage_bytes"],
  "/v1/skills/:skill/versions": ["storage_bytes"],
  "/v1/memory_stores/:store/memories": ["storage_bytes"],
  "/v1/memory_stores/:store/memories/:memory": ["storage_bytes"],
  "/drover/v1/imports/memory_stores": ["storage_bytes"],
  "/drover/v1/imports/skill_versions": ["storage_bytes"],
  "/drover/v1/images": ["storage_bytes"],
  "/drover/v1/environments/:environment/builds": ["storage_bytes"],
};

type Asking = Pick<Call<string, unknown, unknown>, "admission" | "store" | "tenant"> & {
  readonly params: Readonly<Record<string, string>>;
};

function drawsOf({ method, path }: Route): readonly QuotaName[] | undefined {
  return method === "POST" || method === "PUT" ? draws[path] : undefined;
}

export async function requireRoomFor(route: Route, call: Asking, { headers }: Request): Promise<void> {
  // Only the body says whether a sandbox is new, or is shared and counts already.
  const needs = drawsOf(route)?.filter((name) => name !== "sandboxes");
  const { quotas } = call.admission;
  if (!needs || !quotas.mayBind(call.tenant, needs)) return;
  // A repeat must get its first reply, also if that took the last place. `withinQuotas` still checks one that is none.
  if (headers.has("idempotency-key") && !("handle" in route)) return;
  const bytes = route.path === "/v1/files" ? Number(headers.get("content-length")) - limits.formOverheadBytes : 0;
  await quotas.require(call.store, await holderOf(call.store, call), { needs, bytes: Math.max(bytes, 0) });
}

/** The same route, whose change commits only if it fits. One with transactions of its own asks in those. */
export function withinQuotas(route: Route): Route {
  const took = drawsOf(route);
  if (!took || "handle" in route) return route;
  const fitting = async (call: Asking, tx: Transaction, reply: object) => {
    const { quotas } = call.admission;
    if (quotas.mayBind(call.tenant, took)) await quotas.require(tx, await holderOf(tx, call), { took });
    return reply;
  };
  if ("change" in route)
    return { ...route, change: async (call, tx) => fitting(call, tx, await route.change(call, tx)) };
  return {
    ...route,
    async stage(call) {
      const staged = await route.stage(call);
      return { ...staged, change: async (tx) => fitting(call, tx, await staged.change(tx)) };
    },
  };
}

async function holderOf({ db, blobs }: Reader, { tenant, params: { session, store } }: Asking): Promise<Holder> {
  const owner = session
    ? await findSession({ db, blobs }, { tenant, id: session })
    : store
      ? (await findResource({ db, blobs }, "memory_stores", tenant, store))?.drover
      : undefined;
  return { tenant, end_user: owner?.end_user ?? null };
}
