import { z } from "zod";
import { modelParams, type SessionAgent, system, toolsParams } from "./agent.ts";
import * as field from "./fields.ts";
import { userMessage } from "./inputs.ts";
import { limits } from "./limits.ts";

const title = z.string().max(1024).nullish();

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
      mcp_servers: field.notBuilt,
      skills: field.notBuilt,
    }),
  ]),
]);

export const sessionCreate = z.strictObject({
  agent: agentChoice,
  environment_id: z.string(),
  title,
  metadata: field.metadata.optional(),
  initial_events: z
    .array(z.discriminatedUnion("type", [userMessage, field.notBuiltType("user.define_outcome")]))
    .max(limits.initialEventsMax)
    .optional(),
  async_tools: z
    .discriminatedUnion("type", [z.strictObject({ type: z.literal("disabled") }), field.notBuiltType("enabled")])
    .optional(),
  budget: field.notBuilt,
  resources: field.notBuilt,
  vault_ids: field.notBuilt,
});

export const sessionUpdate = z.strictObject({
  title,
  metadata: field.metadataPatch,
  agent: z.strictObject({ tools: toolsParams.optional(), mcp_servers: field.notBuilt }).optional(),
  budget: field.notBuilt,
  vault_ids: z.never("cannot change once a session exists").optional(),
});

export type AgentChoice = z.infer<typeof agentChoice>;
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

export interface SessionUsage {
  active_seconds: number;
  input_tokens: number;
  output_tokens: number;
  cache_read_input_tokens: number;
  cache_creation: { ephemeral_5m_input_tokens: number; ephemeral_1h_input_tokens: number };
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
  budget: null;
  outcome_evaluations: never[];
  resources: never[];
  vault_ids: never[];
  deployment_id: null;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}
