import { LRUCache } from "lru-cache";
import { diskFullMessage, isDiskFull, messageOf, OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Report, Say } from "../protocol/output.ts";
import type { TextGate } from "../protocol/text.ts";

/** How a server speaks to its operator. Each line names the node, and has passed the gate. */
export function voiceOf(output: Say, gate: TextGate, node: string): { say: Say; report: Report } {
  const say: Say = (line, about) => output(gate.clean(line), gate.clean({ node, ...about }));
  // A fault that lasts, such as a full disk, is met again every few seconds. It is printed once a minute.
  const recent = new LRUCache<string, true>({ max: limits.reportsRemembered, ttl: limits.repeatReportMs });
  const report: Report = (error, about) => {
    const isBug = error instanceof Error && !(error instanceof OperatorError) && !isDiskFull(error);
    const [line, stack] = [isDiskFull(error) ? diskFullMessage : messageOf(error), isBug ? error.stack : undefined];
    const text = stack ?? line;
    if (recent.has(text)) return;
    recent.set(text, true);
    say(text, { level: "error", ...about, ...(stack && { error: line }) });
  };
  return { say, report };
}
