import type { Call, Ending, Outcome, RunEvent } from "../../src/plan/calls.ts";
import { type Plan, parsePlan } from "../../src/plan/parse.ts";
import { Run } from "../../src/plan/run.ts";
import type { JsonObject } from "../../src/protocol/json.ts";
import { clean, type Provenance } from "../../src/protocol/provenance.ts";

export const untrusted: Provenance = { marks: ["host:example.com"], readers: null };
export const isMarked = ({ marks }: Provenance) => marks.length > 0;

export function parsed(source: string): Plan {
  const result = parsePlan(source);
  if (!result.ok) throw new Error(`${JSON.stringify(result.problem)}\n${source}`);
  return result.plan;
}

/** `read` gives the untrusted value, `check` fails unless `ok`, and every other call gives back its `value`. */
export function answer(name: string, input: JsonObject, secret: unknown): unknown {
  if (name === "read") return structuredClone(secret);
  if (name === "check" && !input.ok) throw new Error(`refused ${JSON.stringify(input.value)}`);
  return input.value ?? null;
}

export type Setting = { input?: unknown; secret?: unknown; slice?: number; provenanceOf?: (call: Call) => Provenance };

export type Played = {
  ending: Ending;
  events: RunEvent[];
  calls: Call[];
  outcomes: [number, Outcome][];
  steps: number;
};

/** Runs a plan to its end on a simulated clock, where a sleep takes its time and any other call a millisecond. */
export function play(plan: Plan | string, { input = null, secret, slice, provenanceOf }: Setting = {}): Played {
  const run = new Run(typeof plan === "string" ? parsed(plan) : plan, { input, provenance: clean, at: 0 });
  const events: RunEvent[] = [];
  const outcomes: Played["outcomes"] = [];
  const open: { call: Call; at: number }[] = [];
  for (let now = 0; ; ) {
    const status = run.advance(slice);
    for (const event of run.takeEvents()) {
      events.push(event);
      if (event.type === "call") open.push({ call: event.call, at: now + Number(event.call.input.ms ?? 1) });
    }
    if (run.ending) return { ending: run.ending, events, calls: callsIn(events), outcomes, steps: run.steps };
    if (status === "busy") continue;
    const next = open.sort((a, b) => a.at - b.at).shift();
    if (!next) throw new Error("the run waits, with no call open");
    const { call, at } = next;
    const provenance = provenanceOf?.(call) ?? (call.name === "read" ? untrusted : clean);
    let outcome: Outcome;
    try {
      outcome = { ok: true, value: answer(call.name, call.input, secret), provenance, at };
    } catch (error) {
      outcome = { ok: false, error: (error as Error).message, provenance, at };
    }
    now = at;
    outcomes.push([call.index, outcome]);
    run.settle(call.index, outcome);
  }
}

export const callsIn = (events: RunEvent[]) => events.flatMap((event) => (event.type === "call" ? [event.call] : []));

export function resultOf(source: string, setting?: Setting): unknown {
  const { ending } = play(source, setting);
  if (!ending.ok) throw new Error(`${ending.line}:${ending.column} ${ending.message}`);
  return ending.value;
}

export function failureOf(source: string, setting?: Setting) {
  const { ending } = play(source, setting);
  if (ending.ok) throw new Error(`the plan returned ${JSON.stringify(ending.value)}`);
  return ending;
}
