import type { LanguageModelV4, LanguageModelV4CallOptions } from "@ai-sdk/provider";
import { limits } from "../protocol/limits.ts";
import type { ModelDelta } from "../protocol/prompt.ts";
import { ModelFailure } from "./errors.ts";
import { type Answer, ReplyBuilder } from "./reply.ts";
import type { Watch } from "./stalls.ts";

export interface Deadlines {
  readonly firstTokenMs: number;
  readonly nextTokenMs: number;
}

export interface Attempt {
  readonly model: LanguageModelV4;
  readonly call: LanguageModelV4CallOptions;
  readonly deadlines: Deadlines;
  readonly signal: AbortSignal;
  readonly onDelta: (delta: ModelDelta) => void;
  readonly watch: (giveUp: (failure: ModelFailure) => void) => Watch;
}

/** Makes one request, and never a second. However it ends, the connection is not left open. */
export async function attempt({ model, call, deadlines, signal, onDelta, watch }: Attempt): Promise<Answer> {
  const controller = new AbortController();
  const giveUpAfter = (ms: number, what: string) =>
    setTimeout(() => controller.abort(new ModelFailure("unavailable", `${what} ${ms} ms.`)), ms);
  const whole = giveUpAfter(limits.modelRequestMs, "The reply took longer than");
  let silence = giveUpAfter(deadlines.firstTokenMs, "The model did not begin its reply within");
  let begun = false;
  using watched = watch((failure) => controller.abort(failure));
  try {
    const reply = new ReplyBuilder(onDelta);
    const { stream } = await model.doStream({ ...call, abortSignal: AbortSignal.any([signal, controller.signal]) });
    for await (const part of stream) {
      reply.add(part);
      if (part.type.endsWith("-delta") || part.type === "finish") watched.heard();
      if (begun) silence.refresh();
      else if (part.type === "text-delta" || part.type === "tool-input-delta") {
        // Reasoning does not start this clock: a model may go quiet for minutes in the middle of it.
        begun = true;
        clearTimeout(silence);
        silence = giveUpAfter(deadlines.nextTokenMs, "The reply stalled for");
      } else if (part.type === "reasoning-delta") silence.refresh();
    }
    return reply.outcome();
  } catch (error) {
    const cause: unknown = controller.signal.aborted ? controller.signal.reason : error;
    controller.abort();
    throw cause;
  } finally {
    clearTimeout(whole);
    clearTimeout(silence);
  }
}
