import { z } from "zod";
import {
  type DeploymentRun,
  deploymentCreate,
  deploymentStatuses,
  deploymentUpdate,
  type PausedReason,
  triggerTypes,
} from "../../protocol/deployment.ts";
import { notFound } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { listDeployments, saveDeployment } from "../../store/deployments/deployments.ts";
import { findRun, listRuns } from "../../store/deployments/runs.ts";
import type { Transaction } from "../../store/store.ts";
import { byAgeQuery, flag, id, pageByAge, pageSize } from "../query.ts";
import { type Call, route, type Staged } from "../route.ts";
import { archiveDeployment } from "./archive.ts";
import { deploymentView, pausedFor } from "./definition.ts";
import { requireDeployment, requireOpenDeployment } from "./lookup.ts";
import { stageRun } from "./run.ts";
import { stageCreation, stageUpdate } from "./save.ts";

async function setPaused(call: Call<":deployment", unknown, unknown>, tx: Transaction, reason: PausedReason | null) {
  const { tenant, params, now } = call;
  const { deployment } = await requireOpenDeployment(tx, call, params.deployment);
  return deploymentView(await saveDeployment(tx, tenant, pausedFor(deployment, reason, now), now), now);
}

export const deploymentRoutes = [
  route({
    method: "POST",
    path: "/v1/deployments",
    summary: "Create a deployment",
    body: deploymentCreate,
    stage: (call) => stageCreation(call, call.body),
  }),
  route({
    method: "GET",
    path: "/v1/deployments",
    summary: "List deployments",
    query: byAgeQuery
      .extend({ agent_id: id.optional(), status: z.enum(deploymentStatuses).optional() })
      .refine((query) => !(query.status && query.include_archived), {
        path: ["status"],
        message: "cannot be combined with include_archived",
      }),
    handle({ store, tenant, agentIds, query, now }) {
      const filter = { agentIds, agentId: query.agent_id, status: query.status };
      return pageByAge(query, async (listing) => {
        const records = await listDeployments(store, tenant, filter, listing);
        return records.map((record) => deploymentView(record, now));
      });
    },
  }),
  route({
    method: "GET",
    path: "/v1/deployments/:deployment",
    summary: "Get a deployment",
    handle: async (call) => deploymentView(await requireDeployment(call.store, call, call.params.deployment), call.now),
  }),
  route({
    method: "POST",
    path: "/v1/deployments/:deployment",
    summary: "Update a deployment, and become its owner",
    body: deploymentUpdate,
    stage: (call) => stageUpdate(call, call.params.deployment, call.body),
  }),
  route({
    method: "POST",
    path: "/v1/deployments/:deployment/pause",
    summary: "Pause a deployment's schedule",
    change: (call, tx) => setPaused(call, tx, { type: "manual" }),
  }),
  route({
    method: "POST",
    path: "/v1/deployments/:deployment/unpause",
    summary: "Resume a deployment's schedule, from its next firing",
    change: (call, tx) => setPaused(call, tx, null),
  }),
  route({
    method: "POST",
    path: "/v1/deployments/:deployment/archive",
    summary: "Archive a deployment, which ends its schedule",
    async change(call, tx) {
      const record = await requireDeployment(tx, call, call.params.deployment);
      return deploymentView(await archiveDeployment(tx, record, call.now), call.now);
    },
  }),
  route({
    method: "POST",
    path: "/v1/deployments/:deployment/run",
    summary: "Run a deployment now",
    async stage(call): Promise<Staged<DeploymentRun>> {
      const { store, params, now } = call;
      const record = await requireOpenDeployment(store, call, params.deployment);
      const staged = await stageRun(call, record, { trigger: { type: "manual" }, now });
      return {
        ...staged,
        async change(tx) {
          await requireOpenDeployment(tx, call, record.id);
          return staged.change(tx);
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/deployment_runs",
    summary: "List the runs of deployments",
    query: byAgeQuery.omit({ include_archived: true }).extend({
      limit: pageSize(limits.runsPageSizeMax, 20),
      deployment_id: id.optional(),
      has_error: flag.optional(),
      trigger_type: z.enum(triggerTypes).optional(),
    }),
    handle({ store, tenant, agentIds, query }) {
      const { deployment_id: deploymentId, has_error: hasError, trigger_type: trigger } = query;
      return pageByAge(query, (listing) =>
        listRuns(store, tenant, { agentIds, deploymentId, hasError, trigger }, listing),
      );
    },
  }),
  route({
    method: "GET",
    path: "/v1/deployment_runs/:run",
    summary: "Get a deployment's run",
    async handle({ store, tenant, agentIds, params }) {
      const run = await findRun(store, tenant, params.run);
      if (!run || agentIds?.includes(run.agent.id) === false) throw notFound("deployment run", params.run);
      return run;
    },
  }),
];
