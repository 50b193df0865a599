import { z } from "zod";
import { type MessageBlock, type ResultBlock, sentMessageBlock, sentResultBlock, textBlock } from "./content.ts";
import type { InvocationTag } from "./invocation.ts";
import { limits } from "./limits.ts";
import { type DefinedOutcome, defineOutcome, type OutcomeEcho, outcomeContent, type SentOutcome } from "./outcomes.ts";
import { isBlank } from "./text.ts";
import type { TraceContext } from "./trace-context.ts";

/** The events that a client sends. The log stores them as they came, but for the content of files. */

export const userMessage = z.strictObject({
  type: z.literal("user.message"),
  content: z
    .array(sentMessageBlock)
    .max(limits.blocksMax)
    .refine((blocks) => blocks.some((block) => block.type !== "text" || !isBlank(block.text)), "must not be empty"),
});

export const systemMessage = z.strictObject({
  type: z.literal("system.message"),
  content: z.array(textBlock).min(1).max(limits.blocksMax),
});

const interrupt = z.strictObject({ type: z.literal("user.interrupt"), session_thread_id: z.string().nullish() });

const toolConfirmation = z
  .strictObject({
    type: z.literal("user.tool_confirmation"),
    tool_use_id: z.string(),
    result: z.enum(["allow", "deny"]),
    deny_message: z.string().nullish(),
  })
  .refine((event) => event.result === "deny" || event.deny_message == null, {
    path: ["deny_message"],
    message: 'is only allowed when result is "deny"',
  });

const result = { content: z.array(sentResultBlock).max(limits.blocksMax).optional(), is_error: z.boolean().nullish() };

const customToolResult = z.strictObject({
  type: z.literal("user.custom_tool_result"),
  custom_tool_use_id: z.string(),
  ...result,
});

/** From the worker of a self-hosted environment. */
const toolResult = z.strictObject({ type: z.literal("user.tool_result"), tool_use_id: z.string(), ...result });

const input = z.discriminatedUnion("type", [
  userMessage,
  systemMessage,
  interrupt,
  toolConfirmation,
  customToolResult,
  toolResult,
  defineOutcome,
]);

export const eventsSend = z.strictObject({ events: z.array(input).min(1).max(limits.eventsPerSendMax) });

export type SentInput = z.infer<typeof input>;
export type EchoedInput = Exclude<SentInput, SentOutcome> | OutcomeEcho;

/** For each block that was sent by `file_id`, by its index, that id. */
type FromFiles = { from_files?: Record<number, string> };

/** Set on what a caller sent to a published agent. */
type Invoking = { invocation?: InvocationTag };

/** Set if the request that brought it was part of a trace. */
type Traced = { trace?: TraceContext };

type UserMessage = { type: "user.message"; content: MessageBlock[] } & FromFiles & Invoking & Traced;
type Stored<Sent> = Omit<Sent, "content"> & { content?: ResultBlock[] } & FromFiles & Invoking;

export type SentResult = Stored<z.infer<typeof customToolResult>> | Stored<z.infer<typeof toolResult>>;

export type Answer = z.infer<typeof toolConfirmation> | SentResult;
/** What gives the agent something to do. */
export type UserRequest = UserMessage | (DefinedOutcome & Traced);
export type Input = UserRequest | Answer | z.infer<typeof systemMessage> | z.infer<typeof interrupt>;

/** A stored input as its client sent it. */
export function asSent(input: Input): EchoedInput {
  const stored = untraced(input);
  if (stored.type === "user.define_outcome") {
    const { rubric_file_id: _, ...echo } = stored;
    return echo;
  }
  if (!("from_files" in stored || "invocation" in stored)) return stored;
  const { from_files, invocation: _invocation, ...event } = stored;
  const content = event.content?.map((block, index) => {
    const file_id = from_files?.[index];
    return file_id ? { ...block, source: { type: "file", file_id } } : block;
  });
  return { ...event, content } as EchoedInput;
}

/** A change as it is stored, if the request that brings it is part of a trace. Only what can begin a turn keeps that. */
export function traced<C extends { type: string }>(change: C, trace: TraceContext | undefined): C {
  return trace && isUserRequest(change) ? { ...change, trace } : change;
}

function untraced(input: Input): Input {
  if (!("trace" in input)) return input;
  const { trace: _, ...sent } = input;
  return sent;
}

export function isInput(change: { type: string }): change is Input {
  return change.type.startsWith("user.") || change.type === "system.message";
}

export function isUserRequest(change: { type: string }): change is UserRequest {
  return change.type === "user.message" || change.type === "user.define_outcome";
}

/** An interrupt of the whole session, and not of one thread. */
export function isStop(change: { type: string; session_thread_id?: string | null }): boolean {
  return change.type === "user.interrupt" && !change.session_thread_id;
}

export function requestContent(request: UserRequest): MessageBlock[] {
  return request.type === "user.message" ? request.content : outcomeContent(request);
}

export function isAnswer(change: { type: string }): change is Answer {
  return change.type === "user.tool_confirmation" || change.type.endsWith("tool_result");
}

export function answeredId(answer: Answer): string {
  return answer.type === "user.custom_tool_result" ? answer.custom_tool_use_id : answer.tool_use_id;
}
