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

/** A stretch of a session's log, with all else that it takes to show the session to a person. */
export interface ConversationPage {
  readonly session: Session;
  /** Oldest first. */
  readonly entries: Entry[];
  /** Whether the log goes on, in the direction that was asked for. */
  readonly has_more: boolean;
  readonly queued: QueuedMessage[];
  /** The calls that wait for a client, and the event that each needs. */
  readonly awaited: { readonly id: string; readonly needs: Answer["type"] }[];
  /** The names of the keys that this page mentions, by their ids. */
  readonly names: Record<string, string>;
}
