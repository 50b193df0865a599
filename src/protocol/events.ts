import type { SessionAgent } from "./agent.ts";
import type { ResultBlock, TextBlock } from "./content.ts";
import type { DelegationStatus } from "./delegation.ts";
import type { Evaluation, Warning } from "./entries.ts";
import type { Metadata } from "./fields.ts";
import type { EchoedInput } from "./inputs.ts";
import type { JsonObject } from "./json.ts";
import type { OutcomeEcho } from "./outcomes.ts";
import type { Allowances, Budget, SessionUsage, Tokens } from "./session.ts";
import type { Mark } from "./trust.ts";
import type { WorkflowEvent } from "./workflows.ts";

/** The events of the compatible API. Each is a view of a log entry. */

type StopReason =
  | { type: "end_turn" }
  | { type: "refusal" }
  | { type: "retries_exhausted" }
  | { type: "budget_reached" }
  | { type: "requires_action"; event_ids: string[] };

export interface Stopped {
  stop_reason: StopReason;
  stop_details: null;
  /** The true cause, where the official value is only the nearest. */
  drover?: { cause: string; rule?: string; reason?: string };
}

interface OfThread {
  session_thread_id: string;
  agent_name: string;
}

export interface SessionError {
  type:
    | "model_rate_limited_error"
    | "model_overloaded_error"
    | "model_request_failed_error"
    | "billing_error"
    | "unknown_error";
  message: string;
  retry_status: { type: "retrying" } | { type: "exhausted" };
  drover: { cause: string };
}

export type WarningError<Each = Warning> = Each extends { type: infer Type }
  ? Type extends string
    ? Omit<Each, "type" | "cause"> & { type: Type } & Pick<SessionError, "retry_status" | "drover">
    : never
  : never;

export interface Evaluated {
  /** Set where the session's stream shows another thread's call. */
  session_thread_id?: string;
  evaluated_permission: "allow" | "ask" | "deny";
  evaluation?:
    | { type: "always_allow" }
    | { type: "always_ask" }
    | {
        type: "auto";
        evaluated_permission:
          | { type: "allow" }
          | { type: "ask"; reason_code: string }
          | { type: "deny"; reason_code: string };
      };
  /** Why, if not by the tool's policy alone. */
  drover?: { rule: string; reason: string };
}

interface Result {
  content: ResultBlock[];
  is_error: boolean;
  drover?: { marks: readonly Mark[] };
}

export type EventBody =
  | EchoedInput
  | WorkflowEvent
  | { type: "agent.thinking" }
  | { type: "agent.thread_context_compacted"; drover: { by: "masking" | "summary" | "pruning"; through: number } }
  | { type: "agent.message"; content: TextBlock[] }
  | ({ type: "agent.tool_use" | "agent.custom_tool_use"; name: string; input: JsonObject } & Evaluated)
  | ({ type: "agent.mcp_tool_use"; mcp_server_name: string; name: string; input: JsonObject } & Evaluated)
  | ({ type: "agent.tool_result"; tool_use_id: string } & Result)
  | ({ type: "agent.mcp_tool_result"; mcp_tool_use_id: string } & Result)
  | { type: "span.outcome_evaluation_start"; outcome_id: string; iteration: number }
  | { type: "span.outcome_evaluation_ongoing"; outcome_id: string; iteration: number }
  | ({ type: "span.outcome_evaluation_end" } & Evaluation)
  | { type: "span.model_request_start" }
  | { type: "span.model_request_end"; model_request_start_id: string; model_usage: Tokens; is_error: boolean }
  | { type: "session.status_running" | "session.status_rescheduled" | "session.status_terminated" | "session.deleted" }
  | ({ type: "session.status_idle" } & Stopped)
  | ({ type: "session.thread_status_running" | "session.thread_status_rescheduled" } & OfThread)
  | ({ type: "session.thread_status_terminated" } & OfThread)
  | ({ type: "session.thread_created"; workflow_run_id: string | null } & OfThread)
  | { type: "agent.thread_message_sent"; to_session_thread_id: string; to_agent_name?: string; content: TextBlock[] }
  | {
      type: "agent.thread_message_received";
      from_session_thread_id: string;
      from_agent_name?: string;
      content: TextBlock[];
    }
  | ({ type: "session.thread_status_idle" } & OfThread & Stopped)
  | { type: "session.usage"; usage: SessionUsage; budget: Budget | null }
  | { type: "session.error"; error: SessionError | WarningError }
  | {
      type: "session.updated";
      title?: string | null;
      metadata?: Metadata;
      agent?: SessionAgent;
      budget?: Budget | null;
      drover?:
        | { limits: Allowances }
        | { rewound_to: string }
        | { forked_at: string }
        | { imported_from: string }
        | { delegation: DelegationStatus };
    };

export type SessionEvent = EventBody & { id: string; processed_at: string };

/** An event that a client sent, which may still be waiting in the inbox. */
export type SentEvent =
  | (Exclude<EchoedInput, OutcomeEcho> & { id: string; processed_at: string | null })
  | (OutcomeEcho & { id: string; processed_at: string });

/** Why a person's answer changed nothing. A call is `closed` by an interrupt, a rewind or the end of its time. */
export interface EarlierAnswer {
  outcome: "allow" | "deny" | "answered" | "closed";
  key_id: string | null;
  key_name: string | null;
}

export type AcceptedEvent = SentEvent & { drover?: { earlier: EarlierAnswer } };

export const previewTypes = ["agent.message", "agent.thinking"] as const;
export type PreviewType = (typeof previewTypes)[number];

/** A glimpse of an event that is still being written. Never stored. */
export type Preview =
  | { type: "event_start"; event: { type: PreviewType; id: string } }
  | { type: "event_delta"; event_id: string; delta: { type: "content_delta"; index: number; content: TextBlock } };
