import { isJsonObject, type JsonObject } from "../protocol/json.ts";

export const profileNames = ["deepseek", "qwen", "vllm", "ollama"] as const;
export type ProfileName = (typeof profileNames)[number];

/** How one kind of server departs from Chat Completions. */
export interface Profile {
  readonly rewrite: (body: JsonObject) => JsonObject;
  readonly vision?: boolean;
  readonly windowTokens?: number;
}

function eachReply(body: JsonObject, change: (message: JsonObject) => JsonObject): JsonObject {
  const messages: unknown[] = Array.isArray(body.messages) ? body.messages : [];
  return {
    ...body,
    messages: messages.map((message) =>
      isJsonObject(message) && message.role === "assistant" ? change(message) : message,
    ),
  };
}

/** These servers know no level above `high`. */
function capEffort(body: JsonObject): JsonObject {
  return body.reasoning_effort === "xhigh" || body.reasoning_effort === "max"
    ? { ...body, reasoning_effort: "high" }
    : body;
}

export const profiles: Record<ProfileName, Profile> = {
  deepseek: {
    // In thinking mode it answers 400 unless each earlier reply has this field, even one that another model wrote.
    rewrite: (body) => eachReply(body, (message) => ({ reasoning_content: "", ...message })),
    vision: false,
  },
  qwen: {
    // Thinking is a switch, and a reply makes one call unless told otherwise.
    rewrite: ({ reasoning_effort, ...body }) => ({
      ...body,
      ...(reasoning_effort !== undefined && { enable_thinking: true }),
      ...(body.tools !== undefined && { parallel_tool_calls: true }),
    }),
  },
  vllm: {
    // Newer releases read earlier reasoning from `reasoning`, and older ones from `reasoning_content`.
    rewrite: (body) => eachReply(capEffort(body), (message) => ({ ...message, reasoning: message.reasoning_content })),
  },
  ollama: {
    rewrite: (body) =>
      eachReply(capEffort(body), ({ reasoning_content, ...message }) => ({ ...message, reasoning: reasoning_content })),
    // Its smallest default. It cuts a longer prompt without a word, and this API has no way to ask for more.
    windowTokens: 4096,
  },
};
