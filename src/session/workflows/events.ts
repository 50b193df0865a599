import {
  phaseId,
  type RunEnding,
  type RunResult,
  type WorkflowEvent,
  type WorkflowFact,
} from "../../protocol/workflows.ts";

/** The API's view of a run's entries. None of these events holds anything that the run has read or made. */
export function runEvents(fact: WorkflowFact): WorkflowEvent[] {
  if (fact.type === "workflow.refused")
    return [{ type: "workflow_run.error", workflow_run_id: null, error: fact.error }];
  if (fact.type === "workflow.requested") return [];
  const { run_id: workflow_run_id } = fact;
  switch (fact.type) {
    case "workflow.created": {
      const { name, description } = fact;
      const phases = fact.phases.map((name, index) => ({ id: phaseId(fact.run_id, index), name, description: null }));
      return [{ type: "workflow_run.created", workflow_run_id, name, description, phases }];
    }
    case "workflow.status_changed":
      return [{ type: `workflow_run.status_${fact.status}`, workflow_run_id }];
    case "workflow.advanced":
      return [];
    case "workflow.phase_started":
    case "workflow.phase_ended": {
      const phase = { workflow_run_id, workflow_run_phase_id: phaseId(fact.run_id, fact.phase) };
      return fact.type === "workflow.phase_started"
        ? [{ type: "workflow_run.phase_started", ...phase }]
        : [{ type: "workflow_run.phase_ended", ...phase, phase_started_id: fact.started_id }];
    }
    case "workflow.ended": {
      const result = resultOf(fact.ending);
      const ended: WorkflowEvent = { type: "workflow_run.status_ended", workflow_run_id, result };
      return result.type === "error"
        ? [{ type: "workflow_run.error", workflow_run_id, error: result.error }, ended]
        : [ended];
    }
  }
}

export function resultOf(ending: RunEnding): RunResult {
  return ending.type === "error" ? { type: "error", error: ending.error } : { type: ending.type };
}
