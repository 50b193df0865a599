import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Change, FactOf } from "../../protocol/entries.ts";
import { endUser } from "../../protocol/fields.ts";
import {
  type Session,
  type SessionUpdate,
  sessionCreate,
  sessionStatuses,
  sessionUpdate,
} from "../../protocol/session.ts";
import type { Settings } from "../../protocol/settings.ts";
import { timestamp } from "../../protocol/time.ts";
import { usageOf } from "../../session/budget.ts";
import { phaseSeen } from "../../session/progress.ts";
import { readInbox, seenWith } from "../../store/inbox.ts";
import { outliveSession } from "../../store/memory/dreams.ts";
import { deleteSession, listSessions, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { Transaction } from "../../store/store.ts";
import { requireAtRest, requireOpenSession, requireSession } from "../lookup.ts";
import { byAgeQuery, id, listOf, order, pageByAge, positive } from "../query.ts";
import { route } from "../route.ts";
import { submitChanges } from "../sandboxes/attach.ts";
import { requireRaise } from "./budgets.ts";
import { mergeMetadata, normaliseTools, patched, updatedText } from "./normalise.ts";
import { resourcesOf } from "./resources.ts";
import { requireSound } from "./soundness.ts";
import { requireSamePolicy, stageSession } from "./start.ts";

export function sessionView(session: SessionRecord, now: number): Session {
  const { agent, environment_id, title, metadata, budget, limits, sandboxes, forked_from = null } = session.settings;
  const { vault_ids, owner, purpose = null, expires_at } = session.settings;
  const usage = usageOf(session.progress.spent);
  const duration_seconds = Math.max((session.archived_at ?? now) - session.created_at, 0) / 1000;
  return {
    type: "session",
    id: session.id,
    status: session.status,
    title,
    metadata,
    agent,
    environment_id,
    usage,
    stats: { active_seconds: usage.active_seconds, duration_seconds },
    async_tools: { type: "disabled" },
    budget,
    outcome_evaluations: [...session.progress.outcomes],
    resources: resourcesOf(session.settings),
    vault_ids,
    deployment_id: session.settings.deployment_id ?? null,
    drover: {
      activity: session.activity,
      phase: phaseSeen(session.progress, session.status),
      limits,
      sandboxes: sandboxes.map(({ name, id, environment_id }) => ({ name, id, environment_id })),
      forked_from,
      imported_from: session.settings.imported_from?.session_id ?? null,
      ...owner,
      purpose,
      priority: session.priority,
      marks: session.progress.marks,
      thread_count: session.progress.threads,
      suspension: session.progress.suspension,
      expires_at: expires_at === undefined ? null : timestamp(expires_at),
    },
    created_at: timestamp(session.created_at),
    updated_at: timestamp(session.updated_at),
    archived_at: timestamp(session.archived_at),
  };
}

function changedSettings(before: Settings, params: SessionUpdate): FactOf<"session.updated">["settings"] {
  const { tools, mcp_servers = before.agent.mcp_servers } = params.agent ?? {};
  const title = updatedText(before.title, params.title);
  const metadata = mergeMetadata(before.metadata, params.metadata);
  const agent = { ...before.agent, mcp_servers, ...(tools && { tools: normaliseTools(tools, "agent.tools") }) };
  const { budget = before.budget } = params;
  const limits = patched(before.limits, params.drover?.limits);
  return {
    ...(!isDeepStrictEqual(budget, before.budget) && { budget }),
    ...(!isDeepStrictEqual(limits, before.limits) && { limits }),
    ...(title !== before.title && { title }),
    ...(!isDeepStrictEqual(metadata, before.metadata) && { metadata }),
    ...(!isDeepStrictEqual(agent, before.agent) && { agent }),
  };
}

export async function submit(
  tx: Transaction,
  session: SessionRecord,
  by: { actor: string; now: number },
  changes: Change[],
) {
  return sessionView(await submitChanges(tx, session, by, changes), by.now);
}

export const sessionRoutes = [
  route({
    method: "POST",
    path: "/v1/sessions",
    summary: "Start a session",
    body: sessionCreate,
    hot: true,
    async stage(call) {
      const staged = await stageSession(call, call.body);
      return { ...staged, change: async (tx) => sessionView(await staged.change(tx), call.now) };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions",
    summary: "List sessions",
    query: byAgeQuery
      .extend({
        order: order.optional(),
        agent_id: id.optional(),
        agent_version: positive.optional(),
        statuses: listOf(z.enum(sessionStatuses)),
        deployment_id: id.optional(),
        memory_store_id: id.optional(),
        end_user: endUser.optional(),
      })
      .refine((query) => query.agent_id || !query.agent_version, {
        path: ["agent_version"],
        message: "needs agent_id",
      }),
    handle({ store, tenant, agentIds, query, now }) {
      const filter = {
        agentIds,
        endUser: query.end_user,
        agentId: query.agent_id,
        agentVersion: query.agent_version,
        deploymentId: query.deployment_id,
        statuses: query.statuses,
        storeId: query.memory_store_id,
      };
      return pageByAge(query, async (listing) => {
        const sessions = await listSessions(store, tenant, filter, listing);
        return sessions.map((session) => sessionView(session, now));
      });
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session",
    summary: "Get a session",
    async handle({ store, tenant, params, now }) {
      const seen = await requireSession(store, tenant, params.session);
      const waiting = await readInbox(store, seen);
      // An item that has left the inbox meanwhile is in the session by now.
      const session = seen.due_at === null ? seen : await requireSession(store, tenant, seen.id);
      return sessionView(seenWith(session, waiting), now);
    },
  }),
  route({
    method: "POST",
    path: "/v1/sessions/:session",
    summary: "Update a session",
    body: sessionUpdate,
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      const settings = changedSettings(session.settings, call.body);
      if (settings.agent) requireSamePolicy(call, session.settings.agent, settings.agent);
      if (call.body.budget) requireRaise(session, call.body.budget);
      if (settings.agent) requireAtRest(session, "change the agent");
      if (settings.agent) await requireSound(settings.agent, call, "agent.");
      return submit(tx, session, call, Object.keys(settings).length > 0 ? [{ type: "session.updated", settings }] : []);
    },
  }),
  route({
    method: "POST",
    path: "/v1/sessions/:session/archive",
    summary: "Archive a session that is at rest",
    async change(call, tx) {
      const session = await requireSession(tx, call.tenant, call.params.session);
      requireAtRest(session, "archive");
      return submit(tx, session, call, session.archived_at ? [] : [{ type: "session.archived" }]);
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/sessions/:session",
    summary: "Delete a session, with its log and files",
    async change({ tenant, actor, params, now }, tx) {
      const session = await requireSession(tx, tenant, params.session);
      requireAtRest(session, "delete");
      await outliveSession(tx, session, now);
      await deleteSession(tx, session, { cause: "request", actor, now });
      return { type: "session_deleted", id: session.id };
    },
  }),
];
