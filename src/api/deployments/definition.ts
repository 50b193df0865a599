import { firings } from "../../protocol/cron.ts";
import type {
  Deployment,
  DeploymentCreate,
  DeploymentUpdate,
  PausedReason,
  ResourceConfig,
  StoredDeployment,
} from "../../protocol/deployment.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { AgentReference } from "../../protocol/multiagent.ts";
import type { ResourceParams } from "../../protocol/session.ts";
import { timestamp } from "../../protocol/time.ts";
import type { DeploymentRecord } from "../../store/deployments/deployments.ts";
import { mergeMetadata, patched, updatedText } from "../managed/normalise.ts";
import type { Start } from "../managed/start.ts";

/** Pure: what a deployment is after a request, how it shows, and what it asks of each session. */

interface Saving {
  readonly actor: string;
  readonly now: number;
}

function configOf(resource: ResourceParams): ResourceConfig {
  if (resource.type !== "github_repository") return resource;
  const { authorization_token: _, ...config } = resource;
  return config;
}

export function newDeployment(params: DeploymentCreate, agent: AgentReference, by: Saving): StoredDeployment {
  const { end_user = null, purpose = null, expires_in_seconds = null } = params.drover ?? {};
  return {
    type: "deployment",
    id: newId("depl"),
    name: params.name,
    description: params.description || null,
    metadata: params.metadata ?? {},
    agent,
    environment_id: params.environment_id,
    initial_events: params.initial_events,
    schedule: params.schedule ?? null,
    async_tools: { type: "disabled" },
    budget: params.budget ?? undefined,
    resources: (params.resources ?? []).map(configOf),
    vault_ids: params.vault_ids ?? [],
    status: "active",
    paused_reason: null,
    drover: { key_id: by.actor, end_user, limits: patched({}, params.drover?.limits), purpose, expires_in_seconds },
    created_at: timestamp(by.now),
    updated_at: timestamp(by.now),
    archived_at: null,
  };
}

/** Whoever saves it becomes its owner. Else one key could put words in the mouth of a stronger one. */
export function updatedDeployment(
  before: StoredDeployment,
  params: DeploymentUpdate,
  agent: AgentReference,
  by: Saving,
): StoredDeployment {
  const { schedule = before.schedule, budget = before.budget } = params;
  const { resources = before.resources, vault_ids = before.vault_ids } = params;
  const { purpose = before.drover.purpose, expires_in_seconds = before.drover.expires_in_seconds } =
    params.drover ?? {};
  const allowances = patched(before.drover.limits, params.drover?.limits);
  return {
    ...before,
    name: params.name ?? before.name,
    description: updatedText(before.description, params.description),
    metadata: mergeMetadata(before.metadata, params.metadata),
    agent,
    environment_id: params.environment_id ?? before.environment_id,
    initial_events: params.initial_events ?? before.initial_events,
    schedule,
    budget: budget ?? undefined,
    resources: (resources ?? []).map(configOf),
    vault_ids: vault_ids ?? [],
    drover: { ...before.drover, key_id: by.actor, limits: allowances, purpose, expires_in_seconds },
    updated_at: timestamp(by.now),
  };
}

/** With no reason, it is active. */
export function pausedFor(deployment: StoredDeployment, reason: PausedReason | null, now: number): StoredDeployment {
  const status = reason ? "paused" : "active";
  if (status === deployment.status) return deployment;
  return { ...deployment, status, paused_reason: reason, updated_at: timestamp(now) };
}

export function deploymentView({ deployment, last_run_at }: DeploymentRecord, now: number): Deployment {
  const { schedule, archived_at } = deployment;
  if (!schedule) return { ...deployment, schedule };
  const upcoming = archived_at ? [] : [...firings(schedule, now).take(limits.upcomingRunsShown)];
  const times = {
    last_run_at: timestamp(last_run_at),
    upcoming_runs_at: upcoming.map((at) => timestamp(at)),
  };
  return { ...deployment, schedule: { ...schedule, ...times } };
}

export function startOf(deployment: StoredDeployment, resources: ResourceParams[]): Start {
  const { id, name, agent, environment_id, initial_events, budget, vault_ids, drover } = deployment;
  return {
    deployment_id: id,
    title: name,
    agent,
    environment_id,
    initial_events,
    budget,
    resources,
    vault_ids,
    drover: {
      limits: drover.limits,
      end_user: drover.end_user ?? undefined,
      purpose: drover.purpose ?? undefined,
      expires_in_seconds: drover.expires_in_seconds ?? undefined,
    },
  };
}
