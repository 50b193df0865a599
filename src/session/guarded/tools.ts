import { changesNothing } from "../tools/offered.ts";
import type { Tool } from "../tools/tool.ts";

/** Which calls of a guarded agent are checked, and which of their arguments may be untrusted. */

/** What a call does beyond reading, in words for whoever approves it. */
export function deedOfTool(tool: Tool): string | undefined {
  const { name, runner, rules } = tool;
  if (rules.effects.includes("sends")) return "sends outward";
  if (rules.effects.includes("changes")) return "changes things outside the sandbox";
  // A command is code, and what is stored has no readers when it is read back.
  if ((runner === "sandbox" || runner === "stdio") && !changesNothing(tool)) return "acts in the sandbox";
  if (runner === "server" && name === "blackboard_set") return "writes to the blackboard";
  return runner === "server" && name === "request_access" ? "asks for more access" : undefined;
}

export function isGuardedTool(tool: Tool): boolean {
  return deedOfTool(tool) !== undefined;
}

const usualContent = new Map([
  ["write", ["content"]],
  ["edit", ["old_string", "new_string"]],
  ["blackboard_set", ["value"]],
]);

export function contentArguments({ name, input, rules }: Tool): readonly string[] {
  return rules.content_arguments ?? (input && usualContent.get(name)) ?? [];
}
