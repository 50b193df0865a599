import type { Prompt, PromptMessage, PromptPart } from "../../protocol/prompt.ts";
import { clip } from "../../protocol/text.ts";
import { replyText } from "./pages.ts";
import { textPart } from "./parts.ts";
import { abridge, sum, tokensOfPart } from "./size.ts";

/**
 * One thread's context, told to another as text. Any model can take that: it holds no call to pair, no tool to declare and
 * no signed reasoning. It is made for each request from the state, so the log never holds a copy.
 */

export interface Passage {
  readonly messages: readonly PromptMessage[];
  /** It is the current request or the summary, and goes last. */
  readonly isEssential: boolean;
}

const gap = textPart("[Some of the conversation is left out here.]\n\n");
const toolCharsShown = 200;
/** Where not all has room, no one passage may take more of it than this. */
const passageShare = 0.25;

export function retelling(
  { system, tools }: Pick<Prompt, "system" | "tools">,
  passages: readonly Passage[],
  tokensMax: number,
): PromptMessage {
  const toolList = tools.map(({ name, description }) => `- ${name}: ${clip(description, toolCharsShown)}`).join("\n");
  const heading = `# The agent's instructions\n${system || "(none)"}\n\n# Its tools\n${toolList || "(none)"}\n\n# Its conversation\n\n`;
  const told = [
    { parts: [textPart(heading)], isEssential: true },
    ...passages.map(({ messages, isEssential }) => ({ parts: messages.flatMap(asTold), isEssential })),
  ];
  const whole = told.flatMap(({ parts }) => parts);
  return { role: "user", parts: sum(whole, tokensOfPart) <= tokensMax ? whole : cutTo(told, tokensMax) };
}

/** What is essential, and then the newest of the rest, in their order. */
function cutTo(told: readonly { parts: PromptPart[]; isEssential: boolean }[], tokensMax: number): PromptPart[] {
  const kept = new Map<object, PromptPart[]>();
  let left = tokensMax;
  for (const isEssential of [true, false]) {
    for (const passage of told.filter((each) => each.isEssential === isEssential).reverse()) {
      const parts = shortened(passage.parts, tokensMax * passageShare);
      const tokens = sum([...parts, gap], tokensOfPart);
      if (tokens > left) break;
      left -= tokens;
      kept.set(passage, parts);
    }
  }
  return told
    .flatMap((passage) => kept.get(passage) ?? gap)
    .filter((part, index, all) => part !== gap || all[index - 1] !== gap);
}

function shortened(parts: PromptPart[], tokensMax: number): PromptPart[] {
  if (sum(parts, tokensOfPart) <= tokensMax) return parts;
  const text = parts.map((part) => (part.type === "text" ? part.text : "[Attachment left out]\n")).join("");
  return [textPart(abridge(text, tokensMax, "[…]"))];
}

function asTold(message: PromptMessage): PromptPart[] {
  if (message.role === "tool")
    return message.results.flatMap(({ call_id, parts, is_error }) =>
      spoken(`${is_error ? "error" : "result"} of ${call_id}`, parts),
    );
  return message.role === "user"
    ? spoken("user", message.parts)
    : spoken("agent", [textPart(replyText(message.parts))]);
}

function spoken(speaker: string, parts: readonly PromptPart[]): PromptPart[] {
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  return [textPart(`## ${speaker}\n${text}\n\n`), ...parts.filter((part) => part.type === "media")];
}
