import { useMemo, useState } from "react";
import type { Stretch } from "./time.ts";

const viewMsMin = 10;

/** The part of an axis that is in view. */
export interface Zoom {
  readonly view: Stretch;
  /** The whole axis is in view, and stays so as it grows. */
  readonly isWhole: boolean;
  /** A factor below 1 zooms in. The place `about` stays where it is. */
  scale(factor: number, about: number): void;
  /** By a share of the view. */
  pan(share: number): void;
  /** Pans to a place, if it is out of view. */
  reveal(place: number): void;
  reset(): void;
}

export function useZoom(length: number): Zoom {
  const [part, setPart] = useState<Stretch>();
  return useMemo(() => {
    const fit = (start: number, size: number) => {
      const from = Math.max(Math.min(start, length - size), 0);
      return size < length ? { start: from, end: from + size } : undefined;
    };
    const whole = { start: 0, end: length };
    // From the latest view, as a wheel turns several times between two renders.
    const change = (next: (start: number, size: number) => Stretch | undefined) =>
      setPart(({ start, end } = whole) => next(start, end - start));
    return {
      view: (part && fit(part.start, part.end - part.start)) ?? whole,
      isWhole: !part,
      scale: (factor, about) =>
        change((start, size) => {
          const scaled = Math.max(size * factor, viewMsMin);
          return fit(about - ((about - start) * scaled) / size, scaled);
        }),
      pan: (share) => change((start, size) => fit(start + share * size, size)),
      reveal: (place) =>
        change((start, size) => fit(place < start || place > start + size ? place - size / 2 : start, size)),
      reset: () => setPart(undefined),
    };
  }, [part, length]);
}
