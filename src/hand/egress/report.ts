import type { ToolResult } from "../../protocol/content.ts";
import type { EgressRecord } from "../../protocol/egress.ts";
import type { CallResult } from "../../protocol/hand.ts";

const reasonsShown = 5;

/** Adds a call's requests to its result. Most programs show a refused tunnel as a bare 403, so the model is told why. */
export function withEgress(result: ToolResult, egress: EgressRecord[]): CallResult {
  if (egress.length === 0) return result;
  const reasons = [...new Set(egress.flatMap(({ failure }) => failure ?? []))].slice(0, reasonsShown);
  const note =
    reasons.length > 0
      ? [{ type: "text" as const, text: `\n[The network proxy reports: ${reasons.join("; ")}.]` }]
      : [];
  return { ...result, content: [...result.content, ...note], egress };
}
