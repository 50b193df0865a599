import type { EgressRecord } from "../../protocol/egress.ts";

const reasonsShown = 5;

/** Most programs show a refused tunnel as a bare 403, so the model is told why. */
export function egressNotes(egress: readonly EgressRecord[]): string[] {
  const reasons = [...new Set(egress.flatMap(({ failure }) => failure ?? []))].slice(0, reasonsShown);
  return reasons.length > 0 ? [`The network proxy reports: ${reasons.join("; ")}.`] : [];
}
