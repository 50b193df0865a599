import { z } from "zod";
import type { PublishedCard } from "../../protocol/a2a/wire.ts";
import { type Invocation, invocationStates } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import { publishedCard } from "../a2a/cards.ts";
import { id, pageSize } from "../query.ts";
import { route } from "../route.ts";
import { invocationCursor, pageOfInvocations } from "./page.ts";
import { publishedAgents } from "./published.ts";

/** What the owner sees of its published agents and their callers. */
export const invocationRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/cards",
    summary: "List the cards of published agents",
    async handle(call): Promise<{ data: PublishedCard[] }> {
      const data: PublishedCard[] = [];
      for (const agent of await publishedAgents(call.store, call))
        data.push(await publishedCard(call, call.tenant, agent));
      return { data };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/invocations",
    summary: "List the work that callers have given to agents",
    query: z.strictObject({
      agent_id: id.optional(),
      session_id: id.optional(),
      key_id: id.optional(),
      state: z.enum(invocationStates).optional(),
      limit: pageSize(limits.pageSizeMax, 20),
      page: invocationCursor,
    }),
    async handle({ store, tenant, agentIds, query }): Promise<{ data: Invocation[]; next_page: string | null }> {
      const { agent_id, session_id: sessionId, key_id: keyId, state, limit, page: after } = query;
      const agents = agent_id ? [agent_id].filter((each) => agentIds?.includes(each) ?? true) : agentIds;
      const filter = { agentIds: agents, sessionId, keyId, state };
      const { views, next_page } = await pageOfInvocations(store, tenant, filter, { limit, after });
      return { data: views.map(({ invocation }) => invocation), next_page };
    },
  }),
];
