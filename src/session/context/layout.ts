import type { Layout } from "../../protocol/model-request.ts";
import type { HistoryItem } from "../history.ts";
import { memoised } from "./size.ts";

/** A harness's text has no place in the log, so no position. */
const written = memoised(
  ({ text }: { text: string }): HistoryItem => ({ type: "note", seq: 0, end: 0, content: [{ type: "text", text }] }),
);

/** The history as a harness has laid it out. Items are taken whole, so no call loses its result and no text its fence. */
export function laidOut(history: readonly HistoryItem[], layout: Layout | undefined): readonly HistoryItem[] {
  if (!layout) return history;
  return layout.pieces.flatMap((piece) =>
    "text" in piece ? written(piece) : history.filter(({ seq }) => seq >= piece.from && seq <= piece.to),
  );
}
