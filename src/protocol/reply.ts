import type { JsonObject } from "./json.ts";
import type { PolicyType, ToolEffect } from "./rules.ts";
import type { CallSite } from "./workflows.ts";

/** A model's reply, as the log keeps it. */

/** What a provider wants handed back with a part, such as a signature. It goes only to the endpoint that made it. */
export type Opaque = Record<string, JsonObject>;

/** Who carries a call out. A client runs custom tools, a worker those of a self-hosted environment, and `decide` those of `threads`. */
export type Runner =
  | "sandbox"
  | "stdio"
  | "server"
  | "web"
  | "http"
  | "mcp"
  | "search"
  | "function"
  | "a2a"
  | "threads"
  | "client"
  | "worker";

export interface ToolCall {
  readonly type: "tool_call";
  /** Ours, never the provider's. It is also the id of the call's event. */
  readonly id: string;
  readonly name: string;
  readonly input: JsonObject;
  readonly runner: Runner;
  /** For a tool of an MCP server: that server, and its own name for the tool. */
  readonly mcp?: { readonly server: string; readonly tool: string };
  readonly permission: "allow" | "ask" | "deny";
  /** What decided that: the tool's policy, one of the gateway's checks, or an interceptor. */
  readonly rule: string;
  /** Why it is denied, or why a rule asks. */
  readonly reason?: string;
  /** Absent if there is no such tool. */
  readonly policy?: PolicyType;
  readonly effects?: readonly ToolEffect[];
  /** It is Drover's own `ask_user`, and no custom tool of that name. */
  readonly is_question?: true;
  /** Set on the call of a plan. */
  readonly site?: CallSite;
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
