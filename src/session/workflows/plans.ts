import { type Problem, parsePlan } from "../../plan/parse.ts";
import { type Use, usesOf } from "../../plan/uses.ts";
import type { SessionAgent } from "../../protocol/agent.ts";
import { limits } from "../../protocol/limits.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import { clip } from "../../protocol/text.ts";

/** From a source to a plan that is fit to run. */

/** What a plan can name. */
export interface Means {
  readonly tools: readonly string[];
  /** Whether it has MCP servers that have not yet said what tools they have. */
  readonly hasUnlisted?: boolean;
  readonly roster:
    | { readonly agents: readonly { readonly name: string }[]; readonly allowsInline: boolean }
    | undefined;
}

/** For a plan that has this agent's tools, of which `tools` are known now. */
export function meansOf(agent: SessionAgent, tools: readonly string[]): Means {
  const hasStdio = !!agent.drover.stdio_servers?.length;
  return {
    // It is a search that lists the tools of a server in the sandbox, and each thread makes its own.
    tools: hasStdio ? [...tools, "tool_search"] : tools,
    hasUnlisted: hasStdio,
    roster: rosterOf(agent.multiagent, "workflows"),
  };
}

/** The first thing that keeps a source from running with these means. */
export function planProblem(source: string, means: Means): Problem | undefined {
  const result = parsePlan(source);
  if (!result.ok) return result.problem;
  for (const use of usesOf(result.plan)) {
    const message = lacking(use, means);
    if (message) return { line: use.line, column: use.column, message: clip(message, limits.errorCharsMax) };
  }
  return undefined;
}

function lacking(use: Use, { tools, hasUnlisted, roster }: Means): string | undefined {
  if (use.kind !== "tool") {
    const reason = agentProblem(use.kind === "agent" ? use.name : undefined, roster);
    return reason && `That agent cannot be run: ${reason}.`;
  }
  if (tools.includes(use.name) || (hasUnlisted && use.name.startsWith("mcp_"))) return undefined;
  return `There is no tool named ${JSON.stringify(use.name)}. The tools are: ${tools.join(", ") || "none"}.`;
}

/** Why a plan cannot run the agent of this name, or without a name, one that it defines itself. */
export function agentProblem(name: string | undefined, roster: Means["roster"]): string | undefined {
  if (!roster) return "multiagent.workflows is not enabled";
  const names = roster.agents.map((each) => each.name);
  if (name === undefined ? roster.allowsInline : names.includes(name)) return undefined;
  const lack = name === undefined ? "inline agents are disabled" : `there is no agent named ${JSON.stringify(name)}`;
  return `${lack}. The agents are: ${names.join(", ") || "none"}`;
}

export function located({ line, column, message }: Problem): string {
  return `line ${line}, column ${column}: ${message}`;
}

/** For the model that wrote the plan. */
export function asRefusal(problem: Problem): { rule: string; reason: string } {
  return { rule: "plan", reason: `the plan is refused at ${located(problem).replace(/\.$/, "")}` };
}
