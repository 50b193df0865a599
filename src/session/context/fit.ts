import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { RequestIntent, View } from "../../protocol/model-request.ts";
import type { Route } from "../../protocol/prompt.ts";
import type { TurnError } from "../../protocol/stop.ts";
import type { ThreadState } from "../state.ts";
import { isPinned, masked, summarised } from "./history.ts";
import { type Rendered, renderPrompt, showHistory } from "./prompt.ts";
import { sum, tokensOfMessage, tokensOfPrompt } from "./size.ts";
import { renderSummaryPrompt } from "./summary.ts";

/** What it takes for the next prompt to fit. */
export type Fit =
  | Readonly<{ type: "fits"; prompt: Rendered }>
  | FactOf<"context.masked">
  | Readonly<{ type: "summarise"; through: number; tokens: number }>
  | Readonly<{ type: "give_up"; error: TurnError }>;

/** Shares of the window, and then of the room. */
const promptShare = 0.8;
const afterOverflowShare = 0.7;
/** A compaction goes well below the limit, so that many steps share the new prefix. */
const compactedShare = 0.6;
const recentShare = 0.25;
const summaryShare = 0.12;

export function viewOf(state: ThreadState, { endpoint, vision, windowTokens }: Route, target: number): View {
  const { scale = 1, overflowAt = Infinity } = state.endpoints[endpoint] ?? {};
  const room = Math.min(Math.min(windowTokens * promptShare, target) / scale, overflowAt * afterOverflowShare);
  return { endpoint, vision, room: Math.max(Math.floor(room), 4) };
}

/** Masks first, since that is free and loses no train of thought. Summarises when that is not enough. */
export function fit(state: ThreadState, view: View): Fit {
  const { compactions, overflows } = state.turn.step;
  const prompt = renderPrompt(state, view);
  const size = tokensOfPrompt(prompt);
  if (size <= view.room * (compactions > 0 ? compactedShare : 1)) return { type: "fits", prompt };

  const isOver = size > view.room;
  const sizeWith = (changes: Partial<ThreadState>) => tokensOfPrompt(renderPrompt({ ...state, ...changes }, view));
  const fixed = sizeWith({ history: summarised(state, Infinity), summary: null });
  if (fixed <= view.room && compactions < limits.compactionsPerStepMax) {
    const tokens = Math.floor(Math.min(view.room * summaryShare, (view.room - fixed) / 2, limits.summaryTokensMax));
    // The recent rounds are touched only if there is no other way.
    for (const through of isOver
      ? [endOfOlder(state, view), state.history.at(-1)?.end ?? 0]
      : [endOfOlder(state, view)]) {
      const cause = overflows > 0 ? "overflow" : "window";
      if (sizeWith({ history: masked(state, through) }) < size) return { type: "context.masked", through, cause };
      const rest = summarised(state, through);
      const isWorthIt = isOver || size - sizeWith({ history: rest }) > 2 * tokens;
      if (rest.length < state.history.length && isWorthIt) return { type: "summarise", through, tokens };
    }
  }
  if (!isOver) return { type: "fits", prompt };
  const message = `The prompt cannot be made to fit. The system prompt, tools and current request come to about ${fixed} tokens, and there is room for ${view.room}.`;
  return { type: "give_up", error: { kind: "context_overflow", message } };
}

/** The end of all but the recent items. The last round is always recent. */
function endOfOlder(state: ThreadState, view: View): number {
  let left = view.room * recentShare;
  let keepsRound = false;
  for (const { item, shown } of showHistory(state, view).reverse()) {
    if (!isPinned(state, item)) left -= sum(shown.messages, tokensOfMessage);
    if (left < 0 && item.end > 0 && (keepsRound || item.type !== "round")) return item.end;
    keepsRound ||= item.type === "round";
  }
  return 0;
}

/** The prompt of a logged request, from the state at that request. */
export function promptOf(state: ThreadState, request: RequestIntent): Omit<Rendered, "pagedThrough"> {
  return request.summarises
    ? renderSummaryPrompt(state, request.summarises, request.room)
    : renderPrompt(state, request);
}
