import type { Step } from "./steps.ts";

/** The arithmetic of a timeline: how long things took, and an axis on which idle time takes little room. */

export interface Stretch {
  readonly start: number;
  readonly end: number;
}

/** What runs side by side counts once. */
function union(stretches: readonly Stretch[]): Stretch[] {
  const joined: { start: number; end: number }[] = [];
  for (const { start, end } of stretches.toSorted((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else joined.push({ start, end });
  }
  return joined;
}

export function lengthOf(stretches: readonly Stretch[]): number {
  return union(stretches).reduce((sum, { start, end }) => sum + end - start, 0);
}

export type Times = Readonly<Record<"model" | "tool" | "wait", readonly Stretch[]>>;

/** A command whose request is held for approval is running, but that time is a wait and not the tool's. */
export function timesOf(steps: readonly Step[]): Times {
  const { model = [], tool = [], wait = [] } = Object.groupBy(steps, ({ span }) => span.type);
  const callOf = ({ span }: Step) => ("call_id" in span ? span.call_id : null);
  const waitsOf = Map.groupBy(wait, callOf);
  const working = tool.flatMap((step) => {
    const held = waitsOf.get(callOf(step))?.filter(({ start }) => start >= step.start && start < step.end) ?? [];
    return [step.start, ...held.map(({ end }) => end)].map((start, at) => ({
      start,
      end: held[at]?.start ?? step.end,
    }));
  });
  return { model, tool: working, wait };
}

/** A shorter lull keeps its true length. */
const idleMsMin = 2000;
/** The most room that one lull takes, and that all take together, as shares of the working time. */
const idleShares = { each: 0.06, all: 0.5 };

/** Places on it are in milliseconds from the first step, less what has been taken out of the lulls before. */
export class Axis {
  readonly length: number;
  readonly lulls: readonly (Stretch & { readonly ms: number })[];
  /** Both ascend, and between neighbours one is linear in the other. */
  readonly #times: number[];
  readonly #places: number[] = [0];

  constructor(steps: readonly Step[], { model, tool }: Times) {
    const instants = steps.flatMap(({ start, end }) => [start, end]).map((at) => ({ start: at, end: at }));
    const busy = union([...model, ...tool, ...instants]);
    const gaps = busy.slice(1).map(({ start }, at) => ({ start: busy[at]?.end ?? start, end: start }));
    const long = gaps.filter(({ start, end }) => end - start > idleMsMin);
    const room = Math.max(lengthOf(busy), 500) * Math.min(idleShares.each, idleShares.all / long.length);
    const first = busy[0]?.start ?? 0;
    this.#times = [first];
    let origin = first;
    this.lulls = long.flatMap(({ start, end }) => {
      if (end - start <= room) return [];
      const place = start - origin;
      origin += end - start - room;
      this.#times.push(start, end);
      this.#places.push(place, place + room);
      return { start: place, end: place + room, ms: end - start };
    });
    const last = Math.max(busy.at(-1)?.end ?? 0, first + 1);
    this.length = last - origin;
    this.#times.push(last);
    this.#places.push(this.length);
  }

  placeOf(time: number): number {
    return interpolate(this.#times, this.#places, time);
  }

  timeAt(place: number): number {
    return interpolate(this.#places, this.#times, place);
  }
}

function interpolate(from: readonly number[], to: readonly number[], value: number): number {
  let [low, high] = [0, from.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if ((from[middle] ?? 0) <= value) low = middle;
    else high = middle;
  }
  const [a = 0, b = 0, c = 0, d = 0] = [from[low], from[high], to[low], to[high]];
  return b === a ? c : c + ((value - a) / (b - a)) * (d - c);
}
