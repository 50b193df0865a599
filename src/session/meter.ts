import type { Entry, FactOf, Reply } from "../protocol/entries.ts";
import { answeredId } from "../protocol/inputs.ts";
import type { ModelErrorKind } from "../protocol/model-request.ts";
import { histogramOf, type Tally } from "./tally.ts";
import { audienceOf, endedBy } from "./threads/audience.ts";
import { isRunOutside } from "./tools/tool.ts";

/**
 * What each entry adds to the overview. An outcome counts only if its beginning was seen, so a fork, which is read from
 * its own first entry, counts nothing of what it copied and closed.
 */

interface TimedCall {
  readonly id: string;
  /** Null while it waits for a person or for another attempt. */
  readonly since: number | null;
  readonly ranMs: number;
  readonly hasBegun: boolean;
  readonly isOutside: boolean;
}

/** What a later entry's tally needs to know of its thread's earlier ones. */
export interface Meter {
  /** The model last asked. Calls and failed turns count towards it. */
  readonly model: string;
  readonly requestedAt: number | null;
  readonly calls: readonly TimedCall[];
}

export const newMeter: Meter = { model: "", requestedAt: null, calls: [] };

/** Drover or a person ended these, and they say nothing of the model. */
const calledOff: readonly ModelErrorKind[] = ["interrupted", "blocked", "withheld", "spend_quota", "storage_quota"];

export interface Reading {
  readonly meter: Meter;
  readonly tally?: Tally;
}

/** One for each open thread. */
export type Meters = Readonly<Record<string, Meter>>;

/** `model` is what the tally counts towards. */
export function readAll(
  before: Meters,
  entry: Pick<Entry, "at" | "fact" | "thread">,
): { meters: Meters; model: string; tally?: Tally } {
  const meters = { ...before };
  const open = Object.keys(before);
  const { meter, tally } = read(before[entry.thread] ?? newMeter, entry);
  for (const id of audienceOf(entry, open))
    meters[id] = id === entry.thread ? meter : read(before[id] ?? newMeter, entry).meter;
  for (const id of endedBy(entry, Object.keys(meters))) delete meters[id];
  return { meters, model: meter.model, tally };
}

export function read(meter: Meter, { at, fact }: Pick<Entry, "at" | "fact">): Reading {
  switch (fact.type) {
    case "session.created":
    case "session.forked":
    case "session.imported":
      return { meter, tally: { sessions: 1 } };
    case "thread.stopped":
      return { meter, tally: fact.stop.reason === "failed" ? { failed_turns: 1 } : undefined };
    case "user.interrupt":
    case "session.rewound":
      return { meter: { ...meter, calls: [] } };

    case "model.requested":
      return { meter: { ...meter, model: fact.model, requestedAt: at } };
    case "model.replied":
      return replied(requestEnded(meter, at, fact), at, fact);
    case "harness.replied":
      return replied({ meter }, at, fact);
    case "model.summarised":
    case "model.failed":
      return requestEnded(meter, at, fact);

    case "user.tool_confirmation": {
      const isOutside = meter.calls.some((call) => call.id === fact.tool_use_id && call.isOutside);
      return isOutside && fact.result === "allow" ? running(meter, at, fact.tool_use_id) : { meter };
    }
    case "tool.started":
    case "tool.released":
      return running(meter, at, fact.call_id);
    case "tool.held":
    case "tool.deferred":
      return { meter: withCall(meter, fact.call_id, (call) => ({ ...call, since: null, ranMs: ranFor(call, at) })) };
    case "tool.finished":
      return callEnded(meter, at, fact.call_id, fact.result.is_error);
    case "user.custom_tool_result":
    case "user.tool_result":
      return callEnded(meter, at, answeredId(fact), !!fact.is_error);
    default:
      return { meter };
  }
}

function requestEnded(
  meter: Meter,
  at: number,
  fact: FactOf<"model.replied" | "model.summarised" | "model.failed">,
): Reading {
  if (meter.requestedAt === null) return { meter };
  const charge = fact.cost === null ? { unpriced_requests: 1 } : { microcents: Math.round(fact.cost * 1e8) };
  const outcome =
    fact.type === "model.failed"
      ? { model_errors: Number(!calledOff.includes(fact.error.kind)) }
      : { model_times: histogramOf(at - meter.requestedAt) };
  return {
    meter: { ...meter, requestedAt: null },
    tally: { model_requests: 1, ...fact.tokens, ...charge, ...outcome },
  };
}

/** A client's call is under way as soon as the client sees it. Calls that wait for a person or a thread are left out. */
function replied({ meter, tally }: Reading, at: number, { parts }: Reply): Reading {
  const calls = parts
    .filter((part) => part.type === "tool_call")
    .filter(({ name, runner }) => name !== "ask_user" && runner !== "threads")
    .map(({ id, runner, permission }): TimedCall => {
      const isOutside = isRunOutside(runner);
      const hasBegun = isOutside && permission === "allow";
      return { id, since: hasBegun ? at : null, ranMs: 0, hasBegun, isOutside };
    });
  return { meter: { ...meter, calls }, tally: { ...tally, tool_calls: calls.filter((call) => call.hasBegun).length } };
}

function running(meter: Meter, at: number, id: string): Reading {
  const isFirst = meter.calls.some((call) => call.id === id && !call.hasBegun);
  return {
    meter: withCall(meter, id, (call) => ({ ...call, since: at, hasBegun: true })),
    tally: isFirst ? { tool_calls: 1 } : undefined,
  };
}

function callEnded(meter: Meter, at: number, id: string, isError: boolean): Reading {
  const ended = meter.calls.find((call) => call.id === id);
  return {
    meter: { ...meter, calls: meter.calls.filter((call) => call !== ended) },
    tally: ended?.hasBegun ? { tool_errors: Number(isError), tool_times: histogramOf(ranFor(ended, at)) } : undefined,
  };
}

function ranFor({ ranMs, since }: TimedCall, at: number): number {
  return ranMs + at - (since ?? at);
}

function withCall(meter: Meter, id: string, next: (call: TimedCall) => TimedCall): Meter {
  return { ...meter, calls: meter.calls.map((call) => (call.id === id ? next(call) : call)) };
}
