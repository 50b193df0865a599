import type { ModelErrorKind } from "./model-request.ts";
import type { Allowances, Suspension } from "./session.ts";

/** Why a turn stops. */

export interface TurnError {
  readonly kind: ModelErrorKind | "step_limit" | "loop" | "harness" | "no_answer" | "workflow" | "delegation";
  readonly message: string;
}

/** A stop that leaves the turn as it is, to go on when the hold is lifted. */
export type Hold =
  | { readonly reason: "paused"; readonly suspension?: Suspension }
  | { readonly reason: "budget_reached"; readonly limit: "cost" | keyof Allowances };

export type Stop =
  | { readonly reason: "end_turn" | "interrupted" | "refusal" | "output_limit" }
  | { readonly reason: "requires_action"; readonly call_ids: string[] }
  | Hold
  /** For other threads. Its turn goes on when they have done what it waits for. */
  | { readonly reason: "waiting" }
  | { readonly reason: "failed"; readonly error: TurnError };
