import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Models } from "../../models/models.ts";
import { type Agent, type AgentCreate, type AgentUpdate, agentCreate, agentUpdate } from "../../protocol/agent.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import { listAgentVersions, listResources, saveAgentVersion, saveResource } from "../../store/catalog.ts";
import { archiveDeploymentsOf } from "../deployments/archive.ts";
import { terminateInstancesOf } from "../instances/terminate.ts";
import { requirePublishable } from "../invocations/published.ts";
import { requireAgent } from "../lookup.ts";
import { byAgeQuery, cursor, encodeCursor, pageByAge, pageSize, positive } from "../query.ts";
import { route } from "../route.ts";
import { requireVersions } from "../skills/versions.ts";
import { asVersion, sessionAgentOf, withMultiagent } from "./multiagent.ts";
import {
  asArchived,
  mergeMetadata,
  normaliseExtras,
  normaliseModel,
  normaliseSkills,
  normaliseTools,
  updatedText,
} from "./normalise.ts";
import { requireSound } from "./soundness.ts";

export function newAgent(params: AgentCreate, models: Models, now: number): Agent {
  return {
    type: "agent",
    id: newId("agent"),
    version: 1,
    name: params.name,
    description: params.description || null,
    model: normaliseModel(params.model, models, "model"),
    system: params.system || null,
    tools: normaliseTools(params.tools ?? [], "tools"),
    mcp_servers: params.mcp_servers ?? [],
    skills: normaliseSkills(params.skills),
    multiagent: null,
    execution_identity: { type: "service_account" },
    drover: normaliseExtras({}, params.drover, models, "drover"),
    metadata: params.metadata ?? {},
    created_at: timestamp(now),
    updated_at: timestamp(now),
    archived_at: null,
  };
}

function updated(agent: Agent, params: AgentUpdate, models: Models): Agent {
  return {
    ...agent,
    name: params.name ?? agent.name,
    description: updatedText(agent.description, params.description),
    model: params.model ? normaliseModel(params.model, models, "model", agent.model) : agent.model,
    system: updatedText(agent.system, params.system),
    tools: params.tools === undefined ? agent.tools : normaliseTools(params.tools ?? [], "tools"),
    mcp_servers: params.mcp_servers === undefined ? agent.mcp_servers : (params.mcp_servers ?? []),
    drover: normaliseExtras(agent.drover, params.drover, models, "drover"),
    skills: params.skills === undefined ? agent.skills : normaliseSkills(params.skills),
    metadata: mergeMetadata(agent.metadata, params.metadata),
  };
}

export const agentRoutes = [
  route({
    method: "POST",
    path: "/v1/agents",
    summary: "Create an agent",
    body: agentCreate,
    async change(call, tx) {
      const { tenant, body, models, now } = call;
      const agent = await withMultiagent(tx, call, newAgent(body, models, now), body.multiagent);
      await requireSound(await sessionAgentOf(tx, tenant, agent, { isChecked: true }), call);
      await requirePublishable(tx, call, agent);
      await requireVersions(tx, tenant, agent.skills);
      await saveAgentVersion(tx, tenant, agent);
      return agent;
    },
  }),
  route({
    method: "GET",
    path: "/v1/agents",
    summary: "List agents",
    query: byAgeQuery,
    handle: ({ store, tenant, agentIds, query }) =>
      pageByAge(query, (listing) => listResources(store, "agents", tenant, listing, { ids: agentIds })),
  }),
  route({
    method: "GET",
    path: "/v1/agents/:agent",
    summary: "Get an agent, or one of its versions",
    query: z.strictObject({ version: positive.optional() }),
    handle: ({ store, tenant, params, query }) => requireAgent(store, tenant, params.agent, query.version),
  }),
  route({
    method: "POST",
    path: "/v1/agents/:agent",
    summary: "Update an agent, which makes a new version",
    body: agentUpdate,
    async change(call, tx) {
      const { tenant, params, body, models, now } = call;
      const agent = await requireAgent(tx, tenant, params.agent);
      if (agent.archived_at) throw invalid(`Agent ${agent.id} is archived, and so cannot change.`);
      if (body.version !== undefined && body.version !== agent.version) {
        throw new ApiError(409, `version: the agent is at version ${agent.version}, not ${body.version}.`);
      }
      const changed = await withMultiagent(tx, call, updated(agent, body, models), body.multiagent);
      if (isDeepStrictEqual(changed, agent)) return agent;
      await requireSound(await sessionAgentOf(tx, tenant, changed, { isChecked: true }), call);
      await requirePublishable(tx, call, changed);
      if (body.skills) await requireVersions(tx, tenant, changed.skills);
      const next = { ...asVersion(changed, agent.version + 1), updated_at: timestamp(now) };
      await saveAgentVersion(tx, tenant, next);
      return next;
    },
  }),
  route({
    method: "POST",
    path: "/v1/agents/:agent/archive",
    summary: "Archive an agent, with its deployments and instances",
    async change(call, tx) {
      const { tenant, params, now } = call;
      const agent = await requireAgent(tx, tenant, params.agent);
      const archived = asArchived(agent, now);
      await saveResource(tx, "agents", tenant, archived);
      await archiveDeploymentsOf(tx, tenant, agent.id, now);
      await terminateInstancesOf(tx, call, agent.id);
      return archived;
    },
  }),
  route({
    method: "GET",
    path: "/v1/agents/:agent/versions",
    summary: "List an agent's versions",
    query: z.strictObject({ limit: pageSize(limits.pageSizeMax, 20), page: cursor({ newest: z.int32() }) }),
    async handle({ store, tenant, params, query: { limit, page } }) {
      const agent = await requireAgent(store, tenant, params.agent);
      const data = await listAgentVersions(store, tenant, agent, { newest: page?.newest ?? agent.version, limit });
      const newest = (data.at(-1)?.version ?? 1) - 1;
      return { data, next_page: newest > 0 ? encodeCursor({ newest }) : null };
    },
  }),
];
