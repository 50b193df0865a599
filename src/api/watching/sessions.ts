import { z } from "zod";
import { activities } from "../../protocol/activity.ts";
import { endUser, metadataKey, metadataValue } from "../../protocol/fields.ts";
import { limits } from "../../protocol/limits.ts";
import type { SessionSummary } from "../../protocol/listing.ts";
import { approvalsOf } from "../../store/sessions/approvals.ts";
import { searchListings } from "../../store/sessions/listings.ts";
import { findSessions, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { ApprovalRow } from "../../store/tables/lists.ts";
import { sessionView } from "../managed/sessions.ts";
import { byAgeQuery, id, listOf, order, type Page, pageOfRows } from "../query.ts";
import { route } from "../route.ts";
import { agentsInView } from "./agents.ts";

function summaryOf(session: SessionRecord, approvals: readonly ApprovalRow[], now: number): SessionSummary {
  const { agent, drover, ...view } = sessionView(session, now);
  const { microcents } = session.progress.spent;
  return {
    type: "session_summary",
    id: view.id,
    status: view.status,
    title: view.title,
    metadata: view.metadata,
    agent: { id: agent.id, version: agent.version, name: agent.name },
    environment_id: view.environment_id,
    usage: view.usage,
    cost: microcents === null ? null : microcents / 1e8,
    approvals: approvals.map((row) => ({ id: row.id, kind: row.kind, tool: row.tool })),
    drover: {
      activity: drover.activity,
      phase: drover.phase,
      end_user: drover.end_user,
      forked_from: drover.forked_from,
    },
    created_at: view.created_at,
    updated_at: view.updated_at,
    archived_at: view.archived_at,
  };
}

export const searchRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions",
    summary: "Search and filter sessions",
    query: byAgeQuery
      .extend({
        order: order.optional(),
        search: z.string().max(limits.sessionSearchCharsMax).optional(),
        activities: listOf(z.enum(activities)),
        agent_id: id.optional(),
        end_user: endUser.optional(),
        metadata_key: metadataKey.optional(),
        metadata_value: metadataValue.optional(),
      })
      .refine((query) => query.metadata_key || !query.metadata_value, {
        path: ["metadata_value"],
        message: "needs metadata_key",
      }),
    async handle(call): Promise<Page<SessionSummary>> {
      const { store, tenant, query, now } = call;
      const search = {
        text: query.search,
        activities: query.activities,
        agentIds: agentsInView(call, query.agent_id),
        endUser: query.end_user,
        metadata: query.metadata_key ? { key: query.metadata_key, value: query.metadata_value } : undefined,
      };
      // Whoever names activities has said whether `terminated` is among them.
      const include_archived = query.include_archived || query.activities !== undefined;
      const page = await pageOfRows({ ...query, include_archived }, (listing) =>
        searchListings(store, tenant, search, listing),
      );
      const ids = page.data.map((key) => key.id);
      const approvals = Map.groupBy(await approvalsOf(store, tenant, ids), (row) => row.session_id);
      const sessions = await findSessions(store, tenant, ids);
      return { ...page, data: sessions.map((session) => summaryOf(session, approvals.get(session.id) ?? [], now)) };
    },
  }),
];
