import type { Script } from "../support/scripted/server.ts";
import type { Reply, ScriptedCall, Seen } from "../support/scripted/shapes.ts";

export const isSummary = (request: Seen) => request.system.startsWith("You write the summary");
export const overflow: Reply = { error: { status: 400, message: "prompt is too long: 9 tokens > 8 maximum" } };

/** Prints about `chars` characters that differ from step to step. */
export const printing = (step: number, chars: number): ScriptedCall => ({
  name: "bash",
  input: { command: `echo "result of step ${step}."; yes "step ${step} filler" | head -c ${chars}` },
});

/**
 * A model with a real window, which reports what it counted. It plays `work` by the number of steps that it has
 * answered, since compaction hides that from the conversation.
 */
export function windowed(
  window: number,
  work: (step: number, request: Seen) => Reply | ScriptedCall | undefined,
  summary = (): Reply => ({ text: "## Goal\nGo on." }),
): Script {
  let step = 0;
  return (request) => {
    if (request.tokens > window) return overflow;
    const next = isSummary(request) ? summary() : (work(step++, request) ?? { text: "done" });
    return { usage: { input: request.tokens, output: 20 }, ...("name" in next ? { calls: [next] } : next) };
  };
}
