import type { StreamEvent } from "../client/follow.ts";
import { printable, revealed } from "../host/escape.ts";
import type { SessionEvent, Stopped } from "../protocol/events.ts";
import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";
import { subjectOf } from "../protocol/tools.ts";
import { printJsonLine, type Say, type Style } from "./terminal.ts";

/** An event of a session's history may still wait in its inbox, and have no time yet. */
export type Shown = StreamEvent | (Untimed<SessionEvent> & { processed_at: null });
type Untimed<Event> = Event extends unknown ? Omit<Event, "processed_at"> : never;

export type Show = (event: Shown) => void;

/** Shows a session as it happens. What the agent says goes to stdout, and all else to `aside`, but for what `isKnown`. */
export function transcript(aside: Say, isKnown = (_id: string) => false): Show {
  let previewed = "";
  const write = (text: string) => process.stdout.write(printable(text));
  const endLine = () => {
    if (previewed && !previewed.endsWith("\n")) write("\n");
    previewed = "";
  };
  const say = (text: string) => {
    previewed += text;
    write(text);
  };

  return (event) => {
    if (event.type === "event_delta") return say(event.delta.content.text);
    if (event.type === "agent.message") {
      const text = event.content.map((block) => block.text).join("");
      // Previews have gaps if the stream was joined late, or broke.
      if (!text.startsWith(previewed)) endLine();
      say(text.slice(previewed.length));
    }
    const remark = "id" in event && isKnown(event.id) ? undefined : remarkOn(event);
    if (remark || event.type === "agent.message" || event.type === "span.model_request_end") endLine();
    if (remark) aside(...remark);
  };
}

/** The same for a program: each stored event as a line of JSON. */
export const jsonLines: Show = (event) => {
  if ("id" in event) printJsonLine(event);
};

export function endedWell({ stop_reason, drover }: Stopped): boolean {
  return stop_reason.type === "end_turn" && !drover;
}

function remarkOn(event: Shown): [line: string, style: Style] | undefined {
  switch (event.type) {
    case "user.message":
      return [textOf(event.content).trimEnd().replace(/^/gm, "> "), "bold"];
    case "user.define_outcome":
      return [event.description.trimEnd().replace(/^/gm, "outcome> "), "bold"];
    case "span.outcome_evaluation_end":
      return [`Grader: ${event.result}. ${excerpt(printable(event.explanation)).trimStart()}`, "yellow"];
    case "system.message":
      return [textOf(event.content).trimEnd().replace(/^/gm, "system> "), "bold"];
    case "user.tool_confirmation":
      return [`  ${event.result === "allow" ? "Approved." : `Denied. ${event.deny_message ?? ""}`.trim()}`, "yellow"];
    case "agent.tool_use":
    case "agent.custom_tool_use":
    case "agent.mcp_tool_use": {
      const name = "mcp_server_name" in event ? `${event.mcp_server_name}.${event.name}` : event.name;
      const asks = event.evaluated_permission === "ask" ? " (needs approval)" : "";
      return [`${revealed(name)}${asks}: ${excerpt(revealed(subjectOf(event.input))).trimStart()}`, "cyan"];
    }
    case "agent.tool_result":
    case "agent.mcp_tool_result":
    case "user.tool_result":
    case "user.custom_tool_result":
      return [excerpt(printable(textOf(event.content ?? []))), event.is_error ? "yellow" : "dim"];
    case "agent.thread_message_sent":
      return [`To ${revealed(event.to_agent_name ?? "the lead")}: ${quoted(event.content)}`, "dim"];
    case "agent.thread_message_received":
      return [`From ${revealed(event.from_agent_name ?? "the lead")}: ${quoted(event.content)}`, "dim"];
    case "session.error": {
      const { message, type, retry_status } = event.error;
      return [
        `${message}${type.startsWith("model_") && retry_status.type === "retrying" ? " Trying again." : ""}`,
        "red",
      ];
    }
    default: {
      const news = newsOf(event);
      return news ? [news, "yellow"] : undefined;
    }
  }
}

function newsOf(event: Shown): string | undefined {
  switch (event.type) {
    case "agent.thread_context_compacted":
      return `The context was compacted by ${event.drover.by}.`;
    case "session.updated":
      return event.drover && "rewound_to" in event.drover ? `Rewound to ${event.drover.rewound_to}.` : undefined;
    case "session.status_terminated":
      return "The session has been terminated.";
    case "session.deleted":
      return "The session has been deleted.";
    case "session.status_idle":
      if (event.stop_reason.type === "budget_reached")
        return `The session has reached a limit: ${event.drover?.cause}.`;
      return stops[event.drover?.cause ?? event.stop_reason.type];
    default:
      return undefined;
  }
}

/** A failure and a suspension come with an error that explains them. */
const stops: Record<string, string> = {
  interrupted: "Interrupted.",
  paused: "The session is paused.",
  refusal: "The model refused.",
  output_limit: "The reply was cut off at the model's limit.",
};

function textOf(blocks: readonly { type: string; text?: string }[]): string {
  return blocks.map(({ type, text }) => text ?? `[${type}]`).join("\n");
}

function quoted(blocks: Parameters<typeof textOf>[0]): string {
  return excerpt(printable(textOf(blocks))).trimStart();
}

function excerpt(text: string): string {
  const lines = text.trimEnd().split("\n");
  const shown = lines.slice(0, limits.excerptLinesMax).map((line) => clip(line, limits.excerptLineCharsMax));
  const more = lines.length - shown.length;
  if (more > 0) shown.push(`… ${more} more ${more === 1 ? "line" : "lines"}`);
  return shown.map((line) => `  ${line}`).join("\n");
}
