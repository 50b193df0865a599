import type { SessionAgent } from "./agent.ts";
import type { ToolResult } from "./content.ts";
import type { EnvironmentConfig } from "./environment.ts";
import type { Metadata } from "./fields.ts";
import type { Input } from "./inputs.ts";
import type { JsonObject } from "./json.ts";
import type { SessionUsage, Tokens } from "./session.ts";

/** The format of the entries that this version writes. */
export const entryFormat = 1;

/** What a session is set up with. Only changes from outside alter it. */
export interface Settings {
  readonly agent: SessionAgent;
  readonly environment_id: string;
  readonly environment: EnvironmentConfig;
  readonly title: string | null;
  readonly metadata: Metadata;
}

/** A change from outside. It waits in the inbox until the brain moves it into the log. */
export type Change =
  | Input
  | { readonly type: "session.updated"; readonly settings: Partial<Pick<Settings, "agent" | "title" | "metadata">> }
  | { readonly type: "session.archived" };

/** What a provider wants handed back with a part, such as a signature. It goes only to the endpoint that made it. */
export type Opaque = Record<string, JsonObject>;

export interface ToolCall {
  readonly type: "tool_call";
  /** Ours, never the provider's. It is also the id of the call's event. */
  readonly id: string;
  readonly name: string;
  readonly input: JsonObject;
  /** Who carries the call out. A client runs custom tools. */
  readonly runner: "drover" | "client";
  readonly permission: "allow" | "ask" | "deny";
  /** Why the gateway denied it. */
  readonly refusal?: string;
  readonly opaque?: Opaque;
}

export interface WrittenPart {
  readonly type: "text" | "reasoning";
  readonly text: string;
  readonly opaque?: Opaque;
}

export type ReplyPart = WrittenPart | ToolCall;

/** `cut` means that the model ran out of output tokens. */
export type ReplyEnding = "complete" | "cut" | "refused";

export type ModelErrorKind =
  | "rate_limited"
  | "overloaded"
  | "unavailable"
  | "billing"
  | "misconfigured"
  | "context_overflow"
  | "rejected"
  | "empty_reply"
  | "interrupted"
  | "lost";

export interface ModelError {
  readonly kind: ModelErrorKind;
  readonly message: string;
  readonly retry_after_ms?: number;
}

export interface TurnError {
  readonly kind: ModelErrorKind | "step_limit";
  readonly message: string;
}

export type Stop =
  | { readonly reason: "end_turn" | "interrupted" | "refusal" | "output_limit" }
  | { readonly reason: "requires_action"; readonly call_ids: string[] }
  | { readonly reason: "failed"; readonly error: TurnError };

/** What an entry says. */
export type Fact =
  | Change
  | Readonly<
      | { type: "session.created"; settings: Settings }
      | { type: "thread.started" }
      | { type: "thread.rescheduled"; until: number; error?: TurnError }
      | { type: "thread.stopped"; stop: Stop; usage: SessionUsage }
      | { type: "model.requested"; endpoint: string }
      | { type: "model.replied"; request_id: string; parts: ReplyPart[]; ending: ReplyEnding; tokens: Tokens }
      | { type: "model.failed"; request_id: string; error: ModelError; tokens: Tokens }
      | { type: "context.repaired"; dropped: "media" | "reasoning"; cause: string }
      | { type: "tool.started"; call_id: string; journal: string | null }
      | { type: "tool.finished"; call_id: string; runner: ToolCall["runner"]; result: ToolResult }
    >;

export type FactOf<Type extends Fact["type"]> = Extract<Fact, { type: Type }>;

/** Where an entry's content came from. */
export type Source = "client" | "model" | "tool" | "drover";

export interface InboxItem {
  /** Becomes the id of the entry. */
  readonly id: string;
  readonly actor: string;
  readonly at: number;
  readonly change: Change;
}

export interface Entry {
  /** The position in the log, from 1, without gaps. */
  readonly seq: number;
  readonly id: string;
  readonly format: number;
  /** Milliseconds since 1970. Never less than the previous entry's. */
  readonly at: number;
  readonly thread: string;
  /** The id of the key that sent it, or `brain`. */
  readonly actor: string;
  readonly source: Source;
  readonly fact: Fact;
}

/** An entry with its place in the hash chain. */
export interface ChainedEntry extends Entry {
  readonly salt: string;
  readonly digest: string;
  readonly hash: string;
}
