import { limits } from "../../protocol/limits.ts";
import type { ServerToolInput } from "../../protocol/tools.ts";
import { threadTranscript } from "../../store/sessions/transcripts.ts";
import type { Store } from "../../store/store.ts";
import type { Situated } from "../parts.ts";

const excerptChars = 300;

/** Searches or slices a thread's transcript, in pieces of at most `charsMax`. */
export async function recall(
  store: Store,
  { session, state }: Situated,
  input: ServerToolInput<"recall">,
  charsMax: number,
): Promise<string> {
  const words = input.query?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  const room = Math.min(charsMax, limits.recallCharsMax);
  let offset = input.offset ?? 0;
  let found = "";
  for await (const { entry, text: whole } of threadTranscript(store, session, state, input)) {
    const text = words.length > 0 ? excerpt(whole, words) : whole.slice(offset);
    if (found.length + text.length > room) {
      // A character that was cut in two would be in neither piece.
      const taken = words.length > 0 ? 0 : text.slice(0, room - found.length).replace(/[\ud800-\udbff]$/, "").length;
      return `${found}${text.slice(0, taken)}\n[There is more. Go on with from=${entry.seq}${taken ? ` and offset=${offset + taken}` : ""}.]`;
    }
    found += text;
    offset = 0;
  }
  return found || "Nothing was found.";
}

/** The entry's heading and the text around the first word, if it has them all. */
function excerpt(text: string, words: readonly string[]): string {
  const lower = text.toLowerCase();
  if (!words.every((word) => lower.includes(word))) return "";
  const body = text.indexOf("\n") + 1;
  const from = Math.max(lower.indexOf(words[0] ?? "") - excerptChars / 3, body);
  return `${text.slice(0, body)}${text.slice(from, from + excerptChars).trimEnd()}\n\n`;
}
