import { z } from "zod";
import { invalid } from "../../protocol/errors.ts";
import { readInbox } from "../../store/inbox.ts";
import { usersOf } from "../../store/sandboxes/sandboxes.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { requireOurSandboxes, requireSession } from "../lookup.ts";
import type { Call } from "../route.ts";
import { requireAttachableFile } from "./attaching.ts";
import { requireScope } from "./reach.ts";

/** What a route's scope alone would let by. A guard runs once the body is checked, before the route. */
export type Guard = (call: Call<string, unknown, unknown>) => Promise<void>;

/** It is from the moment that the suspension is in its inbox. */
export async function isSuspended(reader: Reader, session: SessionRecord): Promise<boolean> {
  const waiting = await readInbox(reader, session);
  return session.progress.suspension !== null || waiting.some(({ change }) => change.type === "session.suspended");
}

const inSession = z.object({ session: z.string() });

function sessionOf({ store, tenant, params }: Parameters<Guard>[0]): Promise<SessionRecord> {
  return requireSession(store, tenant, inSession.parse(params).session);
}

/** A fork is a new session that has all that its origin was given, but for its suspension. */
export const forking: Guard = async (call) => {
  const origin = await sessionOf(call);
  if (origin.settings.vault_ids.length > 0) requireScope(call, "vaults:use", "Forking a session that has vaults");
  if (await isSuspended(call.store, origin)) requireScope(call, "sessions:approve", "Forking a suspended session");
};

/** A bundle holds more than the session's own routes show. */
export const exporting: Guard = async (call) => {
  for (const scope of ["agents:read", "environments:read", "files:read"] as const)
    requireScope(call, scope, "Exporting a session");
};

export const rewinding: Guard = async (call) => {
  const session = await sessionOf(call);
  if (await isSuspended(call.store, session)) requireScope(call, "sessions:approve", "Rewinding a suspended session");
  if (!call.agentIds) return;
  // The route refuses this too, but names the other session, which may be another agent's.
  const users = await usersOf(
    call.store,
    call.tenant,
    session.settings.sandboxes.map(({ id }) => id),
  );
  if (users.some(({ id }) => id !== session.id))
    throw invalid("Cannot rewind while a sandbox is shared. Fork instead.");
};

export const addingFile: Guard = async (call) => {
  const session = await sessionOf(call);
  requireOurSandboxes(session, "take a file");
  const { file_id } = z.object({ file_id: z.string() }).parse(call.body);
  await requireAttachableFile(call.store, call, session.end_user, file_id);
};

/** A drill asks the agent's MCP servers for their tools, with the credentials of the vaults that it is given. */
export const drilling: Guard = async (call) => {
  const { vault_ids } = z.object({ vault_ids: z.array(z.string()).nullish() }).parse(call.body);
  if (vault_ids?.length) requireScope(call, "vaults:use", "A drill with vaults");
};

/** A worker writes as its session. Nothing here can end its commands, but what they leave must reach no other session. */
export const writingMemory: Guard = async ({ store, blocks, tenant, work }) => {
  if (work) requireUnblocked(blocks, await requireSession(store, tenant, work.sessionId), "change memories");
};
