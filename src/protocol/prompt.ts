import type { Fact } from "./entries.ts";
import type { Charge, ModelError, RequestIntent } from "./model-request.ts";
import type { Opaque, ReplyEnding, ReplyPart, WrittenPart } from "./reply.ts";
import type { ToolDefinition } from "./tools.ts";

/** What goes to a model and what comes back, in no provider's terms. */

export type PromptPart =
  | Readonly<{ type: "text"; text: string }>
  | Readonly<{ type: "media"; media_type: string; source: { data: string } | { url: string } }>;

export interface PromptResult {
  readonly call_id: string;
  readonly name: string;
  readonly parts: readonly PromptPart[];
  readonly is_error: boolean;
}

export type PromptMessage =
  | Readonly<{ role: "user"; parts: readonly PromptPart[] }>
  | Readonly<{ role: "assistant"; parts: readonly ReplyPart[] }>
  | Readonly<{ role: "tool"; results: readonly PromptResult[] }>;

export interface Prompt {
  readonly system: string;
  readonly tools: readonly ToolDefinition[];
  readonly messages: readonly PromptMessage[];
}

export type Compaction = { readonly seq: number } & Extract<Fact, { type: `context.${string}` }>;

/** The prompt of one model request, made again from the log. */
export interface ModelContext extends Prompt, Omit<RequestIntent, "paged_through" | "spare" | "summarises"> {
  readonly type: "context";
  readonly request_id: string;
  readonly seq: number;
  readonly purpose: "step" | "summary";
  /** False if this version of Drover renders the log differently from the one that made the request. */
  readonly exact: boolean;
  readonly compactions: readonly Compaction[];
}

/** A call as the model wrote it. Its arguments may be cut short, or not JSON at all. */
export interface RawCall {
  readonly type: "tool_call";
  readonly name: string;
  readonly arguments: string;
  readonly opaque?: Opaque;
}

export type ModelReply = Readonly<
  { ok: true; parts: (WrittenPart | RawCall)[]; ending: ReplyEnding } | { ok: false; error: ModelError }
>;

export type ModelOutcome = ModelReply & { readonly charge: Charge };

/** Where a request goes next. */
export interface Route extends Pick<RequestIntent, "model" | "endpoint" | "why" | "spare" | "vision"> {
  readonly windowTokens: number;
}

/** A piece of a reply on its way. `index` counts the reply's text parts. */
export type ModelDelta = Readonly<{ type: "reasoning" } | { type: "text"; index: number; text: string }>;
