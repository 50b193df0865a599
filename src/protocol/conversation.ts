import type { Entry } from "./entries.ts";
import type { Answer } from "./inputs.ts";
import type { Session } from "./session.ts";

/** A message that waits for the session's next step. Its entry will have the same id. */
export interface QueuedMessage {
  readonly id: string;
  readonly actor: string;
  /** Its beginning, if it is long. */
  readonly text: string;
}

/** What a stretch of a session's log holds of one thread, with all else that it takes to show that to a person. */
export interface ConversationPage {
  readonly session: Session;
  readonly thread_id: string;
  /** The positions that the stretch covers, both inclusive. */
  readonly from: number;
  readonly to: number;
  /** The thread's own, the mail to it, and those that end the work of every thread. Oldest first. */
  readonly entries: Entry[];
  /** Whether the log goes on, in the direction that was asked for. */
  readonly has_more: boolean;
  readonly queued: QueuedMessage[];
  /** The calls of any thread that wait for a client, and the event that each needs. */
  readonly awaited: { readonly id: string; readonly thread_id: string; readonly needs: Answer["type"] }[];
  /** The names of the keys that this page mentions, by their ids. */
  readonly names: Record<string, string>;
}
