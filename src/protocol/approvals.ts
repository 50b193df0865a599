import type { JsonObject } from "./json.ts";
import type { Mark } from "./trust.ts";

/**
 * A `call` and a held `write` are answered with `user.tool_confirmation`, a `question` with `user.custom_tool_result`,
 * and a `suspension` by resuming the session.
 */
export type ApprovalKind = "call" | "write" | "question" | "suspension";

/** Something that a session wants of a person. */
export interface Approval {
  type: "approval";
  /** The id that the answer names. For a suspension it is the session's. */
  id: string;
  kind: ApprovalKind;
  session: { id: string; title: string | null; end_user: string | null };
  agent: { id: string; name: string };
  /** With its arguments, as the session's events show them. Both are null for a suspension. */
  tool: string | null;
  input: JsonObject | null;
  /** For a write, the running call that tries it. */
  during: { id: string; tool: string; input: JsonObject } | null;
  /** The rule that asked. Null for a question. */
  rule: string | null;
  reason: string | null;
  /** The untrusted sources that the session had read by then. */
  marks: readonly Mark[];
  created_at: string;
  expires_at: string | null;
}

export interface ApprovalPage {
  data: Approval[];
  /** On all pages together. */
  total: number;
  next_page: string | null;
  prev_page: string | null;
}
