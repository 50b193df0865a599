import type { Agent } from "../protocol/agent.ts";
import type { Environment } from "../protocol/environment.ts";
import { ApiError, invalid, notFound } from "../protocol/errors.ts";
import type { MemoryStore } from "../protocol/memory.ts";
import { findResource, listAgentVersions } from "../store/catalog.ts";
import { findFile, type StoredFile } from "../store/files.ts";
import { findSession, type SessionRecord } from "../store/sessions/sessions.ts";
import type { Reader } from "../store/store.ts";

/** Finds what a request names, or answers 404. Given a transaction, each locks what it finds. */

export async function requireAgent(reader: Reader, tenant: string, id: string, version?: number): Promise<Agent> {
  const agent = await findResource(reader, "agents", tenant, id);
  if (!agent) throw notFound("agent", id);
  if (version === undefined || version === agent.version) return agent;
  const [older] = await listAgentVersions(reader, tenant, agent, { newest: version, limit: 1 });
  if (older?.version !== version) throw new ApiError(404, `Agent ${id} has no version ${version}.`);
  return older;
}

export async function requireEnvironment(reader: Reader, tenant: string, id: string): Promise<Environment> {
  const environment = await findResource(reader, "environments", tenant, id);
  if (!environment) throw notFound("environment", id, "environment_not_found");
  return environment;
}

export async function requireSelfHosted(reader: Reader, tenant: string, id: string): Promise<Environment> {
  const environment = await requireEnvironment(reader, tenant, id);
  if (environment.config.type === "self_hosted") return environment;
  throw invalid(`Environment ${id} is not self-hosted, and so has no work queue and no keys.`);
}

export async function requireMemoryStore(reader: Reader, tenant: string, id: string): Promise<MemoryStore> {
  const store = await findResource(reader, "memory_stores", tenant, id);
  if (!store) throw notFound("memory store", id);
  return store;
}

export async function requireSession(reader: Reader, tenant: string, id: string): Promise<SessionRecord> {
  const session = await findSession(reader, { tenant, id });
  if (!session) throw notFound("session", id);
  return session;
}

export async function requireFile(reader: Reader, tenant: string, id: string): Promise<StoredFile> {
  const file = await findFile(reader, tenant, id);
  if (!file) throw notFound("file", id);
  return file;
}

export async function requireOpenSession(reader: Reader, tenant: string, id: string): Promise<SessionRecord> {
  const session = await requireSession(reader, tenant, id);
  if (session.archived_at) throw new ApiError(400, `Session ${id} is archived, and so cannot change.`);
  return session;
}

export function requireAtRest({ id, status, progress }: SessionRecord, action: string): void {
  if (status !== "idle" && status !== "terminated")
    throw invalid(`Cannot ${action} while session ${id} is running. Wait until it is idle, or send user.interrupt.`);
  // Only the end of its call cancels the task.
  if (progress.isDelegating)
    throw invalid(`Cannot ${action} while session ${id} has a remote task under way. Wait, or send user.interrupt.`);
}

export function requireOurSandboxes({ id, settings }: SessionRecord, action: string): void {
  if (settings.self_hosted)
    throw invalid(`Session ${id} cannot ${action}: its environment is self-hosted, so it has no sandbox of Drover's.`);
}

export function requireLive(environment: Environment): Environment {
  if (!environment.archived_at) return environment;
  throw new ApiError(400, `Environment ${environment.id} is archived.`, {
    code: "environment_archived",
    reason: "environment_archived",
  });
}
