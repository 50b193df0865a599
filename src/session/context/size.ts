import type { Prompt, PromptMessage, PromptPart } from "../../protocol/prompt.ts";
import type { ToolDefinition } from "../../protocol/tools.ts";

/** Our estimate of tokens. It needs no tokenizer, errs high for prose, and is corrected by what each endpoint reports. */

export const bytesPerToken = 3.5;
const wrappingTokens = 12;

export function tokensIn(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / bytesPerToken);
}

/** Providers scale an image down to about 1,600 tokens, and charge a PDF by the page. */
export function tokensOfPart(part: PromptPart): number {
  if (part.type === "text") return tokensIn(part.text);
  const bySize = "url" in part.source ? 1600 : 100 + Math.ceil(part.source.data.length / 100);
  return part.media_type.startsWith("image/") ? Math.min(bySize, 1600) : bySize;
}

export function sum<T>(items: readonly T[], measure: (item: T) => number): number {
  return items.reduce((total, item) => total + measure(item), 0);
}

/** Remembers a function's value for each object. Prompts share most of their messages with the one before. */
export function memoised<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    let value = known.get(key);
    if (value === undefined) known.set(key, (value = compute(key)));
    return value;
  };
}

export const tokensOfMessage = memoised((message: PromptMessage): number => {
  switch (message.role) {
    case "user":
      return wrappingTokens + sum(message.parts, tokensOfPart);
    case "tool":
      return sum(message.results, ({ parts }) => 3 * wrappingTokens + sum(parts, tokensOfPart));
    case "assistant":
      return sum(message.parts, (part) =>
        part.type === "tool_call"
          ? 3 * wrappingTokens + tokensIn(JSON.stringify(part.input))
          : wrappingTokens + tokensIn(part.text),
      );
  }
});

const tokensOfTool = memoised(
  ({ name, description, input_schema }: ToolDefinition) =>
    tokensIn(JSON.stringify([name, description, input_schema])) + wrappingTokens,
);

export function tokensOfPrompt({ system, tools, messages }: Prompt): number {
  return tokensIn(system) + sum(tools, tokensOfTool) + sum(messages, tokensOfMessage);
}

/** The start and the end of a text that is too long, with `gap` between them. */
export function abridge(text: string, tokensMax: number, gap: string): string {
  if (tokensIn(text) <= tokensMax) return text;
  const middle = `\n${gap}\n`;
  // In bytes, as the ends may be in a wider script than the middle. A character that is cut in two goes.
  const each = Math.max(Math.floor(((Math.floor(tokensMax) - tokensIn(middle)) * bytesPerToken) / 2), 1);
  const start = Buffer.from(text.slice(0, each)).subarray(0, each).toString();
  const end = Buffer.from(text.slice(-each)).subarray(-each).toString();
  return start.replace(/\ufffd$/, "") + middle + end.replace(/^\ufffd{1,3}/, "");
}
