import { z } from "zod";
import { expressionProblem, timezoneProblem } from "./cron.ts";
import * as field from "./fields.ts";
import type { FileResourceParams } from "./files.ts";
import { systemMessage } from "./inputs.ts";
import { limits } from "./limits.ts";
import type { AgentReference } from "./multiagent.ts";
import { hasOneOutcomeAtMost, oneOutcomeRule } from "./outcomes.ts";
import type { RepositoryParams } from "./repository.ts";
import { type Allowances, type Budget, type ResourceParams, sessionCreate } from "./session.ts";

/** What a deployment gives to each of its sessions is spelt as for one session. */
const session = sessionCreate.shape;
const sessionExtras = session.drover.unwrap().shape;

function textWithout(problemOf: (text: string) => string | undefined) {
  return z
    .string()
    .max(limits.cronCharsMax, { abort: true })
    .superRefine((text, context) => {
      const problem = problemOf(text);
      if (problem) context.addIssue(problem);
    });
}

const schedule = z.strictObject({
  type: z.literal("cron"),
  expression: textWithout(expressionProblem),
  timezone: textWithout(timezoneProblem),
});

const initialEvents = z
  .array(z.discriminatedUnion("type", [...session.initial_events.unwrap().element.options, systemMessage]))
  .min(1)
  .max(limits.initialEventsMax)
  .refine(hasOneOutcomeAtMost, oneOutcomeRule)
  .superRefine((events, context) => {
    const index = events.findIndex(({ type }) => type === "system.message");
    if (index >= 0 && (index < events.length - 1 || events[index - 1]?.type !== "user.message")) {
      const message = "a system.message must come last, right after a user.message";
      context.addIssue({ code: "custom", path: [index], message });
    }
    if (Buffer.byteLength(JSON.stringify(events)) > limits.deploymentEventsBytesMax)
      context.addIssue(`take over ${limits.deploymentEventsBytesMax} bytes. Upload a file, and give its file_id`);
  });

const extras = z.strictObject({
  limits: sessionExtras.limits,
  purpose: sessionExtras.purpose.nullable(),
  expires_in_seconds: sessionExtras.expires_in_seconds.nullable(),
});

export const deploymentCreate = z.strictObject({
  name: field.name,
  description: field.description,
  metadata: field.metadata.optional(),
  agent: z.union([
    z.string(),
    z.strictObject({ type: z.literal("agent"), id: z.string(), version: field.version.optional() }),
  ]),
  environment_id: session.environment_id,
  initial_events: initialEvents,
  schedule: schedule.nullish(),
  async_tools: session.async_tools,
  budget: session.budget,
  resources: session.resources,
  vault_ids: session.vault_ids,
  drover: extras.extend({ end_user: sessionExtras.end_user }).optional(),
});

export const deploymentUpdate = deploymentCreate.partial().extend({
  metadata: field.metadataPatch,
  resources: session.resources.nullable(),
  drover: extras.extend({ end_user: z.never("cannot change once a deployment exists").optional() }).optional(),
});

export type DeploymentCreate = z.infer<typeof deploymentCreate>;
export type DeploymentUpdate = z.infer<typeof deploymentUpdate>;
type Schedule = z.infer<typeof schedule>;

export const deploymentStatuses = ["active", "paused"] as const;
export const triggerTypes = ["schedule", "manual"] as const;

/** The errors that will not pass by themselves, and so pause a schedule. */
export const lastingErrorTypes = [
  "agent_archived_error",
  "environment_archived_error",
  "environment_not_found_error",
  "file_not_found_error",
  "memory_store_archived_error",
  "self_hosted_resources_unsupported_error",
  "session_resource_not_found_error",
  "skill_not_found_error",
  "unknown_error",
  "vault_archived_error",
  "vault_not_found_error",
  "workspace_archived_error",
] as const;

export type LastingErrorType = (typeof lastingErrorTypes)[number];

export interface DeploymentError {
  type: LastingErrorType | "session_creation_rejected_error" | "session_rate_limited_error";
  message: string;
  /** The true cause of an `unknown_error` that the API has no type for. */
  drover?: { cause: "key_ended" };
}

export type PausedReason = { type: "manual" } | { type: "error"; error: { type: LastingErrorType } };

/** A repository's token is sealed, and kept apart. */
export type ResourceConfig =
  | Extract<ResourceParams, { type: "memory_store" }>
  | FileResourceParams
  | Omit<RepositoryParams, "authorization_token">;

/** A deployment as it is stored, without what the passing of time changes. */
export interface StoredDeployment {
  type: "deployment";
  id: string;
  name: string;
  description: string | null;
  metadata: field.Metadata;
  agent: AgentReference;
  environment_id: string;
  initial_events: DeploymentCreate["initial_events"];
  schedule: Schedule | null;
  async_tools: { type: "disabled" };
  budget?: Budget;
  resources: ResourceConfig[];
  vault_ids: string[];
  status: (typeof deploymentStatuses)[number];
  paused_reason: PausedReason | null;
  drover: {
    /** The owner: the key that saved it last, and whose rights its runs have. */
    key_id: string;
    end_user: string | null;
    limits: Allowances;
    purpose: string | null;
    expires_in_seconds: number | null;
  };
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

export interface Deployment extends StoredDeployment {
  schedule: (Schedule & { last_run_at: string | null; upcoming_runs_at: string[] }) | null;
}

export type Trigger = { type: "schedule"; scheduled_at: string } | { type: "manual" };

/** It has either `session_id` or `error`. */
export interface DeploymentRun {
  type: "deployment_run";
  id: string;
  deployment_id: string;
  agent: AgentReference;
  trigger_context: Trigger;
  session_id: string | null;
  error: DeploymentError | null;
  created_at: string;
}
