import type { Match } from "../store/memory/search.ts";

/** The usual constant of reciprocal rank fusion. It keeps one list's first place from outweighing agreement. */
const damping = 60;

/** Merges rankings by place alone, as their scores are not comparable. A memory keeps the excerpt that placed best. */
export function fuse(rankings: readonly (readonly Match[])[]): (Match & { score: number })[] {
  const placed = rankings.flatMap((ranking) =>
    ranking.map((match, index) => ({ ...match, score: 1 / (damping + index + 1) })),
  );
  const byScore = (a: { score: number }, b: { score: number }) => b.score - a.score;
  return [...Map.groupBy(placed.sort(byScore), (match) => match.memory_id).values()]
    .map((matches) => matches.reduce((best, other) => ({ ...best, score: best.score + other.score })))
    .sort(byScore);
}
