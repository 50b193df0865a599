import type { Outcome } from "../../plan/calls.ts";
import type { Exposure } from "../../protocol/trust.ts";
import type { RunEnding, RunStart } from "../../protocol/workflows.ts";
import type { RunInput } from "./values.ts";

/** A run as the log has it. It lasts for one turn of its thread. */

/** What a thread that runs plans has been asked to do. */
export interface Request {
  readonly input: RunInput;
  readonly exposure: Exposure;
  readonly takes_mail?: true;
}

interface OpenPhase {
  readonly phase: number;
  readonly started_id: string;
}

export interface RunState extends RunStart {
  readonly at: number;
  /** What clients have been told. */
  readonly status: "running" | "idle" | null;
  /** By call, in the order of the log. With the start, they are all that the interpreter needs. */
  readonly outcomes: readonly (Outcome & { readonly index: number })[];
  /** The size of the results that they were made of. */
  readonly chars: number;
  /** How many of them the plan has acted on. Null until its first step. */
  readonly taken: number | null;
  /** How many calls it has made. */
  readonly calls: number;
  readonly open: readonly OpenPhase[];
  /** The threads that it has made, by the id of their call. */
  readonly threads: Readonly<Record<string, string>>;
  readonly ending: RunEnding | null;
}
