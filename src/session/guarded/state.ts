import type { Provenance } from "../../protocol/provenance.ts";
import type { Request } from "../workflows/state.ts";

/**
 * What a guarded agent remembers in place of a conversation. A planner is shown all of it but each `result`, so no text
 * may enter it that is not the user's, a planner's or Drover's own.
 */

/** A request, and what came of it. */
export interface Exchange {
  /** Counts from 1. */
  readonly number: number;
  readonly text: string;
  readonly attachments: number;
  readonly attempts: readonly Attempt[];
  readonly result?: Readonly<{ value: unknown; provenance: Provenance }>;
}

/** A plan that has ended. */
export interface Attempt {
  readonly source: string;
  /** Why it did not complete. */
  readonly failure?: string;
  /** Its calls that may have changed something, by name and line. */
  readonly deeds: readonly string[];
}

/** The turn of a guarded agent. Its exchange is the last. */
export interface Guarding {
  readonly request: Request;
  /** The thread that writes the present plan. */
  readonly planner: string | null;
  readonly deeds: readonly string[];
  /** Whether a call has gone without the approval that it asked for. */
  readonly wasDeclined: boolean;
}
