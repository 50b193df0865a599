import type { Duplex } from "node:stream";

/** Joins two connections. Either may end its half and go on listening. When one is gone, the other follows. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    from.allowHalfOpen = true;
    from.on("error", () => to.destroy()).on("close", () => to.end(() => to.destroy()));
    from.pipe(to);
  }
}
