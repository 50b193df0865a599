import { hash } from "node:crypto";

/** Seeded choices. Each name has a sequence of its own, so what one lane draws never depends on another's pace. */
export function diceOf(seed: number, name: string) {
  let thrown = 0;
  const next = () => hash("sha256", `${seed} ${name} ${thrown++}`, "buffer").readUInt32BE() / 2 ** 32;
  const between = (low: number, high: number) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)] as T,
    shuffled: <T>(items: readonly T[]) =>
      items
        .map((item) => ({ item, place: next() }))
        .sort((a, b) => a.place - b.place)
        .map(({ item }) => item),
  };
}

export type Dice = ReturnType<typeof diceOf>;
