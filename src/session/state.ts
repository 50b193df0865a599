import type { MessageBlock, ToolResult } from "../protocol/content.ts";
import type { ModelError, ReplyPart, Settings, Stop, ToolCall } from "../protocol/entries.ts";
import type { SessionUsage, Tokens } from "../protocol/session.ts";

/** A call that has no result yet. */
export type OpenCall = Readonly<
  { call: ToolCall } & (
    | { stage: "needs_confirmation" | "needs_result" | "ready" }
    | { stage: "denied"; reason: string }
    | { stage: "started"; journal: string | null }
  )
>;

/** One reply of the model with the results of its calls. The model's view never splits a round. */
export interface Round {
  readonly type: "round";
  readonly seq: number;
  readonly endpoint: string;
  readonly parts: readonly ReplyPart[];
  readonly results: Readonly<Record<string, ToolResult>>;
}

export interface Message {
  readonly type: "message";
  readonly seq: number;
  readonly content: readonly MessageBlock[];
}

export type HistoryItem = Message | Round;

export interface OpenRequest {
  readonly id: string;
  readonly endpoint: string;
}

/** The work between a message and the stop that ends it. Waiting on the client does not end a turn. */
export interface Turn {
  /** Whether the model has something to answer. */
  readonly owed: boolean;
  readonly steps: number;
  /** Failed requests since the last reply. */
  readonly attempts: number;
  readonly request: OpenRequest | null;
  /** The last request's failure, until something is decided about it. */
  readonly failure: ModelError | null;
  readonly calls: readonly OpenCall[];
  /** Set once it is certain how the turn ends. */
  readonly ending: Stop | null;
  /** Whether the client has been told what is still awaited of it. */
  readonly announced: boolean;
}

export const noTurn: Turn = {
  owed: false,
  steps: 0,
  attempts: 0,
  request: null,
  failure: null,
  calls: [],
  ending: null,
  announced: false,
};

/** All that the log says about a session, as far as deciding and prompting need it. */
export interface SessionState {
  readonly seq: number;
  readonly at: number;
  readonly thread: string;
  readonly settings: Settings;
  readonly status: "idle" | "running" | "rescheduling" | "terminated";
  /** When a rescheduling session goes on. */
  readonly resumeAt: number;
  readonly turn: Turn;
  readonly history: readonly HistoryItem[];
  /** What `system.message` events have added to the system prompt. */
  readonly systemNotes: readonly string[];
  /** Media or reasoning at or before these positions is left out of prompts, because a provider rejected it. */
  readonly droppedThrough: Readonly<Record<"media" | "reasoning", number>>;
  readonly tokens: Tokens;
  readonly activeMs: number;
}

export function awaitsClient(open: OpenCall): boolean {
  return open.stage === "needs_confirmation" || open.stage === "needs_result";
}

export function usageOf({ tokens, activeMs }: Pick<SessionState, "tokens" | "activeMs">): SessionUsage {
  return {
    active_seconds: activeMs / 1000,
    input_tokens: tokens.input_tokens,
    output_tokens: tokens.output_tokens,
    cache_read_input_tokens: tokens.cache_read_input_tokens,
    cache_creation: { ephemeral_5m_input_tokens: tokens.cache_creation_input_tokens, ephemeral_1h_input_tokens: 0 },
  };
}
