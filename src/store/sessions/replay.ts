import type { ChainedEntry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { evolve, initialState } from "../../session/evolve.ts";
import { lineOf } from "../../session/rewind.ts";
import type { SessionState } from "../../session/state.ts";
import { type LogRange, readLog } from "../log.ts";
import type { Reader } from "../store.ts";
import { findSnapshot, type Snapshot } from "./snapshots.ts";

export async function readRewinds(reader: Reader, session: SessionRef, range: Pick<LogRange, "from" | "to"> = {}) {
  const entries = await Array.fromAsync(readLog(reader, session, { ...range, type: "session.rewound" }));
  return entries.flatMap(({ seq, fact }) => (fact.type === "session.rewound" ? { seq, to: fact.to } : []));
}

/** Folds a log up to a position, or to its end. Nothing comes of a session that is gone. */
export async function replay(reader: Reader, session: SessionRef, to?: number): Promise<Snapshot | undefined> {
  let snapshot = await findSnapshot(reader, session);
  if (snapshot && snapshot.state.seq > (to ?? Infinity)) snapshot = undefined;
  const targetsAfter = async (seq: number) =>
    (await readRewinds(reader, session, { from: seq + 1, to })).map((rewind) => rewind.to);
  // A rewind needs the state that it goes back to, so the fold must pass that point and keep it.
  let targets = await targetsAfter(snapshot?.state.seq ?? 0);
  if (snapshot && Math.min(...targets) <= snapshot.state.seq) [snapshot, targets] = [undefined, await targetsAfter(0)];

  const past = new Map<number, SessionState>();
  for await (const entry of readLog(reader, session, { from: (snapshot?.state.seq ?? 0) + 1, to })) {
    const { fact, seq, hash } = entry;
    // One that was appended during this fold is not among the targets.
    const earlier =
      fact.type === "session.rewound"
        ? (past.get(fact.to) ?? (await replay(reader, session, fact.to))?.state)
        : undefined;
    snapshot = { state: snapshot ? evolve(snapshot.state, entry, earlier) : initialState(entry), hash };
    if (targets.includes(seq)) past.set(seq, snapshot.state);
  }
  return snapshot;
}

/** Like `readLog`, without the entries that a rewind has left behind as of `asOf`, or as of now. */
export async function* readLine(
  reader: Reader,
  session: SessionRef,
  range: LogRange = {},
  asOf?: number,
): AsyncGenerator<ChainedEntry> {
  const isOnLine = lineOf(await readRewinds(reader, session, { to: asOf }));
  for await (const entry of readLog(reader, session, range)) if (isOnLine(entry.seq)) yield entry;
}
