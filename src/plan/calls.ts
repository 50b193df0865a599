import type { JsonObject } from "../protocol/json.ts";
import type { Provenance } from "../protocol/provenance.ts";
import type { Position } from "./syntax.ts";

export type CallKind = "tool" | "agent" | "extract" | "sleep" | "ask";

/** One effect, for the host to carry out. */
export type Call = Readonly<{
  /** Counts from 0, in the order in which the run made its calls. */
  index: number;
  kind: CallKind;
  /** The tool's name, or else the kind. */
  name: string;
  input: JsonObject;
  line: number;
  /** The innermost phase that the call was made in. */
  phase: string | null;
  /** For each key of `input`, and each that was left out for being undefined. Every one includes `control`. */
  arguments: Readonly<Record<string, Provenance>>;
  /** What decided that this call is made, and with these keys. */
  control: Provenance;
}>;

/** `provenance` is what the effect itself adds: the run joins it with that of the call. `at` is in milliseconds. */
export type Outcome = Readonly<
  ({ ok: true; value: unknown } | { ok: false; error: string }) & { provenance: Provenance; at: number }
>;

type PhaseEvent = Readonly<{ type: "phase_entered"; name: string } | { type: "phase_left"; name: string; ok: boolean }>;

export type RunEvent = Readonly<{ type: "call"; call: Call }> | PhaseEvent;

type Failure = Position &
  Readonly<{
    message: string;
    /** That of `message`. */
    provenance: Provenance;
    /** Holds no text that is derived from a value that is marked, or has readers. */
    safeMessage: string;
  }>;

export type Ending = Readonly<{ ok: true; value: unknown; provenance: Provenance } | ({ ok: false } & Failure)>;
