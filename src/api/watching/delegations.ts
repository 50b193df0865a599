import { z } from "zod";
import {
  type Delegation,
  type DelegationPage,
  delegationStates,
  delegationStatusOf,
} from "../../protocol/delegation.ts";
import { timestamp } from "../../protocol/time.ts";
import { findEntry } from "../../store/log.ts";
import { type DelegationFilter, listDelegations } from "../../store/sessions/delegations.ts";
import { findSessions } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { requireSession } from "../lookup.ts";
import { byAgeQuery, id, order, pageOfRows } from "../query.ts";
import { route } from "../route.ts";
import { agentsInView } from "./agents.ts";

const listQuery = byAgeQuery
  .pick({ limit: true, page: true })
  .extend({ order: order.default("desc"), state: z.enum(delegationStates).optional() });

async function pageOf(
  reader: Reader,
  tenant: string,
  query: z.infer<typeof listQuery>,
  filter: DelegationFilter,
): Promise<DelegationPage> {
  const page = await pageOfRows(query, (listing) =>
    listDelegations(reader, tenant, { ...filter, state: query.state }, listing),
  );
  const sessions = await findSessions(reader, tenant, [...new Set(page.data.map((row) => row.session_id))]);
  const data: Delegation[] = [];
  for (const row of page.data) {
    const session = sessions.find((each) => each.id === row.session_id);
    const entry = session && (await findEntry(reader, session, row.entry_id));
    if (!session || entry?.fact.type !== "delegation.progressed") continue;
    const { title, agent } = session.settings;
    data.push({
      type: "delegation",
      ...delegationStatusOf(entry.fact.delegation),
      session: { id: session.id, title },
      agent: { id: agent.id, name: agent.name },
      thread_id: entry.thread,
      created_at: timestamp(row.created_at),
      updated_at: timestamp(entry.at),
    });
  }
  return { data, next_page: page.next_page };
}

export const delegationRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/delegations",
    summary: "List the tasks that sessions have given to remote agents, newest first",
    query: listQuery.extend({ agent_id: id.optional() }),
    handle: (call): Promise<DelegationPage> =>
      pageOf(call.store, call.tenant, call.query, { agentIds: agentsInView(call, call.query.agent_id) }),
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/delegations",
    summary: "List the tasks that a session has given to remote agents, newest first",
    query: listQuery,
    handle: async ({ store, tenant, params, query }): Promise<DelegationPage> =>
      pageOf(store, tenant, query, { sessionId: (await requireSession(store, tenant, params.session)).id }),
  }),
];
