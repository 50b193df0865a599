import { limits } from "./limits.ts";

/** Five-field cron, matched against the wall clock of an IANA time zone. */

export interface Timetable {
  readonly expression: string;
  readonly timezone: string;
}

const minuteMs = 60_000;
const dayMs = 24 * 60 * minuteMs;

interface Field {
  readonly label: string;
  readonly min: number;
  readonly max: number;
  /** For the values from `min` up. */
  readonly names?: readonly string[];
}

const fields: readonly Field[] = [
  { label: "minute", min: 0, max: 59 },
  { label: "hour", min: 0, max: 23 },
  { label: "day of the month", min: 1, max: 31 },
  { label: "month", min: 1, max: 12, names: "jan feb mar apr may jun jul aug sep oct nov dec".split(" ") },
  { label: "day of the week", min: 0, max: 7, names: "sun mon tue wed thu fri sat".split(" ") },
];

interface Cron {
  /** Milliseconds after midnight, in order. */
  readonly times: readonly number[];
  /** The first that matches, of the dates in a range. A date is its midnight, as if in UTC. */
  readonly firstDate: (from: number, to: number) => number | undefined;
}

class CronError extends Error {}

function parse(expression: string): Cron {
  const words = expression.match(/\S+/g) ?? [];
  if (words[0]?.startsWith("@")) throw new CronError(`shortcuts such as ${words[0]} are not supported`);
  if (words.length !== fields.length) {
    const labels = fields.map(({ label }) => label).join(", ");
    throw new CronError(`must have five fields (${labels}), and has ${words.length}`);
  }
  const [minutes = [], hours = [], days = [], months = [], weekdays = []] = fields.map((field, index) => {
    const values = (words[index] ?? "").split(",").flatMap((part) => valuesOf(part, field));
    return [...new Set(values)].sort((a, b) => a - b);
  });
  // As in every cron, a date needs only one of the two day fields, unless one of them begins with `*`.
  const needsBoth = words[2]?.startsWith("*") || words[4]?.startsWith("*");
  return {
    times: hours.flatMap((hour) => minutes.map((minute) => (hour * 60 + minute) * minuteMs)),
    firstDate(from, to) {
      for (const date = new Date(from); date.getTime() <= to; date.setUTCDate(date.getUTCDate() + 1)) {
        while (!months.includes(date.getUTCMonth() + 1)) date.setUTCMonth(date.getUTCMonth() + 1, 1);
        const isDay = days.includes(date.getUTCDate());
        const isWeekday = weekdays.some((weekday) => weekday % 7 === date.getUTCDay());
        if (date.getTime() <= to && (needsBoth ? isDay && isWeekday : isDay || isWeekday)) return date.getTime();
      }
      return undefined;
    },
  };
}

function valuesOf(part: string, { label, min, max, names = [] }: Field): number[] {
  const fault = (problem: string) => new CronError(`the ${label} ${JSON.stringify(part)} ${problem}`);
  const unreadable = () =>
    fault(
      /^\d*(L|W|LW)(-\d+)?$|[#?]/i.test(part)
        ? "uses L, W, # or ?, which are not supported"
        : "is not a value, a range or a step, such as 5, 1-5 or */5",
    );
  const numberOf = (word: string) => {
    const named = names.indexOf(word.toLowerCase());
    const value = named < 0 ? Number(/^\d+$/.exec(word)?.[0]) : min + named;
    if (Number.isNaN(value)) throw unreadable();
    if (value < min || value > max) throw fault(`is outside ${min}-${max}`);
    return value;
  };

  const [whole, from, to, every] = /^(?:\*|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(part) ?? [];
  if (!whole) throw unreadable();
  const first = from ? numberOf(from) : min;
  const end = to ? numberOf(to) : from && !every ? first : max;
  // Sunday is both ends of the week.
  const last = to?.toLowerCase() === "sun" && first > 0 ? max : end;
  const step = Number(every ?? 1);
  if (last < first) throw fault("runs backwards");
  if (step < 1 || step > max) throw fault(`has a step outside 1-${max}`);
  return Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);
}

/** By name in lower case. Making one is slow, and there are only some 600 zones. */
const formats = new Map<string, Intl.DateTimeFormat>();

function formatOf(timeZone: string): Intl.DateTimeFormat {
  const name = timeZone.toLowerCase();
  const format = formats.get(name) ?? new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  formats.set(name, format);
  return format;
}

/** How far the zone's clocks are ahead of UTC at that instant. */
function offsetAt(timezone: string, at: number): number {
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(formatOf(timezone).format(at)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * minuteMs;
}

/**
 * Each instant after `after` at which the zone's clocks show a time that matches. So a local time that daylight saving
 * skips does not fire, and one that it repeats fires twice.
 */
export function* firings({ expression, timezone }: Timetable, after: number): Generator<number, undefined> {
  const { times, firstDate } = parse(expression);
  for (let day = Math.floor(after / dayMs) * dayMs; ; day += dayMs) {
    // A day of UTC can overlap the local date before it or after it.
    const nearest = firstDate(day - dayMs, day + limits.cronSearchDays * dayMs);
    if (nearest === undefined) return;
    day = Math.max(day, nearest - dayMs);
    const dates = [day - dayMs, day, day + dayMs].filter((date) => firstDate(date, date) !== undefined);
    const offsets = [...new Set([offsetAt(timezone, day), offsetAt(timezone, day + dayMs - 1)])];
    const candidates = offsets
      .flatMap((offset) => dates.flatMap((date) => times.map((time) => ({ at: date + time - offset, offset }))))
      .filter(({ at }) => at > after && at >= day && at < day + dayMs)
      .sort((a, b) => a.at - b.at);
    for (const { at, offset } of candidates) if (offsets.length === 1 || offsetAt(timezone, at) === offset) yield at;
  }
}

export function nextFiring(timetable: Timetable, after: number): number | null {
  return firings(timetable, after).next().value ?? null;
}

export function expressionProblem(expression: string): string | undefined {
  try {
    return nextFiring({ expression, timezone: "UTC" }, 0) === null ? "names a date that never comes" : undefined;
  } catch (error) {
    if (error instanceof CronError) return error.message;
    throw error;
  }
}

/** `Intl` also takes offsets, and abbreviations that mislead: its BST is in Bangladesh. */
const notIana = /^[^a-z]|^SystemV\/|^(?!UTC|UCT|GMT|[CEMW]ET|[EHM]ST|PRC|RO[CK])[a-z]{3}$/i;

export function timezoneProblem(timezone: string): string | undefined {
  const problem = `${JSON.stringify(timezone)} is not an IANA time zone, such as "Europe/Paris" or "UTC"`;
  if (notIana.test(timezone)) return problem;
  try {
    formatOf(timezone);
    return undefined;
  } catch {
    return problem;
  }
}
