import type { Entry, FactOf } from "drover/client";
import { count, duration } from "../../parts/format.ts";

/** What happened besides the talk and the calls, in words. */

export interface Note {
  readonly topic:
    | "start"
    | "pause"
    | "resume"
    | "stop"
    | "retry"
    | "context"
    | "fork"
    | "rewind"
    | "rule"
    | "change"
    | "thread";
  readonly text: string;
  /** The text goes on with who did it. */
  readonly isSigned?: true;
  readonly tone?: "warning" | "error";
  /** Shown on request. */
  readonly more?: string;
  /** The session that this one was forked from. */
  readonly origin?: { readonly session_id: string; readonly event_id: string };
  /** The thread that it tells of. */
  readonly thread?: string;
}

const signed = (topic: Note["topic"], text: string): Note => ({ topic, text, isSigned: true });
const warning = (topic: Note["topic"], text: string): Note => ({ topic, text, tone: "warning" });

export function noteOf({ fact, at }: Entry): Note | undefined {
  switch (fact.type) {
    case "session.created":
      return signed("start", "Started");
    case "session.updated":
      return signed("change", changeIn(fact));
    case "session.archived":
      return signed("stop", "Archived");
    case "user.interrupt":
      return signed("stop", "Interrupted");
    case "session.paused":
      return signed("pause", "Paused");
    case "session.stepped":
      return signed("resume", "Stepped");
    case "session.resumed":
      return signed("resume", "Resumed");
    case "session.suspended":
      return warning("pause", `Suspended by the rule ${fact.rule}: ${fact.reason}`);
    case "session.warned":
      return warning("rule", fact.warning.message);
    case "session.forked":
      return { ...signed("fork", "Forked"), origin: fact.settings.forked_from, more: notUndone(fact) };
    case "session.rewound":
      return { ...signed("rewind", "Rewound"), more: notUndone(fact) };
    case "system.message":
      return { ...signed("context", "System message"), more: fact.content.map(({ text }) => text).join("\n") };
    case "interceptor.ruled":
      return { topic: "rule", text: `The interceptor ${fact.rule} ${rulings[fact.action]} ${points[fact.point]}` };
    case "access.granted":
      if (fact.grant.type === "write") return undefined;
      return {
        topic: "rule",
        text: `Access to ${fact.grant.type === "host" ? fact.grant.host : fact.grant.name} is granted for this turn`,
      };
    case "loop.noticed":
      return warning("retry", "The agent was told that it is repeating itself");
    case "model.failed":
      // Each of these two has a note of its own.
      if (fact.error.kind === "interrupted" || fact.error.kind === "lost") return undefined;
      return warning("retry", `The model's request failed: ${fact.error.message}`);
    case "thread.rescheduled":
      if (fact.error) return { topic: "retry", text: `Trying again after ${duration(Math.max(fact.until - at, 0))}` };
      return fact.until > at ? undefined : { topic: "retry", text: "The server restarted, and the turn went on" };
    case "thread.created":
      return { topic: "thread", text: `Started the thread ${fact.spec.name}`, thread: fact.thread_id };
    case "workflow.created":
      return { topic: "start", text: `Started the workflow ${fact.name}`, more: fact.source };
    case "workflow.refused":
      return warning("stop", `A workflow was refused: ${fact.error.message}`);
    case "workflow.ended":
      return endingNote(fact.ending);
    case "outcome.evaluated": {
      const { result, explanation } = fact.evaluation;
      return { topic: "rule", text: `The grader's verdict: ${result.replaceAll("_", " ")}`, more: explanation };
    }
    case "work_plan.written":
      return {
        topic: "context",
        text: "The planner wrote the steps",
        more: fact.steps.map(({ title }) => `- ${title}`).join("\n"),
      };
    case "work_plan.abandoned":
      return warning("stop", `The plan was given up: ${fact.reason}`);
    case "delegation.progressed": {
      const { tool, state, progress } = fact.delegation;
      return state === "working" && progress ? { topic: "thread", text: `${tool} says: ${progress}` } : undefined;
    }
    case "delegation.parked":
      return fact.problem ? warning("retry", `The remote agent did not answer: ${fact.problem}`) : undefined;
    case "abilities.changed":
      return { topic: "change", text: `The agent's card is now at version ${fact.card_version}` };
    case "session.imported":
      return signed("fork", "Imported from another installation");
    case "thread.archived":
      return { topic: "stop", text: "The thread was archived" };
    case "thread.stopped":
      return stopNote(fact.stop);
    case "context.masked":
      return { topic: "context", text: "Older tool output was paged out of the context" };
    case "context.summarised":
      return { topic: "context", text: "The conversation so far was summarised", more: fact.text };
    case "context.repaired":
      return warning("context", `Earlier ${fact.dropped} is now left out of the context. ${fact.cause}`);
    case "context.truncation_suspected":
      return warning(
        "context",
        `${fact.endpoint} counted ${count(fact.counted)} tokens of about ${count(fact.sent)}, so it probably cut the prompt`,
      );
    case "memory.recalled":
      if (fact.memories.length === 0) return undefined;
      return {
        topic: "context",
        text: "Memories were recalled",
        more: fact.memories.map(({ path, excerpt }) => `${path}\n${excerpt}`).join("\n\n"),
      };
    default:
      return undefined;
  }
}

const rulings = { rewrite: "rewrote", ask: "asked about", block: "blocked" };
const points = {
  user_input: "a message",
  before_model: "a prompt",
  after_model: "a reply",
  before_tool: "a call",
  after_tool: "a result",
};

function changeIn({ settings }: FactOf<"session.updated">): string {
  const { title, ...others } = settings;
  const names = Object.keys(others).join(" and ");
  if (title === undefined) return `Change of ${names}`;
  return `${title ? `Renamed “${title}”` : "Title removed"}${names && `, with a change of ${names},`}`;
}

function notUndone({ remaining }: { remaining: readonly string[] }): string | undefined {
  return remaining.length > 0 ? ["These effects were not undone:", ...remaining].join("\n- ") : undefined;
}

function endingNote(ending: FactOf<"workflow.ended">["ending"]): Note {
  if (ending.type !== "error") return { topic: "stop", text: `The workflow has ${ending.type}` };
  const { failure, error } = ending;
  return warning("stop", failure ? `The workflow failed at line ${failure.line}: ${failure.message}` : error.message);
}

function stopNote(stop: FactOf<"thread.stopped">["stop"]): Note | undefined {
  switch (stop.reason) {
    case "failed":
      return { topic: "stop", text: `The turn failed: ${stop.error.message}`, tone: "error" };
    case "refusal":
      return warning("stop", "The model refused to go on");
    case "output_limit":
      return warning("stop", "The reply was cut off at the model's limit on output");
    case "budget_reached":
      return warning("pause", `The session reached its limit on ${stop.limit.replace("_", " ")}`);
    default:
      return undefined;
  }
}
