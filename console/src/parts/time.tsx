import { useSyncExternalStore } from "react";

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const units = { year: 365 * 86_400, month: 30 * 86_400, day: 86_400, hour: 3600, minute: 60 } as const;
const tickMs = 10_000;

function fromNow(at: number): string {
  const seconds = (at - Date.now()) / 1000;
  const [unit, size] = Object.entries(units).find(([, each]) => Math.abs(seconds) >= each) ?? [];
  if (size) return relative.format(Math.trunc(seconds / size), unit as keyof typeof units);
  return seconds > 5 ? "in under a minute" : "just now";
}

function everyTick(tick: () => void): () => void {
  const timer = setInterval(tick, tickMs);
  return () => clearInterval(timer);
}

/** How long ago, or with `exactly` the date and time. */
export function Time({ at, exactly }: { at: string | number; exactly?: boolean }) {
  const date = new Date(at);
  const text = useSyncExternalStore(everyTick, () => (exactly ? exact.format(date) : fromNow(date.getTime())));
  return (
    <time dateTime={date.toISOString()} title={exact.format(date)} style={{ whiteSpace: "nowrap" }}>
      {text}
    </time>
  );
}
