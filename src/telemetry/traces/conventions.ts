import { plainText, type ToolResult } from "../../protocol/content.ts";
import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { ReplyPart, ToolCall } from "../../protocol/reply.ts";
import type { Tokens } from "../../protocol/session.ts";
import type { ModelSpan, ToolSpan, WaitSpan } from "../../protocol/trace.ts";
import { promptTokens } from "../../session/budget.ts";
import type { ThreadState } from "../../session/state.ts";
import type { TracedTurn } from "../../session/trace/lineage.ts";
import { runsPlans } from "../../session/workflows/run.ts";
import { partsOfEndpoint } from "../endpoint.ts";

/** Every name that a span has. OpenTelemetry's GenAI conventions are not stable yet, so no other file knows them. */

export type Attributes = Record<string, string | number | boolean | string[] | undefined>;

export interface Description {
  readonly name: string;
  readonly kind: "internal" | "client";
  readonly attributes: Attributes;
  /** Its message may quote content. */
  readonly error?: { readonly type: string; readonly message?: string };
  /** What people, models and tools said, by attribute. It is exported as JSON, and only if that was asked for. */
  readonly content?: () => Record<string, unknown>;
}

export const errorTypeAttribute = "error.type";

export function ofResource({ version, node }: { version: string; node: string }): Attributes {
  return { "service.name": "drover", "service.version": version, "service.instance.id": node };
}

export function ofEverySpan(session: SessionRef, thread: string, eventId: string): Attributes {
  return {
    "gen_ai.conversation.id": session.id,
    "drover.tenant": session.tenant,
    "drover.thread.id": thread,
    "drover.event.id": eventId,
  };
}

const knownProviders: Record<string, string> = {
  gemini: "gcp.gemini",
  azure: "azure.ai.openai",
  bedrock: "aws.bedrock",
};

function ofEndpoint(endpoint: string) {
  const { provider, model } = partsOfEndpoint(endpoint);
  return { "gen_ai.provider.name": knownProviders[provider] ?? provider, "gen_ai.request.model": model };
}

function ofUsage(tokens: Tokens, dollars: number | null): Attributes {
  return {
    "gen_ai.usage.input_tokens": promptTokens(tokens),
    "gen_ai.usage.output_tokens": tokens.output_tokens,
    "gen_ai.usage.cache_read.input_tokens": tokens.cache_read_input_tokens,
    "gen_ai.usage.cache_write.input_tokens": tokens.cache_creation_input_tokens,
    "drover.cost": dollars ?? undefined,
  };
}

const finishReasons = { complete: "stop", cut: "length", refused: "content_filter", failed: "error" };

function finishReasonOf(outcome: keyof typeof finishReasons, parts: readonly ReplyPart[]): string {
  return outcome === "complete" && parts.some(({ type }) => type === "tool_call")
    ? "tool_call"
    : finishReasons[outcome];
}

function outputOf(parts: readonly ReplyPart[], finish_reason: string) {
  const shown = parts.map((part) =>
    part.type === "tool_call"
      ? { type: part.type, id: part.id, name: part.name, arguments: part.input }
      : { type: part.type, content: part.text },
  );
  return { "gen_ai.output.messages": [{ role: "assistant", parts: shown, finish_reason }] };
}

/** The prompt is left out even of the content: each would repeat all that came before. */
export function ofRequest(span: ModelSpan, parts: readonly ReplyPart[]): Description {
  const endpoint = ofEndpoint(span.endpoint);
  const reason = finishReasonOf(span.outcome ?? "failed", parts);
  return {
    name: `chat ${endpoint["gen_ai.request.model"]}`,
    kind: "client",
    attributes: {
      "gen_ai.operation.name": "chat",
      ...endpoint,
      "gen_ai.response.finish_reasons": [reason],
      ...ofUsage(span.tokens, span.cost),
      "drover.usage.estimated": span.estimated || undefined,
      "drover.request.purpose": span.purpose,
    },
    error:
      span.outcome === "failed" ? { type: span.error?.kind ?? "interrupted", message: span.error?.message } : undefined,
    content: parts.length > 0 ? () => outputOf(parts, reason) : undefined,
  };
}

export function ofCall(span: ToolSpan, call?: ToolCall, result?: Partial<Pick<ToolResult, "content">>): Description {
  const { name, runner, outcome } = span;
  return {
    name: `execute_tool ${name}`,
    kind: ["mcp", "stdio", "a2a", "http"].includes(runner) ? "client" : "internal",
    attributes: {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.id": span.call_id,
      "gen_ai.tool.type": runner === "client" ? "function" : "extension",
      "mcp.method.name": call?.mcp && "tools/call",
      "drover.mcp.server": call?.mcp?.server,
      "drover.tool.runner": runner,
      "drover.tool.rule": span.rule,
      "drover.sandbox.id": span.sandbox_id ?? undefined,
    },
    error:
      outcome && outcome !== "ok"
        ? { type: outcome === "error" ? "tool_error" : outcome, message: span.error ?? undefined }
        : undefined,
    content: () => ({
      "gen_ai.tool.call.arguments": call?.input,
      "gen_ai.tool.call.result": result?.content && plainText(result.content),
    }),
  };
}

export function ofWait({ cause, call_id }: WaitSpan): Description {
  const attributes = { "drover.wait.cause": cause, "gen_ai.tool.call.id": call_id ?? undefined };
  return { name: `wait ${cause}`, kind: "internal", attributes };
}

/** What a turn last had of a model. */
export interface LastStep {
  readonly endpoint?: string;
  readonly parts?: readonly ReplyPart[];
}

export function ofTurn(turn: TracedTurn, thread: ThreadState, { fact }: Entry, last: LastStep = {}): Description {
  const { settings, spec, history } = thread;
  const { agent } = settings;
  const stop = fact.type === "thread.stopped" ? fact.stop : ({ reason: "interrupted" } as const);
  const isWorkflow = runsPlans(thread);
  const operation = isWorkflow ? "invoke_workflow" : "invoke_agent";
  const name = spec?.role === "workflow" ? spec.name : agent.name;
  const { tokens, microcents } = turn.spent;
  const messages = () =>
    history.flatMap((item) =>
      item.type === "message" && item.seq > turn.seq
        ? { role: "user", parts: [{ type: "text", content: plainText(item.content) }] }
        : [],
    );
  return {
    name: `${operation} ${name}`,
    kind: "internal",
    attributes: {
      "gen_ai.operation.name": operation,
      [isWorkflow ? "gen_ai.workflow.name" : "gen_ai.agent.name"]: name,
      ...(spec?.agent.type !== "inline" && { "gen_ai.agent.id": agent.id, "gen_ai.agent.version": `${agent.version}` }),
      ...(last.endpoint && ofEndpoint(last.endpoint)),
      ...ofUsage(tokens, microcents === null ? null : microcents / 1e8),
      "drover.thread.role": spec?.role ?? "primary",
      "drover.stop_reason": stop.reason,
    },
    error: stop.reason === "failed" ? { type: stop.error.kind, message: stop.error.message } : undefined,
    content: () => ({
      "gen_ai.input.messages": messages(),
      ...(last.parts && outputOf(last.parts, stop.reason === "failed" ? "error" : "stop")),
    }),
  };
}
