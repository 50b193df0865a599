import { hash } from "node:crypto";
import type { ToolDefinition } from "../protocol/tools.ts";
import type { Answer } from "./reply.ts";

/** OpenAI, Bedrock, DeepSeek and Qwen take 64 characters, and Gemini no digit or hyphen first. */
const takenByAll = /^[A-Za-z_].{0,63}$/;

/** What a model is told that a tool is called. It depends on the name alone, so a prompt's prefix stays the same. */
export function sentNameOf(name: string): string {
  if (takenByAll.test(name)) return name;
  return `${name.replace(/^(?![A-Za-z_])/, "_").slice(0, 51)}_${hash("sha256", name).slice(0, 12)}`;
}

/** With each call under its tool's own name again. */
export function withOwnNames(answer: Answer, tools: readonly Pick<ToolDefinition, "name">[]): Answer {
  if (!answer.ok) return answer;
  const ownName = (sent: string) => tools.find(({ name }) => sentNameOf(name) === sent)?.name ?? sent;
  const parts = answer.parts.map((part) => (part.type === "tool_call" ? { ...part, name: ownName(part.name) } : part));
  return { ...answer, parts };
}
