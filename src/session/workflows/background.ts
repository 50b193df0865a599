import type { Fact } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { ThreadSpec } from "../../protocol/threads.ts";
import { workflowToolInputs as inputs, type RunError, type RunStart } from "../../protocol/workflows.ts";
import type { ThreadState } from "../state.ts";
import { creationProblem, freeName, nextThreadId } from "../threads/create.ts";
import { refused, succeeded, type ThreadCall } from "../threads/results.ts";
import { childrenOf, nameOf } from "../threads/tree.ts";
import { usableTools } from "../tools/offered.ts";
import type { Tool } from "../tools/tool.ts";
import { asRefusal, meansOf, planProblem } from "./plans.ts";
import { openRuns, runStart } from "./run.ts";
import { markedWith } from "./trust.ts";

/** The runs that a model starts. Each has a thread of its own, whose report is its result. */

export const authorCalls: Record<"start_workflow" | "stop_workflow", ThreadCall> = {
  start_workflow(state, call, { now }) {
    const { name = "workflow", description = null, source, input = {} } = inputs.start_workflow.parse(call.input);
    const refusal = runRefusal(state, source);
    if (refusal) return [{ type: "workflow.refused", error: refusal.error }, refused(call, refusal)];
    // The model wrote both, after all that it has read.
    const written = markedWith(state.exposure.marks);
    const start = runStart(state, now, {
      name,
      description,
      source,
      input,
      provenance: { source: written, input: written },
    });
    const text = `The run ${freeName(state.tree, name)} has started, with the id ${start.run_id}. You will be told how it ends.`;
    return [...runCreation(state, start), succeeded(call, text)];
  },

  stop_workflow(state, call) {
    const { run } = inputs.stop_workflow.parse(call.input);
    const open = childrenOf(state).filter(
      ({ spec, turn, isDismissed }) => spec?.role === "workflow" && turn.run && !isDismissed,
    );
    const child = open.find((each) => nameOf(each) === run || each.turn.run?.run_id === run);
    if (child) return [{ type: "thread.dismissed", thread_id: child.thread }, succeeded(call, "The run is stopped.")];
    const names = open.map(nameOf).join(", ") || "none";
    return [refused(call, { reason: `no run named ${JSON.stringify(run)} is open. These are: ${names}` })];
  },
};

/** Why a thread cannot start a run of this plan: for the API, and in `reason` for the model that wrote it. */
function runRefusal(state: ThreadState, source: string): { error: RunError; rule: string; reason: string } | undefined {
  const limited = (type: RunError["type"], rule: string, reason: string) => ({
    error: { type, message: `No run was created, as ${reason}.` },
    rule,
    reason,
  });
  if (openRuns(state.tree).length >= limits.workflowsOpenMax)
    return limited("max_workflow_runs_error", "workflow_runs", `${limits.workflowsOpenMax} runs are open`);
  const crowded = creationProblem(state, { role: "workflow" });
  if (crowded) return limited("thread_limit_error", crowded.rule, crowded.reason);
  const tools = usableTools(state).flatMap((tool) => (isInherited(tool) ? tool.name : []));
  const problem = planProblem(source, meansOf(state.settings.agent, tools));
  if (!problem) return undefined;
  const message = `The plan was refused at line ${problem.line}, column ${problem.column}.`;
  return { error: { type: "program_error", message }, ...asRefusal(problem) };
}

function isInherited({ runner, enabled }: Tool): boolean {
  return enabled && runner !== "threads";
}

/** The entries that make a thread, which has its parent's tools, and start a run on it. The caller has asked `runRefusal`. */
function runCreation(parent: ThreadState, start: RunStart): Fact[] {
  const thread_id = nextThreadId(parent.tree);
  const name = freeName(parent.tree, start.name);
  const agent = { type: "inline", name, system: null, tools: "all" } as const;
  const spec: ThreadSpec = { name, role: "workflow", agent, workflow_run_id: start.run_id };
  return [
    { type: "thread.created", thread_id, spec },
    { type: "workflow.created", thread_id, exposure: parent.exposure, ...start },
  ];
}
