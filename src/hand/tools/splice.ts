import { limits } from "../../protocol/limits.ts";
import type { SandboxToolInput } from "../../protocol/tools.ts";
import { ToolError } from "./script.ts";

export type Edit = Omit<SandboxToolInput<"edit">, "file_path">;

/**
 * Replaces bytes at the match and leaves every other byte alone, whatever the file's encoding. Models write `\n`,
 * so the match ignores the kind of line ending, and new lines get the kind that the file uses there.
 */
export function splice(file: Buffer, edit: Edit): { content: Buffer; count: number } {
  // In latin1 a character is a byte, so nothing is lost on the way there and back.
  const asBytes = (text: string) => Buffer.from(text).toString("latin1");
  const text = file.toString("latin1");
  const spans = findSpans(text, asBytes(edit.old_string), !edit.replace_all);
  if (spans.length > limits.editMatchesMax)
    throw new ToolError(`old_string matches over ${limits.editMatchesMax} places. Nothing was changed.`);
  if (spans.length === 0) throw new ToolError("old_string was not found in the file. Nothing was changed.");
  if (spans.length > 1 && !edit.replace_all) {
    throw new ToolError(
      `old_string matches ${spans.length} places. Add the lines around it, or set replace_all. Nothing was changed.`,
    );
  }

  const replacement = asBytes(edit.new_string);
  // An edit that spells out a carriage return is about line endings, and is taken at its word.
  const literal = edit.old_string.includes("\r") || edit.new_string.includes("\r");
  if (text.length + spans.length * replacement.length > 2 * limits.editBytesMax) {
    throw new ToolError("The edit would make the file too large. Nothing was changed.");
  }
  const withCrlf = literal ? replacement : replacement.replaceAll("\n", "\r\n");
  const lastNewline = text.lastIndexOf("\n");
  let result = "";
  let done = 0;
  let newline = -1;
  for (const [from, to] of spans) {
    if (newline < from) newline = from > lastNewline ? lastNewline : text.indexOf("\n", from);
    result += text.slice(done, from) + (text[newline - 1] === "\r" ? withCrlf : replacement);
    done = to;
  }
  return { content: Buffer.from(result + text.slice(done), "latin1"), count: spans.length };
}

/** Where `needle` stands in `text`, with `\n` also matching `\r\n` unless the needle spells one out. */
function findSpans(text: string, needle: string, overlapping: boolean): [from: number, to: number][] {
  const exact = needle.includes("\r");
  const haystack = exact ? text : text.replaceAll("\r\n", "\n");
  // Matches come in order, so one walk maps all their positions back to the text.
  let inText = 0;
  let inHaystack = 0;
  const original = (position: number) => {
    for (; inHaystack < position; inHaystack++) inText += !exact && text.startsWith("\r\n", inText) ? 2 : 1;
    return inText;
  };
  const spans: [number, number][] = [];
  for (
    let at = haystack.indexOf(needle);
    at >= 0;
    at = haystack.indexOf(needle, at + (overlapping ? 1 : needle.length))
  ) {
    // Overlapping matches are only ever counted, so their positions do not matter.
    if (spans.push([original(at), original(at + needle.length)]) > limits.editMatchesMax) break;
  }
  return spans;
}
