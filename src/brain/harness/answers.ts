import { z } from "zod";
import { digestOf } from "../../blobs/blobs.ts";
import { describeProblem } from "../../protocol/errors.ts";
import { jsonObject } from "../../protocol/fields.ts";
import type { Move } from "../../protocol/harness.ts";
import { parseBoundedJson } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { Layout } from "../../protocol/model-request.ts";
import { isBlank, type TextGate } from "../../protocol/text.ts";
import { fenced } from "../../session/context/fence.ts";
import { sum } from "../../session/context/size.ts";
import { cautioned } from "../../session/exposure.ts";
import { charsOf } from "../../session/harness.ts";
import type { ThreadState } from "../../session/state.ts";

/** From what a harness's functions return to what the log can hold. Each throws if there is no such thing. */

/** A harness has answered with something that cannot be done. The message goes on from "its decide". */
export class Misstep extends Error {}

const text = z.string().max(limits.harnessTextCharsMax);
const words = text.regex(/\S/, "must not be blank");
const call = z.strictObject({ name: z.string(), input: jsonObject });

const move = z.discriminatedUnion("type", [
  z.strictObject({ type: z.enum(["request", "end"]) }),
  z.strictObject({ type: z.literal("note"), text: words }),
  z
    .strictObject({
      type: z.literal("reply"),
      text: words.optional(),
      calls: z.array(call).max(limits.callsPerReplyMax).optional(),
    })
    .refine((reply) => reply.text ?? reply.calls?.length, "needs text or a call"),
  z.strictObject({ type: z.literal("append"), entry: z.json() }),
]);

const context = z.strictObject({
  system: z.string().max(limits.systemCharsMax).optional(),
  history: z.array(z.union([text, z.object({ position: z.int() })])),
});

function parsed<Answer>(schema: z.ZodType<Answer>, answer: unknown, kind: string): Answer {
  const { data, error } = schema.safeParse(answer);
  if (error) throw new Misstep(`returned no valid ${kind} (${describeProblem(error, kind)})`);
  return data;
}

/** The move is read back from JSON, so that it is now what it will be after a restart. */
export function moveOf(answer: unknown, state: ThreadState, gate: TextGate): Move {
  const json = JSON.stringify(answer ?? null);
  if (json.length > limits.harnessTextCharsMax)
    throw new Misstep(`returned a move of over ${limits.harnessTextCharsMax} characters`);
  const chosen = gate.clean(parsed(move, parseBoundedJson(json), "move"));
  if (chosen.type === "request" && state.turn.ending)
    throw new Misstep("asked the model, which has nothing to answer: give it a note first");
  if (chosen.type === "append") {
    if (state.appended.length >= limits.harnessEntriesMax)
      throw new Misstep(`would take the session past ${limits.harnessEntriesMax} entries of its own`);
    if (sum(state.appended, charsOf) + json.length > limits.harnessEntriesCharsMax)
      throw new Misstep(`would take the session's entries past ${limits.harnessEntriesCharsMax} characters`);
  }
  return chosen;
}

export function layoutOf(answer: unknown, { history, exposure, settings }: ThreadState, gate: TextGate): Layout {
  const given = gate.clean(parsed(context, answer, "context"));
  const { marks } = exposure;
  const indexes = new Map(history.map(({ seq }, index) => [seq, index]));
  const pieces: Layout["pieces"][number][] = [];
  let previous = -1;
  for (const piece of given.history) {
    if (typeof piece === "string") {
      // No text can hold its own digest. The tag is the same each time, so the provider's cache survives.
      const fence = marks.length > 0 ? { tag: digestOf(piece).slice(0, 10), marks } : undefined;
      if (!isBlank(piece)) pieces.push({ text: fenced(piece, fence) });
      continue;
    }
    const { position } = piece;
    const index = indexes.get(position);
    if (index === undefined) throw new Misstep(`returned an item at position ${position}, where the history has none`);
    if (index <= previous) throw new Misstep(`returned the item at position ${position} twice, or out of order`);
    const run = pieces.at(-1);
    if (run && "from" in run && index === previous + 1) pieces.splice(-1, 1, { from: run.from, to: position });
    else pieces.push({ from: position, to: position });
    previous = index;
  }
  const { system } = given;
  const isOwn = system !== undefined && system !== (settings.agent.system ?? "");
  return { ...(isOwn && { system: isBlank(system) ? "" : cautioned(system, marks) }), pieces };
}
