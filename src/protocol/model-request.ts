import type { Tokens } from "./session.ts";

/** A request to a model, as the log keeps it: how it was made, what it cost, and how it can fail. */

export type ModelErrorKind =
  | "rate_limited"
  | "overloaded"
  | "unavailable"
  | "billing"
  | "misconfigured"
  | "context_overflow"
  | "rejected"
  | "empty_reply"
  | "interrupted"
  /** By an interceptor or an operator. */
  | "blocked"
  /** It was not sent, as an interceptor wants a person to look first. */
  | "withheld"
  /** It was not sent, as a quota is used up. */
  | "spend_quota"
  | "storage_quota"
  | "lost";

export interface ModelError {
  readonly kind: ModelErrorKind;
  readonly message: string;
  readonly retry_after_ms?: number;
  /** The provider has said that the same request would fail again. */
  readonly is_final?: true;
}

/** A context as a harness has chosen it. With this in the log, the prompt can be made again without the harness. */
export interface Layout {
  /** In place of the agent's. */
  readonly system?: string;
  /** Stretches of the history by position, and the harness's own text. */
  readonly pieces: readonly Readonly<{ from: number; to: number } | { text: string }>[];
}

/** What, besides the log, decides the bytes of a prompt. */
export interface View {
  /** Reasoning goes back only to the endpoint that made it. */
  readonly endpoint: string;
  /** The most that the prompt may hold, in our own estimate of tokens. */
  readonly room: number;
  readonly vision: boolean;
  readonly layout?: Layout;
}

export interface RequestIntent extends View {
  /** The name that the router knows the endpoint by. */
  readonly model: string;
  /** How the router chose it. */
  readonly why: readonly string[];
  /** Whether another endpoint is left to try. */
  readonly spare: boolean;
  /** Set on a request for a summary: what it covers, and how long it may be. */
  readonly summarises?: { readonly through: number; readonly tokens: number };
  readonly estimate: number;
  readonly digest: string;
  /** The last position of which the prompt leaves something out, or 0. */
  readonly paged_through: number;
}

/** What a request used. `cost` is in dollars, and null if the model has no known price. */
export interface Charge {
  readonly tokens: Tokens;
  readonly cost: number | null;
  /** The provider gave no count, so these are ours. */
  readonly estimated?: true;
}
