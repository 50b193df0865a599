import { errorResult } from "../protocol/content.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { CallEnd, StartedCall, ToolSource } from "./source.ts";

export function unknownOutcome(cause: string): CallEnd {
  return errorResult(
    `The outcome of this call is unknown: ${cause}. It may have run in full, in part or not at all, and was not repeated. Check before you try again.`,
  );
}

/**
 * A source for calls that leave no journal to say what became of them, as over the network. `send` makes one attempt,
 * ends it when the signal is aborted, and returns any failure as a result.
 */
export function remoteSource(
  send: (started: StartedCall) => Promise<CallEnd>,
  credentialOf?: ToolSource["credentialOf"],
): ToolSource {
  /** The calls whose intent this process wrote, and that no earlier brain can have sent. */
  const fresh = new WeakSet<ToolCall>();
  return {
    credentialOf,
    async prepare(call) {
      fresh.add(call);
      return { journal: null };
    },
    async execute(started) {
      return fresh.delete(started.call) ? send(started) : unknownOutcome("the server stopped while it was under way");
    },
    cancel: async () => unknownOutcome("it was cut off"),
  };
}
