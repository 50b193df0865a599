import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { type Entry, entryFormat, type Fact } from "../../protocol/entries.ts";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { TextGate } from "../../protocol/text.ts";
import { allEventsOf } from "../../session/events.ts";
import { evolve, initialState } from "../../session/evolve.ts";
import type { SessionState } from "../../session/state.ts";
import { Tracer } from "../../session/trace/tracer.ts";
import { firstBreak } from "../../store/chain.ts";
import { anyId, type Contents, idOf, logFolder, time } from "./contents.ts";
import type { Unpacked } from "./unpack.ts";

const chainedEntry = z.strictObject({
  seq: z.int32(),
  id: idOf("sevt"),
  format: z.int().min(1).max(entryFormat, "is of a newer Drover: upgrade this one"),
  at: time,
  thread: idOf("sthr"),
  actor: anyId,
  source: z.enum(["client", "model", "harness", "tool", "drover"]),
  // Left as it is, since its digest covers the order of its keys.
  fact: z.custom<Fact>((fact) => z.object({ type: z.string() }).safeParse(fact).success, "must have a type"),
  salt: z.string(),
  digest: z.string(),
  hash: z.string(),
});

export function jsonOf(text: string, name: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw invalid(`The bundle's ${name} is not valid JSON.`);
  }
}

/** A bundle's log, once its chain has proved whole. */
export async function readEntries(bundle: Unpacked, { tenant, session_id, head }: Contents, now: number) {
  const log: z.infer<typeof chainedEntry>[] = [];
  for (const page of bundle.names(logFolder)) {
    for (const line of (await bundle.read(logFolder + page)).toString().trimEnd().split("\n")) {
      const name = `entry ${log.length + 1}`;
      const { data, error } = chainedEntry.safeParse(jsonOf(line, name));
      if (error) throw invalid(`The bundle's ${name} is not valid: ${describeProblem(error, "it")}.`);
      // No later entry could be dated before it.
      if (data.at > now + limits.clockSkewMs) throw invalid(`The bundle's ${name} is dated in the future.`);
      log.push(data);
    }
  }
  const broken = firstBreak({ tenant, id: session_id }, log);
  if (broken !== undefined) throw invalid(`The bundle's log has been altered: its chain breaks at entry ${broken}.`);
  if (log.at(-1)?.hash !== head) throw invalid(`The bundle's log is cut short after entry ${log.length}.`);
  return log.map(({ salt: _salt, digest: _digest, hash: _hash, ...entry }): Entry => entry);
}

/** Facts have no schema. So each is tried on what will read it here: the fold, the events and the trace. */
export async function foldForeign(log: readonly Entry[], gate: TextGate) {
  const targets = new Set(log.flatMap(({ fact }) => (fact.type === "session.rewound" ? fact.to : [])));
  const past = new Map<number, SessionState>();
  const tracer = new Tracer(0);
  const entries: Entry[] = [];
  let state: SessionState | undefined;
  for (const given of log) {
    try {
      const entry = gate.clean(given);
      const earlier = entry.fact.type === "session.rewound" ? past.get(entry.fact.to) : undefined;
      state = state ? evolve(state, entry, earlier) : initialState(entry);
      allEventsOf(entry, "");
      tracer.take(entry);
      entries.push(entry);
    } catch {
      state = undefined;
    }
    if (state?.seq !== entries.length)
      throw invalid(`The bundle's entry ${given.seq} is none that this version of Drover could have written there.`);
    if (targets.has(state.seq)) past.set(state.seq, state);
    if (state.seq % limits.logBatchEntries === 0) await setImmediate();
  }
  if (state?.status !== "idle" && state?.status !== "terminated")
    throw invalid("The bundle's log does not end with the session at rest.");
  return { entries, state };
}
