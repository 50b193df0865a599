import type { PromptMessage, PromptPart } from "../../protocol/prompt.ts";
import type { ReplyPart } from "../../protocol/reply.ts";
import { isBlank } from "../../protocol/text.ts";
import type { HistoryItem, LoggedResult, Round } from "../history.ts";
import { fenced, fencedParts, messageParts } from "./fence.ts";
import { isMaskable } from "./history.ts";
import { mediaPage, resultPage } from "./pages.ts";
import { partsOf, textOf, textPart } from "./parts.ts";
import { abridge, memoised, sum, tokensOfPart } from "./size.ts";
import type { WayBack } from "./way-back.ts";

/** How one item of the history is to be shown. */
export interface Showing {
  readonly reasoning: boolean;
  /** How many of its media, from the first, are left out. */
  readonly mediaHidden: number;
  /** What a round's results may take between them. */
  readonly resultTokens: number;
  readonly wayBack: WayBack;
}

export interface Shown {
  readonly messages: readonly PromptMessage[];
  readonly leavesOut: boolean;
}

export const mediaIn = memoised((item: HistoryItem): number => {
  const blocks = item.type === "round" ? Object.values(item.results).flatMap((result) => result.content) : item.content;
  return partsOf(blocks).filter((part) => part.type === "media").length;
});

const lastShown = new WeakMap<HistoryItem, { showing: Showing; shown: Shown }>();

/** Each call gets one adjacent result, no part is empty, and names are legal, whatever the log holds. */
export function showItem(item: HistoryItem, showing: Showing): Shown {
  const last = lastShown.get(item);
  if (last && isSame(last.showing, showing)) return last.shown;
  const shown = new ItemView(showing).show(item);
  lastShown.set(item, { showing, shown });
  return shown;
}

function isSame(a: Showing, b: Showing): boolean {
  return (
    a.reasoning === b.reasoning &&
    a.mediaHidden === b.mediaHidden &&
    a.resultTokens === b.resultTokens &&
    a.wayBack === b.wayBack
  );
}

class ItemView {
  readonly #showing: Showing;
  #mediaSeen = 0;
  #leavesOut = false;

  constructor(showing: Showing) {
    this.#showing = showing;
  }

  show(item: HistoryItem): Shown {
    const messages: PromptMessage[] =
      item.type === "round"
        ? this.#round(item)
        : [{ role: "user", parts: this.#withMedia(item.seq, messageParts(item)) }];
    return { messages, leavesOut: this.#leavesOut };
  }

  #round(round: Round): PromptMessage[] {
    const { reasoning } = this.#showing;
    const parts = round.parts.flatMap((part): ReplyPart[] => {
      const kept = reasoning ? part : { ...part, opaque: undefined };
      if (kept.type === "tool_call")
        return [kept.permission === "deny" ? { ...kept, name: legalName(kept.name) } : kept];
      return (kept.type === "text" ? isBlank(kept.text) : !reasoning) ? [] : [kept];
    });
    if (parts.every((part) => part.type === "reasoning")) return [];
    const share = this.#showing.resultTokens / Math.max(Object.values(round.results).filter(isMaskable).length, 1);
    const results = parts
      .filter((part) => part.type === "tool_call")
      .map(({ id, name }) => {
        const result = round.results[id];
        const shown = result ? this.#result(result, share) : [textPart("This call was closed without a result.")];
        return { call_id: id, name, parts: shown, is_error: result?.is_error ?? true };
      });
    const reply: PromptMessage = { role: "assistant", parts };
    return results.length > 0 ? [reply, { role: "tool", results }] : [reply];
  }

  #result(result: LoggedResult, tokensMax: number): PromptPart[] {
    const gap = () => this.#leaveOut("Left out", result.seq, resultPage(result.seq));
    if (result.masked) return [textPart(gap())];
    const parts = this.#withMedia(result.seq, partsOf(result.content));
    if (!isMaskable(result) || sum(parts, tokensOfPart) <= tokensMax) return fencedParts(parts, result.fence);
    const pointer = gap();
    const text = abridge(textOf(parts), tokensMax, pointer);
    return [textPart(fenced(text.includes(pointer) ? text : `${text}\n${pointer}`, result.fence))];
  }

  #withMedia(seq: number, parts: readonly PromptPart[]): PromptPart[] {
    const shown = parts.map((part, index) => {
      if (part.type === "text" || this.#mediaSeen++ >= this.#showing.mediaHidden) return part;
      if ("url" in part.source) return textPart(`[Attachment left out: ${part.source.url}]`);
      return textPart(this.#leaveOut("Attachment left out", seq, mediaPage(seq, index, part.media_type)));
    });
    return shown.length > 0 ? shown : [textPart("(empty)")];
  }

  #leaveOut(what: string, seq: number, page: string): string {
    this.#leavesOut = true;
    const { wayBack } = this.#showing;
    if (wayBack === "none") return `[${what}]`;
    return `[${what}. ${wayBack === "recall" ? `To read it, recall position ${seq}` : `It is in ${wayBack}/${page}`}]`;
  }
}

/** A model can invent a name that its own provider would refuse to take back. */
function legalName(name: string): string {
  return name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
}
