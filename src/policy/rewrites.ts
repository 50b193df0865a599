import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageBlock, resultBlock, textBlock } from "../protocol/content.ts";
import { describeProblem, messageOf } from "../protocol/errors.ts";
import { jsonObject } from "../protocol/fields.ts";
import type { Point, Subjects } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import type { Prompt, PromptMessage, PromptPart } from "../protocol/prompt.ts";
import type { ReplyPart } from "../protocol/reply.ts";
import { isBlank } from "../protocol/text.ts";

/** What an added interceptor is shown at a point, and what it may make of that. */
interface Terms<Subject> {
  readonly shown: (subject: Subject) => Subject;
  /** Puts back what was not shown. Throws, with the cause, if the result could harm a request or a session. */
  readonly accepted: (rewritten: unknown, before: Subject) => Subject;
}

function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (error) throw new Error(describeProblem(error, "subject"));
  return data;
}

function demand(holds: unknown, problem: string): asserts holds {
  if (!holds) throw new Error(problem);
}

const someText = z.string().refine((text) => !isBlank(text), "must not be blank");
const call = z.strictObject({ name: z.string(), input: jsonObject });
const message = z.strictObject({ content: z.array(messageBlock).max(limits.blocksMax) });
const result = z.strictObject({ content: z.array(resultBlock).max(limits.blocksMax), is_error: z.boolean() });

const rawCall = z.strictObject({ type: z.literal("tool_call"), name: z.string(), arguments: z.string() });
const reply = z.strictObject({ parts: z.array(z.discriminatedUnion("type", [textBlock, rawCall])) });

const promptText = z.strictObject({ type: z.literal("text"), text: someText });
const promptParts = z
  .array(z.discriminatedUnion("type", [promptText, z.looseObject({ type: z.literal("media") })]))
  .min(1)
  .max(limits.blocksMax);
const pastCall = call.extend({ type: z.literal("tool_call"), id: z.string() }).loose();
const pastResult = z.strictObject({ call_id: z.string(), name: z.string(), parts: promptParts, is_error: z.boolean() });
const promptMessage = z.discriminatedUnion("role", [
  z.strictObject({ role: z.literal("user"), parts: promptParts }),
  z.strictObject({
    role: z.literal("assistant"),
    parts: z.array(z.discriminatedUnion("type", [promptText, pastCall])),
  }),
  z.strictObject({ role: z.literal("tool"), results: z.array(pastResult) }),
]);
const prompt = z.strictObject({
  system: z.string(),
  tools: z.array(z.strictObject({ name: z.string(), description: z.string(), input_schema: jsonObject })),
  messages: z.array(z.unknown()),
});

/** Reasoning and signatures are the provider's own, and must go back to it as they came. */
function unsigned<Part extends { type: string; opaque?: unknown }>(parts: readonly Part[]): Part[] {
  return parts.filter(({ type }) => type !== "reasoning").map(({ opaque: _opaque, ...part }) => part as Part);
}

const shownMessage = (given: PromptMessage): PromptMessage =>
  given.role === "assistant" ? { ...given, parts: unsigned(given.parts) } : given;

export const terms: { readonly [P in Point]: Terms<Subjects[P]> } = {
  user_input: {
    shown: (subject) => subject,
    accepted(rewritten) {
      const after = parsed(message, rewritten);
      const saysSomething = after.content.some((block) => block.type !== "text" || !isBlank(block.text));
      demand(saysSomething, "content: must not be empty");
      return after;
    },
  },
  before_model: {
    shown: ({ system, tools, messages }) => ({
      system,
      tools: tools.map(({ name, description, input_schema }) => ({ name, description, input_schema })),
      messages: messages.map(shownMessage),
    }),
    accepted: acceptedPrompt,
  },
  after_model: { shown: ({ parts }) => ({ parts: unsigned(parts) }), accepted: acceptedReply },
  before_tool: {
    shown: (subject) => subject,
    accepted(rewritten, before) {
      const after = parsed(call, rewritten);
      demand(after.name === before.name, "name: must not change");
      return after;
    },
  },
  after_tool: {
    shown: (subject) => subject,
    accepted(rewritten, before) {
      const after = parsed(call.extend({ result }), rewritten);
      demand(after.name === before.name && isSameJson(after.input, before.input), "only result may change");
      return { ...before, result: after.result };
    },
  },
};

/** `returned` has been through JSON, and `given` has not. */
export function isSameJson(returned: unknown, given: unknown): boolean {
  return isDeepStrictEqual(returned, JSON.parse(JSON.stringify(given)));
}

function acceptedReply(rewritten: unknown, before: Subjects["after_model"]): Subjects["after_model"] {
  const written = parsed(reply, rewritten).parts.filter((part) => part.type === "tool_call" || part.text);
  const calls = written.filter((part) => part.type === "tool_call");
  const chars = written.reduce((sum, part) => sum + (part.type === "text" ? part.text : part.arguments).length, 0);
  demand(calls.length <= limits.callsPerReplyMax, `parts: holds over ${limits.callsPerReplyMax} calls`);
  demand(chars <= limits.replyCharsMax, `parts: holds over ${limits.replyCharsMax} characters`);
  demand(
    written.some((part) => part.type === "tool_call" || !isBlank(part.text)) || unsigned(before.parts).length === 0,
    "parts: must hold some text or a call",
  );

  // Gemini signs a reply's first call, whichever that is. So signatures go by rank, and reasoning by place.
  const earlier = Object.groupBy(before.parts, ({ type }) => type);
  const parts: Subjects["after_model"]["parts"] = written.map((part) => ({
    ...part,
    opaque: earlier[part.type]?.shift()?.opaque,
  }));
  for (const [index, part] of before.parts.entries())
    if (part.type === "reasoning") parts.splice(Math.min(index, Math.max(parts.length - 1, 0)), 0, part);
  return { parts };
}

/** The conversation keeps its shape, so every call keeps its result and roles still alternate. */
function acceptedPrompt(rewritten: unknown, before: Prompt): Prompt {
  const after = parsed(prompt, rewritten);
  const offered = new Map(before.tools.map((tool) => [tool.name, tool]));
  const tools = after.tools.map(({ name, description, input_schema }, index) => {
    const tool = offered.get(name);
    demand(tool && offered.delete(name), `tools[${index}]: was not offered, or is given twice`);
    demand(isSameJson(input_schema, tool.input_schema), `tools[${index}].input_schema: must not change`);
    demand(description === tool.description || !isBlank(description), `tools[${index}].description: must not be blank`);
    return { ...tool, description };
  });
  const needsTools = before.tools.length > 0 && before.messages.some(({ role }) => role === "tool");
  demand(tools.length > 0 || !needsTools, "tools: must not be empty once the conversation holds a call");
  demand(after.messages.length === before.messages.length, "messages: none may be added or dropped");

  const messages = before.messages.map((given, index) => {
    const returned = after.messages[index];
    // The same object, so that what is remembered of it still applies.
    if (isSameJson(returned, shownMessage(given))) return given;
    try {
      return acceptedMessage(parsed(promptMessage, returned), given);
    } catch (error) {
      throw new Error(`messages[${index}]: ${messageOf(error)}`);
    }
  });
  return { system: isBlank(after.system) ? "" : after.system, tools, messages };
}

function acceptedMessage(after: z.infer<typeof promptMessage>, before: PromptMessage): PromptMessage {
  if (after.role === "user" && before.role === "user")
    return { role: "user", parts: acceptedParts(after.parts, before.parts) };

  if (after.role === "tool" && before.role === "tool") {
    demand(after.results.length === before.results.length, "no result may be added or dropped");
    const results = before.results.map((given, index) => {
      const returned = after.results[index];
      demand(returned?.call_id === given.call_id && returned.name === given.name, "each result must keep its call");
      return { ...returned, parts: acceptedParts(returned.parts, given.parts) };
    });
    return { role: "tool", results };
  }

  demand(after.role === "assistant" && before.role === "assistant", "role: must not change");
  const sameShape = "only the text of its parts and the input of its calls may change";
  const rest = [...after.parts];
  const parts = before.parts.map((given): ReplyPart => {
    if (given.type === "reasoning") return given;
    const returned = rest.shift();
    if (given.type === "text" && returned?.type === "text") return { ...given, text: returned.text };
    demand(given.type === "tool_call" && returned?.type === "tool_call", sameShape);
    demand(returned.id === given.id && returned.name === given.name, sameShape);
    return { ...given, input: returned.input };
  });
  demand(rest.length === 0, sameShape);
  return { role: "assistant", parts };
}

/** The model was chosen for the media that the prompt had, so some may go and none may come. */
function acceptedParts(after: z.infer<typeof promptParts>, before: readonly PromptPart[]): PromptPart[] {
  const media = before.filter((part) => part.type === "media");
  return after.map((part) => {
    if (part.type === "text") return part;
    const at = media.findIndex((given) => isSameJson(part, given));
    const [kept] = at < 0 ? [] : media.splice(at, 1);
    demand(kept, "media may be dropped, but not added or changed");
    return kept;
  });
}
