import type { ModelError } from "./model-request.ts";
import type { ReplyEnding, Runner } from "./reply.ts";
import type { Tokens } from "./session.ts";

/** Where a session's time went. Each span is a view of the log entries that began and ended it. */

interface Timed {
  /** The same while it is open and once it has ended. */
  readonly id: string;
  readonly thread_id: string;
  /** Names its step, for a context, a workspace, a fork or a rewind: what ended it, or while it is open what began it. */
  readonly event_id: string;
  /** That event's position in the log. */
  readonly seq: number;
  readonly started_at: string;
  /** Both are null while it is open. */
  readonly ended_at: string | null;
  readonly duration_ms: number | null;
  /** The key that approved or denied a call, ended a wait, or caused a moment. */
  readonly by: { readonly key_id: string; readonly key_name: string | null } | null;
}

/** One request to one endpoint. Its `id` is that of its `span.model_request_start`. */
export interface ModelSpan extends Timed {
  readonly type: "model";
  readonly purpose: "step" | "summary";
  readonly model: string;
  readonly endpoint: string;
  /** How the router chose it. */
  readonly why: readonly string[];
  /** The start of what the model wrote, or else the tools that it called. */
  readonly subject: string;
  readonly outcome: ReplyEnding | "failed" | null;
  readonly error: ModelError | null;
  readonly tokens: Tokens;
  /** The provider gave no count, so `tokens` are ours. */
  readonly estimated: boolean;
  /** In dollars. Null if the model has no known price. */
  readonly cost: number | null;
}

/** One attempt at a call. A call that never started here, being denied or a client's, takes no time. */
export interface ToolSpan extends Timed {
  readonly type: "tool";
  readonly call_id: string;
  readonly name: string;
  /** Its command, path or address, or else the start of its arguments. */
  readonly subject: string;
  readonly runner: Runner;
  readonly permission: "allow" | "ask" | "deny";
  /** The last rule to have a say, and its reason. */
  readonly rule: string;
  readonly reason: string | null;
  readonly outcome: "ok" | "error" | "denied" | "interrupted" | "retried" | null;
  /** The start of a result that is an error. */
  readonly error: string | null;
  readonly hosts: readonly { readonly host: string; readonly requests: number; readonly failed: number }[];
  /** The sandbox whose files it may have changed. */
  readonly sandbox_id: string | null;
}

export interface WaitSpan extends Timed {
  readonly type: "wait";
  /** An `outage` runs from the last entry before the server stopped until it was back. */
  readonly cause: "approval" | "client" | "retry" | "spacing" | "placement" | "threads" | "pause" | "budget" | "outage";
  /** The call that waits, if not the whole thread. */
  readonly call_id: string | null;
  readonly subject: string;
}

/** Something that took no time, and explains what follows. */
export interface MomentSpan extends Timed {
  readonly type: "moment";
  readonly cause: "message" | "mail" | "harness" | "interrupt" | "compaction" | "files" | "failure" | "fork" | "rewind";
  readonly subject: string;
  /** For a rewind: spans that ended after this position, and before it, are no longer part of the conversation. */
  readonly to_seq: number | null;
}

export type Span = ModelSpan | ToolSpan | WaitSpan | MomentSpan;

export interface Trace {
  readonly type: "trace";
  /** Spans that have ended, in the order that they did. Over all pages each comes once. */
  readonly data: Span[];
  /** On the last page, those that are under way. */
  readonly open: Span[];
  readonly next_page: string | null;
  /** As `page`, this gives what ends after this reply, however much later it is asked. */
  readonly next_poll: string;
  /** The server's clock, against which open spans are measured. */
  readonly now: string;
}
