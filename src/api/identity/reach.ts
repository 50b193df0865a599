import { ApiError, notFound } from "../../protocol/errors.ts";
import type { Scope } from "../../protocol/identity.ts";
import { agentsOf } from "../../session/threads/common.ts";
import type { StoredFile } from "../../store/files.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { findSession, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { requireFile, requireSession } from "../lookup.ts";
import type { Route } from "../route.ts";

/** How far a key reaches within its tenant. What lies beyond is not found, exactly as another tenant's things are not. */

/** `deed` is the subject of the sentence that refuses it. */
export function requireScope({ scopes }: Caller, scope: Scope, deed: string): void {
  if (!scopes.includes(scope)) throw new ApiError(403, `${deed} needs the scope ${scope}.`);
}

export function reachesSession({ agentIds, environmentId, work }: Caller, session: SessionRecord): boolean {
  return (
    (agentIds?.includes(session.agent_id) ?? true) &&
    (environmentId ?? session.environment_id) === session.environment_id &&
    (work?.sessionId ?? session.id) === session.id
  );
}

export function requireAgentInReach({ agentIds }: Caller, id: string): void {
  if (agentIds && !agentIds.includes(id)) throw notFound("agent", id);
}

/** With the session that it belongs to. An upload has none, and is the whole tenant's. */
export async function requireFileInReach(
  reader: Reader,
  caller: Caller,
  id: string,
): Promise<{ file: StoredFile; session?: SessionRecord }> {
  const { tenant } = caller;
  const file = await requireFile(reader, tenant, id);
  if (!file.metadata.scope) return { file };
  // Read without its lock, which two requests that name each other's files would deadlock on.
  const session = await findSession({ db: reader.db, blobs: reader.blobs }, { tenant, id: file.metadata.scope.id });
  if (!session || !reachesSession(caller, session)) throw notFound("file", id);
  return { file, session };
}

/** Checks all that a request's path names. It costs a key that is not limited nothing. */
export async function requireReach(
  reader: Reader,
  caller: Caller,
  method: Route["method"],
  params: Readonly<Partial<Record<string, string>>>,
): Promise<void> {
  const { tenant, agentIds, environmentId, work } = caller;
  if (!agentIds && !environmentId) return;
  // A worker may still learn that its item has stopped.
  if (work?.isOver && !params.work) throw new ApiError(401, `Work ${work.id} is over, and its token with it.`);

  if (params.agent) requireAgentInReach(caller, params.agent);
  if (params.file) await requireFileInReach(reader, caller, params.file);
  if (params.session && !reachesSession(caller, await requireSession(reader, tenant, params.session)))
    throw notFound("session", params.session);
  if (environmentId && params.environment && params.environment !== environmentId)
    throw notFound("environment", params.environment, "environment_not_found");
  if (!work) return;

  if (params.work && params.work !== work.id) throw notFound("work item", params.work);
  if (!params.store && !params.skill) return;
  const { stores, agent } = (await requireSession(reader, tenant, work.sessionId)).settings;
  const skills = agentsOf(agent).flatMap((each) => each.skills);
  if (params.skill && !skills.some(({ skill_id }) => skill_id === params.skill)) throw notFound("skill", params.skill);
  if (!params.store) return;
  const mounted = stores.find(({ memory_store_id }) => memory_store_id === params.store);
  if (!mounted) throw notFound("memory store", params.store);
  if (method !== "GET" && mounted.access !== "read_write")
    throw new ApiError(403, `Session ${work.sessionId} may only read memory store ${params.store}.`);
}
