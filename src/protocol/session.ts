import { z } from "zod";
import type { Activity } from "./activity.ts";
import {
  agentExtras,
  mcpServersParams,
  modelParams,
  purposeName,
  type SessionAgent,
  system,
  toolsParams,
} from "./agent.ts";
import { allowances, budget } from "./allowances.ts";
import { type Priority, priorities } from "./cluster.ts";
import * as field from "./fields.ts";
import { type FileResource, fileResourceParams } from "./files.ts";
import { userMessage } from "./inputs.ts";
import { limits } from "./limits.ts";
import { defineOutcome, hasOneOutcomeAtMost, type OutcomeEvaluation, oneOutcomeRule } from "./outcomes.ts";
import { type RepositoryResource, repositoryParams } from "./repository.ts";
import { sandboxParams } from "./sandbox.ts";
import { skillsParams } from "./skills.ts";
import type { Mark } from "./trust.ts";

const title = z.string().max(limits.titleCharsMax).nullish();

const agentChoice = z.union([
  z.string(),
  z.discriminatedUnion("type", [
    z.strictObject({ type: z.literal("agent"), id: z.string(), version: field.version.optional() }),
    z.strictObject({
      type: z.literal("agent_with_overrides"),
      id: z.string(),
      version: field.version.optional(),
      model: modelParams.optional(),
      system,
      tools: toolsParams.optional(),
      mcp_servers: mcpServersParams.optional(),
      skills: skillsParams.optional(),
      drover: agentExtras.optional(),
    }),
  ]),
]);

const sessionExtras = z.strictObject({ limits: allowances.optional() });

export type Budget = z.infer<typeof budget>;
/** The most that a session may use in its whole life, besides money. */
export type Allowances = field.Present<z.infer<typeof allowances>>;

const resource = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("memory_store"),
    memory_store_id: z.string(),
    access: z.enum(["read_write", "read_only"]).nullish(),
    instructions: z.string().max(4096).nullish(),
  }),
  fileResourceParams,
  repositoryParams,
]);

export type ResourceParams = z.infer<typeof resource>;

export interface MountedStore {
  type: "memory_store";
  memory_store_id: string;
  access: "read_write" | "read_only";
  name: string;
  description: string;
  instructions: string | null;
  mount_path: string;
}

export const sessionCreate = z.strictObject({
  agent: agentChoice,
  environment_id: z.string(),
  title,
  metadata: field.metadata.optional(),
  initial_events: z
    .array(z.discriminatedUnion("type", [userMessage, defineOutcome]))
    .max(limits.initialEventsMax)
    .refine(hasOneOutcomeAtMost, oneOutcomeRule)
    .optional(),
  async_tools: z
    .discriminatedUnion("type", [z.strictObject({ type: z.literal("disabled") }), field.notBuiltType("enabled")])
    .optional(),
  budget: budget.nullish(),
  resources: z
    .array(resource)
    .max(limits.storesPerSessionMax + limits.filesPerSessionMax + limits.repositoriesPerSessionMax)
    .optional(),
  drover: sessionExtras
    .extend({
      end_user: field.endUser.optional(),
      purpose: purposeName.optional(),
      priority: z.enum(priorities).optional(),
      expires_in_seconds: z.int32().min(1).optional(),
      sandboxes: z
        .array(sandboxParams)
        .max(limits.sandboxesPerSessionMax - 1)
        .optional(),
    })
    .optional(),
  vault_ids: z.array(z.string()).max(limits.vaultsPerSessionMax).nullish(),
});

export const sessionUpdate = z.strictObject({
  title,
  metadata: field.metadataPatch,
  agent: z.strictObject({ tools: toolsParams.optional(), mcp_servers: mcpServersParams.optional() }).optional(),
  budget: budget.nullish(),
  drover: sessionExtras.optional(),
  vault_ids: z.never("cannot change once a session exists").optional(),
});

export type AgentChoice = z.infer<typeof agentChoice>;
export type SessionCreate = z.infer<typeof sessionCreate>;
export type SessionUpdate = z.infer<typeof sessionUpdate>;

export const sessionStatuses = ["idle", "running", "rescheduling", "terminated"] as const;
export type SessionStatus = (typeof sessionStatuses)[number];

/** Tokens of one request or of many. `input_tokens` leaves out what was read from or written to the cache. */
export interface Tokens {
  readonly input_tokens: number;
  readonly output_tokens: number;
  readonly cache_read_input_tokens: number;
  readonly cache_creation_input_tokens: number;
}

export const noTokens: Tokens = {
  input_tokens: 0,
  output_tokens: 0,
  cache_read_input_tokens: 0,
  cache_creation_input_tokens: 0,
};

/** What a session has used in its whole life. */
export interface Spent {
  readonly tokens: Tokens;
  /** In millionths of a cent, so that sums are exact. Null once a model with no known price has been used. */
  readonly microcents: number | null;
  readonly steps: number;
  readonly tool_calls: number;
  readonly active_ms: number;
}

export type Phase =
  "init" | "planning" | "executing" | "waiting_tool" | "checkpointing" | "suspended" | "completed" | "failed";

export interface SessionUsage {
  /** Absent once a model with no known price has been used. */
  list_cost?: Budget["max_list_cost"];
  active_seconds: number;
  input_tokens: number;
  output_tokens: number;
  cache_read_input_tokens: number;
  cache_creation: { ephemeral_5m_input_tokens: number; ephemeral_1h_input_tokens: number };
}

/** Who started a session, and for whom. */
export interface Owner {
  readonly key_id: string;
  readonly end_user: string | null;
}

/** Why a session waits for a person to resume it. */
export interface Suspension {
  readonly rule: string;
  readonly reason: string;
}

export interface Origin {
  session_id: string;
  event_id: string;
}

export interface Session {
  type: "session";
  id: string;
  status: SessionStatus;
  title: string | null;
  metadata: field.Metadata;
  agent: SessionAgent;
  environment_id: string;
  usage: SessionUsage;
  stats: { active_seconds: number; duration_seconds: number };
  async_tools: { type: "disabled" };
  budget: Budget | null;
  outcome_evaluations: OutcomeEvaluation[];
  resources: (MountedStore | FileResource | RepositoryResource)[];
  vault_ids: string[];
  deployment_id: string | null;
  drover: {
    activity: Activity;
    phase: Phase;
    limits: Allowances;
    sandboxes: { name: string; id: string; environment_id: string }[];
    forked_from: Origin | null;
    /** The id that it had in another installation. */
    imported_from: string | null;
    key_id: string;
    end_user: string | null;
    purpose: string | null;
    priority: Priority;
    marks: readonly Mark[];
    /** The primary and the archived ones count too. */
    thread_count: number;
    suspension: Suspension | null;
    expires_at: string | null;
  };
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}
