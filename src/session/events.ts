import type { Entry, Fact, FactOf, Stop, ToolCall, TurnError } from "../protocol/entries.ts";
import type { EventBody, SessionError, SessionEvent, Stopped } from "../protocol/events.ts";
import { eventIdOf, replyEventIds } from "../protocol/ids.ts";
import { asSent } from "../protocol/inputs.ts";

/** The API's view of one entry. It needs no other entry, so any stretch of the log can be read alone, in either order. */
export function eventsOf(entry: Entry, agentName: string): SessionEvent[] {
  const processed_at = new Date(entry.at).toISOString();
  const { fact } = entry;
  if (fact.type === "model.replied") return replyEvents(entry.id, fact).map((event) => ({ ...event, processed_at }));
  const thread = { session_thread_id: entry.thread, agent_name: agentName };
  return bodiesOf(fact, thread).map((body, slot) => ({ id: eventIdOf(entry.id, slot), ...body, processed_at }));
}

function bodiesOf(
  fact: Exclude<Fact, { type: "model.replied" }>,
  thread: { session_thread_id: string; agent_name: string },
): EventBody[] {
  switch (fact.type) {
    case "user.message":
    case "system.message":
    case "user.interrupt":
    case "user.tool_confirmation":
    case "user.custom_tool_result":
      return [asSent(fact)];
    case "session.created":
    case "session.paused":
    case "session.stepped":
    case "session.resumed":
    case "blackboard.set":
    case "sandbox.changed":
    case "sandbox.checkpointed":
    case "memory.recalled":
    case "loop.noticed":
    case "tool.started":
      return [];
    case "session.updated": {
      const { limits, files, sandboxes, ...official } = fact.settings;
      // The API has no event for a change of resources.
      if (files ?? sandboxes) return [];
      return [{ type: "session.updated", ...official, ...(limits && { drover: { limits } }) }];
    }
    case "session.rewound":
      return [{ type: "session.updated", drover: { rewound_to: fact.event_id } }];
    case "session.forked":
      return [{ type: "session.updated", drover: { forked_at: fact.event_id } }];
    case "session.archived":
      return [{ type: "session.status_terminated" }];
    case "thread.started":
      return [{ type: "session.status_running" }, { type: "session.thread_status_running", ...thread }];
    case "thread.rescheduled":
      return [
        ...(fact.error ? [errorEvent(fact.error, "retrying")] : []),
        { type: "session.thread_status_rescheduled", ...thread },
        { type: "session.status_rescheduled" },
      ];
    case "thread.stopped":
      return [
        ...(fact.stop.reason === "failed" ? [errorEvent(fact.stop.error, "exhausted")] : []),
        { type: "session.thread_status_idle", ...thread, ...stopped(fact.stop) },
        { type: "session.usage", usage: fact.usage, budget: fact.budget },
        { type: "session.status_idle", ...stopped(fact.stop) },
      ];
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
    case "tool.finished":
      return fact.runner === "client"
        ? [{ type: "user.custom_tool_result", custom_tool_use_id: fact.call_id, ...fact.result }]
        : [{ type: "agent.tool_result", tool_use_id: fact.call_id, ...fact.result }];
  }
}

function replyEvents(entryId: string, fact: FactOf<"model.replied">): (EventBody & { id: string })[] {
  const ids = replyEventIds(entryId);
  const thought = fact.parts.some((part) => part.type === "reasoning");
  const content = fact.parts.flatMap((part) => (part.type === "text" ? [{ type: part.type, text: part.text }] : []));
  return [
    ...(thought ? [{ id: ids.thinking, type: "agent.thinking" as const }] : []),
    ...(content.length > 0 ? [{ id: ids.message, type: "agent.message" as const, content }] : []),
    ...fact.parts.filter((part) => part.type === "tool_call").map((call) => ({ id: call.id, ...useEvent(call) })),
    { id: entryId, ...spanEnd(fact, false) },
  ];
}

function useEvent({ runner, name, input, permission }: ToolCall): EventBody {
  const type = runner === "client" ? "agent.custom_tool_use" : "agent.tool_use";
  const evaluation = ({ allow: { type: "always_allow" }, ask: { type: "always_ask" }, deny: undefined } as const)[
    permission
  ];
  return { type, name, input, evaluated_permission: permission, evaluation };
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
      return { stop_reason: { type: "end_turn" }, stop_details: null, drover: { cause: stop.reason } };
    case "requires_action":
      return { stop_reason: { type: "requires_action", event_ids: stop.call_ids }, stop_details: null };
    case "paused":
      // Clients read on after `requires_action`, as they should here.
      return {
        stop_reason: { type: "requires_action", event_ids: [] },
        stop_details: null,
        drover: { cause: "paused" },
      };
    case "budget_reached":
      return { stop_reason: { type: "budget_reached" }, stop_details: null, drover: { cause: stop.limit } };
    case "failed":
      return { stop_reason: { type: "retries_exhausted" }, stop_details: null, drover: { cause: stop.error.kind } };
  }
}

type Cause = TurnError["kind"] | "truncation_suspected";

const errorTypes: Partial<Record<Cause, SessionError["type"]>> = {
  rate_limited: "model_rate_limited_error",
  overloaded: "model_overloaded_error",
  billing: "billing_error",
  step_limit: "unknown_error",
  loop: "unknown_error",
  truncation_suspected: "unknown_error",
};

function errorEvent({ kind, message }: { kind: Cause; message: string }, retry: "retrying" | "exhausted"): EventBody {
  const type = errorTypes[kind] ?? "model_request_failed_error";
  return { type: "session.error", error: { type, message, retry_status: { type: retry }, drover: { cause: kind } } };
}
