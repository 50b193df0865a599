import type { HistoryItem, LoggedResult, Round } from "../history.ts";
import type { ThreadState } from "../state.ts";
import { partsOf } from "./parts.ts";
import { sum, tokensOfPart } from "./size.ts";

/** What compaction does to the history. The log keeps everything; this is only what a brain holds. */

/** A smaller result costs hardly more than the path that would replace it. */
const maskableTokensMin = 80;

export function isMaskable({ content }: Pick<LoggedResult, "content">): boolean {
  return sum(partsOf(content), tokensOfPart) >= maskableTokensMin;
}

/** Whether an item is part of what the user is asking for now. */
export function isPinned({ turn }: ThreadState, item: HistoryItem): boolean {
  return item.type === "message" && item.seq >= turn.since;
}

export function masked(state: ThreadState, through: number): HistoryItem[] {
  return state.history.map((item) => {
    if (item.end > through || isPinned(state, item)) return item;
    if (item.type === "round") return maskedRound(item);
    return !item.masked && partsOf(item.content).some((part) => part.type === "media")
      ? { ...item, masked: true }
      : item;
  });
}

function maskedRound(round: Round): Round {
  const large = Object.entries(round.results).filter(([, result]) => isMaskable(result));
  if (large.length === 0) return round;
  const emptied = large.map(([id, result]): [string, LoggedResult] => [id, { ...result, content: [], masked: true }]);
  return { ...round, results: { ...round.results, ...Object.fromEntries(emptied) } };
}

export function summarised(state: ThreadState, through: number): HistoryItem[] {
  return state.history.filter((item) => item.end > through || isPinned(state, item));
}
