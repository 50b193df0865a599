import type { StreamEvent } from "../client/follow.ts";
import { plainText } from "../protocol/content.ts";
import type { JsonObject } from "../protocol/json.ts";
import { clip } from "../protocol/text.ts";
import { note, printable } from "./terminal.ts";

const resultLinesShown = 12;
const lineCharsShown = 200;

/** Shows a session as it happens. What the agent says goes to stdout, and what it does to stderr. */
export function transcript(): (event: StreamEvent) => void {
  let previewed = "";
  const write = (text: string) => process.stdout.write(printable(text));
  const endLine = (text: string) => {
    if (text && !text.endsWith("\n")) write("\n");
    previewed = "";
  };

  return (event) => {
    switch (event.type) {
      case "event_delta":
        previewed += event.delta.content.text;
        return void write(event.delta.content.text);
      case "agent.message": {
        const text = event.content.map((block) => block.text).join("");
        write(text.slice(previewed.length));
        return endLine(text);
      }
      case "span.model_request_end":
        return endLine(previewed);
      case "agent.tool_use":
      case "agent.custom_tool_use":
        return note(`${event.name}: ${excerpt(subjectOf(event.input), "  ").trimStart()}`, "cyan");
      case "agent.tool_result":
        return note(excerpt(plainText(event.content), "  "), event.is_error ? "yellow" : "dim");
      case "session.error":
        return note(
          `${event.error.message}${event.error.type.startsWith("model_") && event.error.retry_status.type === "retrying" ? " Trying again." : ""}`,
          "red",
        );
      default:
    }
  };
}

function subjectOf(input: JsonObject): string {
  const subject = input.command ?? input.file_path ?? input.pattern;
  return typeof subject === "string" ? subject : JSON.stringify(input);
}

function excerpt(text: string, indent: string): string {
  const lines = text.trimEnd().split("\n");
  const shown = lines.slice(0, resultLinesShown).map((line) => clip(line, lineCharsShown));
  if (lines.length > shown.length) shown.push(`… ${lines.length - shown.length} more lines`);
  return shown.map((line) => indent + line).join("\n");
}
