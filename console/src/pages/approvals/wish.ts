import type { Approval } from "drover/client";

/** What a session wants, in a few words. */
export function wishOf({ kind, tool }: Pick<Approval, "kind" | "tool">): string {
  if (kind === "suspension") return "Suspended by a rule";
  if (kind === "question") return "Has a question";
  if (kind === "write") return "Wants to write with a credential";
  return tool === "request_access" ? "Wants more access" : `Wants to call ${tool}`;
}
