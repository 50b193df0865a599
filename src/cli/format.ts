/** Figures as people read them. */

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(2)}s`;
  const [minutes, seconds] = [Math.floor(ms / 60_000), Math.floor(ms / 1000) % 60];
  return minutes < 60 ? `${minutes}m ${seconds}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

const unitSeconds = { d: 86_400, h: 3600, m: 60, s: 1 };

/** How long ago, in its largest unit. */
export function age(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, size] = Object.entries(unitSeconds).find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

/** Undefined unless the text is a whole number and a unit, as in `30d`. */
export function secondsIn(text: string): number | undefined {
  const [, size] = Object.entries(unitSeconds).find(([unit]) => text.endsWith(unit)) ?? [];
  return size && /^[1-9]\d*.$/.test(text) ? Number(text.slice(0, -1)) * size : undefined;
}

/** The local time of day, to the millisecond. */
export function clock(time: string): string {
  const options = { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 } as const;
  return new Date(time).toLocaleTimeString("en-GB", options);
}

export const dollars = (amount: number) => `$${amount.toFixed(amount >= 1 ? 2 : 4)}`;

export const grouped = (count: number) => count.toLocaleString("en-US");
