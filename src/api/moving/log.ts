import assert from "node:assert";
import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type Entry, entryFormat, type Fact, isReply } from "../../protocol/entries.ts";
import { invalid } from "../../protocol/errors.ts";
import { entryIdOf } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { TextGate } from "../../protocol/text.ts";
import { promptOf } from "../../session/context/fit.ts";
import { partsOf } from "../../session/context/parts.ts";
import { allEventsOf } from "../../session/events.ts";
import { evolve, initialState } from "../../session/evolve.ts";
import type { SessionState } from "../../session/state.ts";
import { nextThreadId } from "../../session/threads/create.ts";
import { findThread, threadOf } from "../../session/threads/tree.ts";
import { Tracer } from "../../session/trace/tracer.ts";
import { firstBreak } from "../../store/chain.ts";
import { anyId, type Contents, idOf, logFolder, parsed, time } from "./contents.ts";
import { carried, carriedArtifacts, carriedState } from "./settings.ts";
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

const withSandboxes = carried.pick({ sandboxes: true });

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
      const data = parsed(chainedEntry, jsonOf(line, name), name);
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

/**
 * Facts have no schema. So each is tried on what will read it here: the fold, the events, the trace and the model's view. A fork or a
 * rewind can go on from any of the states, so each must be sound, and not only the last.
 */
export async function foldForeign(log: readonly Entry[], gate: TextGate) {
  const targets = new Set(log.flatMap(({ fact }) => (fact.type === "session.rewound" ? fact.to : [])));
  const past = new Map<number, SessionState>();
  const tracer = new Tracer(0);
  const entries = new Map<string, Entry>();
  const viewed = new Map<string, SessionState["settings"]>();
  let state: SessionState | undefined;
  for (const given of log) {
    const name = `entry ${given.seq}`;
    const before = state;
    let entry = given;
    try {
      entry = gate.clean(given);
      const earlier = entry.fact.type === "session.rewound" ? past.get(entry.fact.to) : undefined;
      state = before ? evolve(before, entry, earlier) : initialState(entry);
      allEventsOf(entry, "");
      tracer.take(entry);
      tryBlocks(entry.fact);
      // To make each prompt would cost the square of the log's length. The blocks are tried above, which leaves the settings.
      if (entry.fact.type === "model.requested" && viewed.get(entry.thread) !== state.settings) {
        promptOf(threadOf(state, entry.thread), entry.fact);
        viewed.set(entry.thread, state.settings);
      }
    } catch {
      state = undefined;
    }
    if (state?.seq !== entries.size + 1)
      throw invalid(`The bundle's ${name} is none that this version of Drover could have written there.`);
    const problem = entries.has(entry.id) ? "has the id of an earlier one" : treeProblem(before, entry, state);
    if (problem) throw invalid(`The bundle's ${name} ${problem}.`);
    if (state.settings !== before?.settings) parsed(withSandboxes, state.settings, `session at ${name}`);
    if (entry.fact.type === "tool.finished") parsed(carriedArtifacts, entry.fact, name);
    entries.set(entry.id, entry);
    if (targets.has(state.seq)) past.set(state.seq, state);
    if (state.seq % limits.logBatchEntries === 0) await setImmediate();
  }
  if (state?.status !== "idle" && state?.status !== "terminated")
    throw invalid("The bundle's log does not end with the session at rest.");
  parsed(carriedState, state, "session");
  requireTrueCalls(state, entries);
  return { entries: [...entries.values()], state };
}

/** Throws unless a model can be shown the message or result that a fact holds. */
function tryBlocks(fact: Fact): void {
  const blocks = fact.type === "tool.finished" ? fact.result.content : ("content" in fact && fact.content) || [];
  for (const part of partsOf(blocks)) assert(typeof (part.type === "text" ? part.text : part.media_type) === "string");
}

/** Settings change only through the primary thread. Without it, the bundle's own would stay in force. */
function treeProblem(before: SessionState | undefined, { fact, thread }: Entry, after: SessionState) {
  if (before && fact.type === "thread.created") {
    const isNext = fact.thread_id === nextThreadId(before) && !findThread(before, fact.thread_id);
    if (!isNext || !fact.spec || !findThread(before, thread)) return "makes a thread out of turn";
  }
  return after.threads[after.primary]?.spec === null ? undefined : "ends the primary thread";
}

/** An approver is shown the call that an id names in the log, and what then runs is the one in the state. */
function requireTrueCalls({ threads }: SessionState, entries: ReadonlyMap<string, Entry>): void {
  const seen = new Set<string>();
  for (const { call } of Object.values(threads).flatMap(({ turn }) => turn.calls)) {
    const fact = entries.get(entryIdOf(call.id))?.fact;
    const shown = isReply(fact) && fact.parts.find((part) => part.type === "tool_call" && part.id === call.id);
    if (seen.has(call.id) || !isDeepStrictEqual(shown, call))
      throw invalid(`The bundle's open call ${call.id} is not the call that its id names.`);
    seen.add(call.id);
  }
}
