import { errorResult, textResult } from "../protocol/content.ts";
import { delegationStatusOf } from "../protocol/delegation.ts";
import { type Entry, type Evaluation, type Fact, type FactOf, isReply, type Reply } from "../protocol/entries.ts";
import type { Evaluated, EventBody, SessionError, SessionEvent, Stopped, WarningError } from "../protocol/events.ts";
import { eventIdOf, replyEventIds } from "../protocol/ids.ts";
import { asSent } from "../protocol/inputs.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Stop, TurnError } from "../protocol/stop.ts";
import { timestamp } from "../protocol/time.ts";
import { isWorkflowFact } from "../protocol/workflows.ts";
import { isConsultation } from "./modes/unseen.ts";
import { mailEvents, seenFrom, type Viewpoint } from "./threads/events.ts";
import { runEvents } from "./workflows/events.ts";

/** The API's view of one entry. It needs no other entry, so any stretch of the log can be read alone, in either order. */
export function eventsOf(entry: Entry, viewpoint: Viewpoint): SessionEvent[] {
  return seenFrom(viewpoint, entry, allEventsOf(entry, viewpoint.agentName));
}

/** Whichever thread's stream shows them. */
export function allEventsOf(entry: Entry, agentName: string): SessionEvent[] {
  const processed_at = timestamp(entry.at);
  const { fact } = entry;
  if (isReply(fact)) return replyEvents(entry.id, fact).map((event) => ({ ...event, processed_at }));
  const agent_name = ("agent_name" in fact ? fact.agent_name : undefined) ?? agentName;
  const thread = { session_thread_id: entry.thread, agent_name };
  return bodiesOf(fact, thread).map((body, slot) => ({ id: eventIdOf(entry.id, slot), ...body, processed_at }));
}

/** A thread's change of status is the session's too, unless its entry names an agent. */
function ifAlone({ agent_name }: { agent_name?: string }, ...events: EventBody[]): EventBody[] {
  return agent_name === undefined ? events : [];
}

function sessionStopped({ stop, usage, budget }: FactOf<"thread.stopped" | "session.stopped">): EventBody[] {
  return [
    { type: "session.usage", usage, budget },
    { type: "session.status_idle", ...stopped(stop) },
  ];
}

function bodiesOf(fact: Exclude<Fact, Reply>, thread: { session_thread_id: string; agent_name: string }): EventBody[] {
  if (isWorkflowFact(fact)) return runEvents(fact);
  switch (fact.type) {
    case "user.message":
    case "user.define_outcome":
    case "system.message":
    case "user.interrupt":
    case "user.tool_confirmation":
    case "user.custom_tool_result":
    case "user.tool_result":
      return [asSent(fact)];
    case "session.created":
    case "session.paused":
    case "session.stepped":
    case "session.resumed":
    case "abilities.changed":
    case "blackboard.set":
    case "sandbox.changed":
    case "sandbox.checkpointed":
    case "memory.recalled":
    case "loop.noticed":
    case "interceptor.ruled":
    case "harness.appended":
    case "harness.noted":
    case "tools.defined":
    case "tools.listed":
    case "tools.loaded":
    case "cards.read":
    case "delegation.parked":
    case "access.granted":
    case "access.withdrawn":
    case "tool.started":
    case "tool.deferred":
    case "thread.dismissed":
    case "thread.mail_read":
    case "work_plan.requested":
    case "work_plan.written":
    case "work_plan.reported":
    case "work_plan.reminded":
    case "work_plan.abandoned":
      return [];
    case "outcome.evaluating":
      return [{ type: "span.outcome_evaluation_start", outcome_id: fact.outcome_id, iteration: fact.iteration }];
    case "outcome.ongoing":
      return [{ type: "span.outcome_evaluation_ongoing", outcome_id: fact.outcome_id, iteration: fact.iteration }];
    case "outcome.evaluated":
      return evaluationEnd(fact);
    case "session.suspended":
      return [
        errorEvent(
          { kind: "suspended", message: `The session is suspended until a person resumes it: ${fact.reason}.` },
          "retrying",
        ),
      ];
    case "session.warned": {
      const { cause, ...warning } = fact.warning;
      return [
        {
          type: "session.error",
          error: { ...warning, retry_status: { type: "retrying" }, drover: { cause } } as WarningError,
        },
      ];
    }
    case "session.updated": {
      const { limits, files, sandboxes, repositories, ...official } = fact.settings;
      // The API has no event for a change of resources.
      if (files ?? sandboxes ?? repositories) return [];
      return [{ type: "session.updated", ...official, ...(limits && { drover: { limits } }) }];
    }
    case "delegation.progressed":
      return [{ type: "session.updated", drover: { delegation: delegationStatusOf(fact.delegation) } }];
    case "session.rewound":
      return [{ type: "session.updated", drover: { rewound_to: fact.event_id } }];
    case "session.forked":
      return [{ type: "session.updated", drover: { forked_at: fact.event_id } }];
    case "session.imported":
      return [{ type: "session.updated", drover: { imported_from: fact.settings.imported_from?.session_id ?? "" } }];
    case "session.archived":
      return [{ type: "session.status_terminated" }];
    case "session.started":
      return [{ type: "session.status_running" }];
    case "session.rescheduled":
      return [{ type: "session.status_rescheduled" }];
    case "session.stopped":
      return sessionStopped(fact);
    case "thread.started":
      return [
        ...ifAlone(fact, { type: "session.status_running" }),
        { type: "session.thread_status_running", ...thread },
      ];
    case "thread.rescheduled":
      return [
        ...(fact.error ? [errorEvent(fact.error, "retrying")] : []),
        { type: "session.thread_status_rescheduled", ...thread },
        ...ifAlone(fact, { type: "session.status_rescheduled" }),
      ];
    case "thread.stopped":
      return [
        ...(fact.stop.reason === "failed" ? [errorEvent(fact.stop.error, "exhausted")] : []),
        ...evaluationEnd(fact),
        { type: "session.thread_status_idle", ...thread, ...stopped(fact.stop) },
        ...ifAlone(fact, ...sessionStopped(fact)),
      ];
    case "thread.created": {
      const { agent, workflow_run_id = null } = fact.spec;
      return [
        { type: "session.thread_created", session_thread_id: fact.thread_id, agent_name: agent.name, workflow_run_id },
      ];
    }
    case "thread.mailed":
      return mailEvents(fact);
    case "thread.archived":
      return [{ type: "session.thread_status_terminated", ...thread }];
    case "model.requested":
      return [{ type: "span.model_request_start" }];
    case "model.failed":
      return [spanEnd(fact, true)];
    case "model.summarised":
      return [spanEnd(fact, false)];
    case "context.masked":
      return [{ type: "agent.thread_context_compacted", drover: { by: "masking", through: fact.through } }];
    case "context.summarised":
      return [
        {
          type: "agent.thread_context_compacted",
          drover: { by: fact.by === "model" ? "summary" : "pruning", through: fact.through },
        },
      ];
    case "context.truncation_suspected": {
      const message = `${fact.endpoint} counted ${fact.counted} tokens in a prompt of about ${fact.sent}, so it probably cut the prompt. Give the server a larger window, or set context_window to its real one.`;
      return [errorEvent({ kind: "truncation_suspected", message }, "retrying")];
    }
    case "context.repaired": {
      const message = `The provider rejected the request, so earlier ${fact.dropped} is now left out. ${fact.cause}`;
      return [errorEvent({ kind: "rejected", message }, "retrying")];
    }
    case "tool.held": {
      // The API can ask only about a call, so the request shows as one.
      const input = { ...fact.write, tool_use_id: fact.call_id };
      const asked = evaluated({ permission: "ask", policy: "auto", rule: "untrusted", reason: fact.reason });
      return [{ type: "agent.tool_use", name: "credentialed_write", input, ...asked }];
    }
    case "tool.released":
      return [
        {
          type: "agent.tool_result",
          tool_use_id: fact.hold_id,
          ...(fact.allowed ? textResult("Approved.") : errorResult("Not approved.")),
        },
      ];
    case "tool.finished":
      return [resultEvent(fact)];
  }
}

function evaluationEnd({ evaluation }: { evaluation?: Evaluation }): EventBody[] {
  return evaluation ? [{ type: "span.outcome_evaluation_end", ...evaluation }] : [];
}

function resultEvent({ runner, call_id, result, marks }: FactOf<"tool.finished">): EventBody {
  if (runner === "client") return { type: "user.custom_tool_result", custom_tool_use_id: call_id, ...result };
  const marked = { ...result, ...(marks?.length && { drover: { marks } }) };
  return runner === "mcp" || runner === "stdio"
    ? { type: "agent.mcp_tool_result", mcp_tool_use_id: call_id, ...marked }
    : { type: "agent.tool_result", tool_use_id: call_id, ...marked };
}

function replyEvents(entryId: string, fact: Reply): (EventBody & { id: string })[] {
  const ids = replyEventIds(entryId);
  const calls = fact.parts.filter((part) => part.type === "tool_call");
  const thought = fact.parts.some((part) => part.type === "reasoning");
  const content = fact.parts.flatMap((part) => (part.type === "text" ? [{ type: part.type, text: part.text }] : []));
  return [
    ...(thought ? [{ id: ids.thinking, type: "agent.thinking" as const }] : []),
    ...(content.length > 0 ? [{ id: ids.message, type: "agent.message" as const, content }] : []),
    ...calls.filter((call) => !isConsultation(call)).map((call) => ({ id: call.id, ...useEvent(call) })),
    ...(fact.type === "model.replied" ? [{ id: entryId, ...spanEnd(fact, false) }] : []),
  ];
}

function useEvent(call: ToolCall): EventBody {
  const { runner, name, input, mcp } = call;
  if (mcp)
    return { type: "agent.mcp_tool_use", mcp_server_name: mcp.server, name: mcp.tool, input, ...evaluated(call) };
  return { type: runner === "client" ? "agent.custom_tool_use" : "agent.tool_use", name, input, ...evaluated(call) };
}

/** To the API, any verdict that the tool's policy did not give outright is the server's own judgement: `auto`. */
function evaluated({
  permission,
  policy,
  rule,
  reason,
}: Pick<ToolCall, "permission" | "policy" | "rule" | "reason">): Evaluated {
  const why = reason === undefined ? {} : { drover: { rule, reason } };
  if (!policy) return { evaluated_permission: permission, ...why };
  if (rule === policy && policy !== "auto")
    return { evaluated_permission: permission, evaluation: { type: policy }, ...why };
  const judged = (
    {
      allow: { type: "allow" },
      ask: { type: "ask", reason_code: "indeterminate" },
      deny: { type: "deny", reason_code: "high_risk" },
    } as const
  )[permission];
  return { evaluated_permission: permission, evaluation: { type: "auto", evaluated_permission: judged }, ...why };
}

function spanEnd(fact: FactOf<"model.replied" | "model.summarised" | "model.failed">, is_error: boolean): EventBody {
  return {
    type: "span.model_request_end",
    model_request_start_id: fact.request_id,
    model_usage: fact.tokens,
    is_error,
  };
}

function stopped(stop: Stop): Stopped {
  switch (stop.reason) {
    case "end_turn":
    case "refusal":
      return { stop_reason: { type: stop.reason }, stop_details: null };
    case "interrupted":
    case "output_limit":
    case "waiting":
      return { stop_reason: { type: "end_turn" }, stop_details: null, drover: { cause: stop.reason } };
    case "requires_action":
      return { stop_reason: { type: "requires_action", event_ids: stop.call_ids }, stop_details: null };
    case "paused":
      // Clients read on after `requires_action`, as they should here.
      return {
        stop_reason: { type: "requires_action", event_ids: [] },
        stop_details: null,
        drover: stop.suspension ? { cause: "suspended", ...stop.suspension } : { cause: "paused" },
      };
    case "budget_reached":
      return { stop_reason: { type: "budget_reached" }, stop_details: null, drover: { cause: stop.limit } };
    case "failed":
      return { stop_reason: { type: "retries_exhausted" }, stop_details: null, drover: { cause: stop.error.kind } };
  }
}

type Cause = TurnError["kind"] | "truncation_suspected" | "suspended";

const errorTypes: Partial<Record<Cause, SessionError["type"]>> = {
  rate_limited: "model_rate_limited_error",
  overloaded: "model_overloaded_error",
  billing: "billing_error",
  spend_quota: "billing_error",
  storage_quota: "unknown_error",
  step_limit: "unknown_error",
  loop: "unknown_error",
  harness: "unknown_error",
  no_answer: "unknown_error",
  workflow: "unknown_error",
  delegation: "unknown_error",
  blocked: "unknown_error",
  suspended: "unknown_error",
  truncation_suspected: "unknown_error",
};

function errorEvent({ kind, message }: { kind: Cause; message: string }, retry: "retrying" | "exhausted"): EventBody {
  const type = errorTypes[kind] ?? "model_request_failed_error";
  return { type: "session.error", error: { type, message, retry_status: { type: retry }, drover: { cause: kind } } };
}
