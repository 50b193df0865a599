import { z } from "zod";
import type { MessageBlock } from "./content.ts";
import { limits } from "./limits.ts";

/** An outcome is a request with a rubric. A grader holds the work to it, and the agent revises. */

const written = (charsMax: number) => z.string().max(charsMax).regex(/\S/, "must not be blank");

export const defineOutcome = z.strictObject({
  type: z.literal("user.define_outcome"),
  description: written(limits.outcomeCharsMax),
  rubric: z.discriminatedUnion("type", [
    z.strictObject({ type: z.literal("text"), content: written(limits.rubricCharsMax) }),
    z.strictObject({ type: z.literal("file"), file_id: z.string() }),
  ]),
  max_iterations: z.int().min(1).max(limits.outcomeIterationsMax).nullish(),
});

export type SentOutcome = z.infer<typeof defineOutcome>;

export const oneOutcomeRule = "a session works on one outcome at a time";

export function hasOneOutcomeAtMost(events: readonly { type: string }[]): boolean {
  return events.filter(({ type }) => type === "user.define_outcome").length <= 1;
}

/** As it is echoed. A file's text has taken the file's place. */
export interface OutcomeEcho {
  type: "user.define_outcome";
  outcome_id: string;
  description: string;
  rubric: { type: "text"; content: string };
  max_iterations: number;
}

/** As the log holds it. */
export interface DefinedOutcome extends OutcomeEcho {
  rubric_file_id?: string;
}

export type Verdict = "satisfied" | "needs_revision" | "max_iterations_reached" | "failed" | "interrupted";

/** Where an outcome stands, as its session shows it. */
export interface OutcomeEvaluation {
  type: "outcome_evaluation";
  outcome_id: string;
  description: string;
  iteration: number;
  result: "pending" | "running" | "evaluating" | Exclude<Verdict, "needs_revision">;
  explanation: string | null;
  completed_at: string | null;
}

/** An outcome as a message to the agent. A rubric from a file is an attachment, and is trusted no more than one. */
export function outcomeContent({ description, rubric, rubric_file_id }: DefinedOutcome): MessageBlock[] {
  return [
    { type: "text", text: description },
    { type: "text", text: "[From the runtime] When you end your turn, a grader will hold your work to this rubric:" },
    rubric_file_id
      ? { type: "document", source: { type: "text", media_type: "text/plain", data: rubric.content } }
      : { type: "text", text: rubric.content },
  ];
}
