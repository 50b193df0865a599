// The checker. It shares no code with Drover, and knows only what the documentation says of logs and events.
import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Evidence, Row, SessionEvidence } from "./evidence.ts";

type Check = (evidence: Evidence) => Iterable<string>;
type Text = { readonly text?: string }[];

interface Fact {
  readonly content?: Text;
  readonly parts?: { readonly id?: string; readonly input?: { readonly command: string } }[];
  readonly call_id?: string;
  readonly result?: { readonly is_error: boolean; readonly content: Text };
}

/** The one way in which a command may fail. */
export const lostOutcome = /^The outcome of this call is unknown/;

const factOf = (row: Row) => JSON.parse(row.payload) as Fact;
const factsOf = (log: readonly Row[], type: string) => log.filter((row) => row.type === type).map(factOf);
const textOf = (blocks: Text = []) => blocks.map((block) => block.text).join("\n");
const tokensIn = (text: string): string[] => text.match(/token-\d+/g) ?? [];

const eachSession =
  (check: (session: SessionEvidence, evidence: Evidence) => Iterable<string>): Check =>
  (evidence) =>
    evidence.sessions.flatMap((session) => [...check(session, evidence)].map((fault) => `${session.id}: ${fault}`));

/** The commands that the log says were asked for, with what it says came of them. */
export function callsOf(log: readonly Row[]) {
  const started = new Set(factsOf(log, "tool.started").map((fact) => fact.call_id));
  const results = Map.groupBy(factsOf(log, "tool.finished"), (fact) => fact.call_id);
  return factsOf(log, "model.replied")
    .flatMap((fact) => fact.parts ?? [])
    .flatMap(({ id, input }) => {
      const own = (results.get(id) ?? []).flatMap((fact) => fact.result ?? []);
      const [token] = tokensIn(input?.command ?? "");
      const output = textOf(own[0]?.content);
      return input
        ? { id, token, isStarted: started.has(id), results: own.length, succeeded: own[0]?.is_error === false, output }
        : [];
    });
}

function* brokenChain({ id: session, log }: SessionEvidence): Generator<string, void> {
  for (const [index, row] of log.entries()) {
    const { tenant, seq, id, format, at, thread, actor, source, type, digest } = row;
    const covered = [
      log[index - 1]?.hash ?? "",
      tenant,
      session,
      seq,
      id,
      format,
      at,
      thread,
      actor,
      source,
      type,
      digest,
    ];
    const isWhole =
      digest === hash("sha256", row.salt + row.payload) && row.hash === hash("sha256", JSON.stringify(covered));
    if (seq !== index + 1 || !isWhole) return yield `its log breaks at entry ${index + 1}`;
  }
}

export const checks = {
  "no acknowledged event lost": eachSession(function* (session) {
    yield* brokenChain(session);
    const logged = session.log
      .filter((row) => row.type === "user.message")
      .map((row) => ({ id: row.id, text: textOf(factOf(row).content) }));
    const missing = session.acknowledged.filter((sent) => !logged.some((each) => isDeepStrictEqual(each, sent)));
    for (const { id } of missing) yield `the message ${id} is not in its log`;
    if (missing.length === 0 && !session.trouble && !isDeepStrictEqual(logged, session.acknowledged))
      yield "its log has a message twice, or out of order";
  }),

  *"no command run twice"({ sessions, witnessed }) {
    const runs = Map.groupBy(witnessed, (token) => token);
    const calls = sessions.flatMap((session) => callsOf(session.log));
    const intended = new Set(calls.flatMap((call) => (call.isStarted ? call.token : [])));
    for (const [token, { length }] of runs) {
      if (length > 1) yield `${token} ran ${length} times`;
      if (!intended.has(token)) yield `${token} ran, and no log says that it started`;
    }
    for (const { token, succeeded } of calls)
      if (token && succeeded && !runs.has(token)) yield `${token} succeeded, and never ran`;
  },

  "every session finished": eachSession(function* ({ trouble, history, log }) {
    if (trouble) yield trouble;
    if (history.at(-1)?.type !== "session.status_idle") yield `its last event is ${history.at(-1)?.type}`;
    for (const { type, stop_reason } of history)
      if (type === "session.status_idle" && stop_reason?.type !== "end_turn")
        yield `a turn ended with ${stop_reason?.type}`;
    const calls = callsOf(log);
    for (const { id, results, succeeded, output } of calls) {
      if (results !== 1) yield `the call ${id} has ${results} results`;
      else if (!succeeded && !lostOutcome.test(output)) yield `the call ${id} failed: ${output}`;
    }
    if (!calls.at(-1)?.succeeded) yield `its last call failed, with all mended: ${calls.at(-1)?.output}`;
  }),

  "no file lost unless the model was told": eachSession(function* ({ log }) {
    const calls = callsOf(log);
    const last = calls.at(-1);
    if (!last?.succeeded || last.token) return;
    const kept = last.output.split("\n").filter((line) => /^token-\d+$/.test(line));
    const asked = calls.flatMap(({ token }) => token ?? []);
    if (
      !isDeepStrictEqual(
        kept,
        asked.filter((token) => kept.includes(token)),
      )
    )
      yield "its file has lines that are out of order, or not its own";
    for (const [index, { token, succeeded }] of calls.entries()) {
      const isTold = () =>
        calls
          .slice(index + 1)
          .some(({ output }) => /The sandbox was lost, and none|What these calls changed is lost/.test(output));
      if (token && succeeded && !kept.includes(token) && !isTold()) yield `what ${token} wrote is gone`;
    }
  }),

  "every stream equal to its log": eachSession(function* ({ streamed, history, log }) {
    // An event's id is that of its entry, but for the last two characters.
    const positions = new Map(log.map(({ id, seq }) => [id.slice(0, -2), seq]));
    const seen = streamed.map(({ id }) => positions.get(id.slice(0, -2)) ?? Number.NaN);
    if (!seen.every((position, index) => position >= (seen[index - 1] ?? 1)))
      yield "its stream has an event that is not in its log, or not in its place";
    const differs = [...history, undefined].findIndex((event, index) => !isDeepStrictEqual(event, streamed[index]));
    if (differs >= 0) yield `its stream and its history differ at event ${differs + 1}, ${history[differs]?.type}`;
  }),

  *"nothing leaked"({ leftovers, printed, secrets, sessions }) {
    yield* leftovers;
    const written = [printed, ...sessions.flatMap(({ log }) => log.map((row) => row.payload))];
    for (const [index, secret] of secrets.entries())
      if (written.some((text) => text.includes(secret))) yield `secret ${index + 1} was printed or logged`;
  },
} satisfies Record<string, Check>;

/** For each promise, the ways in which it was broken. */
export function check(evidence: Evidence): Record<keyof typeof checks, string[]> {
  const found = Object.entries(checks).map(([promise, each]) => [promise, [...each(evidence)]]);
  return Object.fromEntries(found) as Record<keyof typeof checks, string[]>;
}
