import { limits } from "../../protocol/limits.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { ThreadSpec } from "../../protocol/threads.ts";
import { intrinsic, type Tool } from "../tools/tool.ts";
import { runsPlans } from "./run.ts";

/** The tools that a plan's effects become, and those by which a model runs plans of its own. */

export function effectTools({ agent: { drover } }: Pick<Settings, "agent">): Tool[] {
  return [
    ...(drover.guarded && drover.workflow === undefined ? [intrinsic("earlier_result", "threads")] : []),
    ...(["plan.agent", "plan.extract", "plan.sleep"] as const).map((name) => intrinsic(name, "threads")),
    intrinsic("ask_user", "client"),
  ];
}

/** How long a plan's `sleep` or `ask` is to wait. No wait outlasts its run. */
export function waitOf({ site, name, input }: ToolCall): number | undefined {
  const ms = site && (name === "plan.sleep" ? input.ms : name === "ask_user" ? input.timeout_ms : undefined);
  return typeof ms === "number" ? Math.ceil(Math.min(ms, limits.workflowMsMax)) : undefined;
}

/** Only the model of the primary thread writes plans. */
function rosterOfAuthor(settings: Pick<Settings, "agent">, spec: ThreadSpec | null) {
  return spec || runsPlans({ settings, spec }) ? undefined : rosterOf(settings.agent.multiagent, "workflows");
}

export function authorTools(settings: Pick<Settings, "agent">, spec: ThreadSpec | null): Tool[] {
  const names = rosterOfAuthor(settings, spec) ? (["start_workflow", "stop_workflow"] as const) : [];
  return names.map((name) => intrinsic(name, "threads"));
}

const agentLesson =
  "- agent(AGENT, prompt, { schema }?) runs an agent that sees only the prompt. It gives its last reply, or with a JSON Schema, a value that fits.\n";

/** The language, in as few words as a model that knows JavaScript needs. */
export const languageLesson = ({
  hasAgents,
}: {
  hasAgents: boolean;
}) => `A plan is the body of a JavaScript function: it reads \`input\` and returns a JSON result. It has let, const, functions, loops, try, templates, JSON, Math and the usual string and array methods, but no async, await, regular expressions, classes, Map, Set or Date objects. These block until they are done, and throw if they fail:
- tools.NAME({ ... }) calls a tool. Built-in tools give text. Others give a parsed object or array if their result is one, and otherwise text.
${hasAgents ? agentLesson : ""}- extract(data, schema, instruction?) has a model with no tools read data, of up to ${limits.mailCharsMax} characters, and gives a value that fits the JSON Schema.
- parallel([() => ..., () => ...]) runs functions side by side, and gives their results in order.
- sleep(ms) waits, and ask(question, { options, timeout_ms }?) gives a person's answer.
- phase("Name", () => ...) names a part of the plan, and gives its result.
For times there are now(), Date.parse(text) and isoTime(ms).`;

/** For the system prompt. */
export function authorBriefing(settings: Settings, spec: ThreadSpec | null): string[] {
  const roster = rosterOfAuthor(settings, spec);
  if (!roster) return [];
  const agents = roster.agents.map(
    ({ name, description }) => `- ${JSON.stringify(name)}${description ? `: ${description.replace(/\s+/g, " ")}` : ""}`,
  );
  const inline = '- { name, system, tools: "all" | "reading" | "none" }: a new agent with this system prompt';
  return [
    [
      `start_workflow runs a plan, which has your tools but for those that work with threads. ${languageLesson({ hasAgents: true })}`,
      "AGENT is one of these:",
      ...agents,
      ...(roster.allowsInline ? [inline] : []),
    ].join("\n"),
  ];
}
