import { limits } from "../../protocol/limits.ts";
import type { Tool } from "../../session/tools/tool.ts";

/** The tools that fit a query, the best first. A rare word counts for more than a common one, and most in a name. */
export function rank<Each extends Pick<Tool, "name" | "description" | "mcp">>(
  tools: readonly Each[],
  query: string,
): Each[] {
  const asNames = new Set(query.split(/[\s,]+/));
  const named = tools.filter(({ name }) => asNames.has(name));
  if (named.length > 0) return named;

  const scored = tools.map((tool) => ({
    tool,
    name: (tool.mcp ? `${tool.mcp.server} ${tool.mcp.tool}` : tool.name).toLowerCase(),
    description: tool.description.toLowerCase(),
    score: tool.mcp && asNames.size === 1 && asNames.has(tool.mcp.tool) ? Infinity : 0,
  }));
  for (const word of wordsOf(query)) {
    const having = scored.filter(({ name, description }) => name.includes(word) || description.includes(word));
    const rarity = Math.log(1 + tools.length / having.length);
    for (const each of having) each.score += rarity * (each.name.includes(word) ? 3 : 1);
  }
  return scored
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score || a.name.length - b.name.length)
    .map(({ tool }) => tool);
}

/** Without a plural's ending, as a word is looked for inside others. The segmenter knows scripts that have no spaces. */
function wordsOf(query: string): string[] {
  const segments = new Intl.Segmenter("en", { granularity: "word" }).segment(query.toLowerCase().replaceAll("_", " "));
  const words = [...segments].flatMap(({ segment, isWordLike }) =>
    isWordLike ? segment.replace(/(?<=...)e?s$/, "") : [],
  );
  return [...new Set(words.filter((word) => !/^[a-z]$/.test(word)))].slice(0, limits.toolSearchWordsMax);
}
