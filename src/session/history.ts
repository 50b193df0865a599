import type { MessageBlock, ToolResult } from "../protocol/content.ts";
import type { ReplyPart } from "../protocol/reply.ts";
import type { Mark } from "../protocol/trust.ts";

/** A thread's conversation, as the fold keeps it. */

/** Set on content that is untrusted. */
export interface Fence {
  readonly tag: string;
  readonly marks: readonly Mark[];
}

/** A call's result, with its position in the log. */
export interface LoggedResult extends ToolResult {
  readonly seq: number;
  readonly fence?: Fence;
  /** Its content is no longer held here. */
  readonly masked?: true;
}

/** One reply of the model with the results of its calls. The model's view never splits a round. */
export interface Round {
  readonly type: "round";
  readonly seq: number;
  /** The position of its last result. */
  readonly end: number;
  readonly endpoint: string;
  readonly parts: readonly ReplyPart[];
  readonly results: Readonly<Record<string, LoggedResult>>;
}

export interface Message {
  /** A note is Drover's own word to the model. */
  readonly type: "message" | "note";
  readonly seq: number;
  readonly end: number;
  readonly content: readonly MessageBlock[];
  /** For a message, around its attachments only. */
  readonly fence?: Fence;
  /** Its media are no longer shown. */
  readonly masked?: true;
}

export type HistoryItem = Message | Round;
