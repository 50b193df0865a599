import type { FactOf } from "../protocol/entries.ts";
import type { Move } from "../protocol/harness.ts";
import { limits } from "../protocol/limits.ts";
import { isPinned } from "./context/history.ts";
import { memoised, sum } from "./context/size.ts";
import { adopt } from "./context/summary.ts";
import { cautioned } from "./exposure.ts";
import type { HistoryItem } from "./history.ts";
import { roundOpened } from "./requests.ts";
import { noted, type ThreadState } from "./state.ts";
import { planReplied } from "./workflows/evolve.ts";

/**
 * A harness chooses a turn's next move whenever no request or call is open. All else is `decide`'s own, whichever the
 * harness: the inbox, holds, retries, and each call from its verdict to its result.
 */

/** The default harness: ask the model until it answers with no call. */
export function reAct({ turn }: ThreadState): Move<never> {
  return { type: turn.ending ? "end" : "request" };
}

/** The part of `evolve` that takes a harness's moves. */
export function moved(
  state: ThreadState,
  fact: FactOf<"harness.appended" | "harness.noted" | "harness.replied">,
): Partial<ThreadState> {
  const turn = { ...state.turn, moves: state.turn.moves + 1 };
  switch (fact.type) {
    case "harness.appended":
      return { turn, appended: [...state.appended, { entry: fact.entry }] };
    case "harness.noted":
      return {
        ...noted(state, cautioned(fact.text, state.exposure.marks)),
        turn: { ...turn, owed: true, ending: null },
      };
    case "harness.replied": {
      const opened = roundOpened(state, { endpoint: "", parts: fact.parts, ending: "complete" });
      if (turn.run) return planReplied(state, turn.run, opened);
      return opened.turn.owed ? opened : { ...opened, turn: { ...opened.turn, moves: turn.moves } };
    }
  }
}

export const charsOf = memoised((held: HistoryItem | ThreadState["appended"][number]) => JSON.stringify(held).length);

/** What a harness leaves out of prompts is never compacted, so past a bound the older half of it goes. */
export function pruning(state: ThreadState): FactOf<"context.summarised"> | undefined {
  const items = state.history.filter((item) => !isPinned(state, item));
  let chars = sum(items, charsOf);
  if (chars <= limits.harnessHistoryCharsMax) return undefined;
  const older = items.slice(0, -1);
  const last = older.find((item) => (chars -= charsOf(item)) <= limits.harnessHistoryCharsMax / 2) ?? older.at(-1);
  return last && adopt(state, { through: last.end, tokens: limits.summaryTokensMax });
}
