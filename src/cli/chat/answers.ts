import type { Approval } from "../../protocol/approvals.ts";
import { optionsOf, type Verdict } from "../approval.ts";

/** How a chat asks about an approval, and how it reads the reply. */

export function promptFor(approval: Approval): string {
  if (approval.kind === "suspension") return "Resume it? (y/n) ";
  if (approval.kind !== "question") return "Allow it? (y, n, or n and a reason) ";
  return optionsOf(approval).length > 0 ? "Your answer, or its number: " : "Your answer: ";
}

/** Undefined for a line that is no answer. Nothing but a bare yes allows: "yes, but…" is not one. */
export function verdictOf(approval: Approval, line: string): Verdict | undefined {
  const text = line.trim();
  if (approval.kind === "question") {
    const option = /^\d+$/.test(text) ? optionsOf(approval)[Number(text) - 1] : undefined;
    return text ? { result: "answer", text: option ?? text } : undefined;
  }
  if (/^y(es)?$/i.test(text)) return { result: "allow" };
  const denial = /^no?(?:[\s,.:]+(.*))?$/is.exec(text);
  return denial ? { result: "deny", reason: denial[1] || undefined } : undefined;
}
