/** An invocation is one piece of work that a caller gave an agent: from a message to the stop that ends its turn. */

export const invocationStates = [
  "submitted",
  "working",
  "waiting",
  "completed",
  "failed",
  "canceled",
  "refused",
] as const;
export type InvocationState = (typeof invocationStates)[number];

/** Marks a caller's message or answer in the log. */
export interface InvocationTag {
  readonly id: string;
  /** The caller's own name for the message. */
  readonly message_id: string;
  readonly session_name?: string;
}

/** What an invocation waits for. Only a question is the caller's to answer. */
export type Wait = Readonly<
  | { type: "question"; id: string; question: string; options?: string[] }
  | { type: "approval"; id: string }
  | { type: "paused" | "budget_reached" }
>;

/** What gave a published agent's card a new version. */
export type AbilitiesChange = "version" | "tools" | "grant";

export interface Invocation {
  readonly type: "invocation";
  readonly id: string;
  readonly session_id: string;
  /** The caller's own name for that session. */
  readonly session_name: string | null;
  readonly agent_id: string;
  readonly agent_version: number;
  /** Null if the agent was invoked as it is published. */
  readonly instance_id: string | null;
  /** The caller. */
  readonly key_id: string;
  readonly state: InvocationState;
  /** Empty unless it is waiting. */
  readonly waits: readonly Wait[];
  /** The last thing that the agent said. Once it is completed, that is its answer. */
  readonly reply: { readonly id: string; readonly text: string } | null;
  /** Why it failed. */
  readonly error: string | null;
  /** The version of its agent's card as its log last had it, and what changed that since it began. */
  readonly abilities: { readonly card_version: string; readonly changed?: AbilitiesChange } | null;
  readonly created_at: string;
  /** When its state last changed. */
  readonly updated_at: string;
}

/** A caller's message, or something that the agent said. */
export interface Utterance {
  readonly id: string;
  readonly role: "caller" | "agent";
  readonly text: string;
}

export function hasEnded({ state }: Pick<Invocation, "state">): boolean {
  return state !== "submitted" && state !== "working" && state !== "waiting";
}

/** Whether nothing more happens until somebody acts. */
export function isAtRest(invocation: Pick<Invocation, "state">): boolean {
  return invocation.state === "waiting" || hasEnded(invocation);
}

/** Whether it has ended or asked a question. Any other wait is its owner's to end. */
export function isCallersMove(invocation: Invocation): boolean {
  return hasEnded(invocation) || invocation.waits.some(({ type }) => type === "question");
}
