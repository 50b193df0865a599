import type { Fact } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { ModelReply } from "../protocol/prompt.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { admit, intend } from "./admission.ts";
import { deedOf, type GatewayParts, type Situated } from "./parts.ts";
import { type PlannedCall, type Reviewed, reviewPlanned, reviewReply } from "./review.ts";
import { cancel, run, scrubbed } from "./run.ts";
import type { Context, StartedCall } from "./source.ts";
import { Unbegun } from "./unbegun.ts";

/** What every call passes, whatever its source. Each step returns the entries that it adds to the log. */
export interface Gateway {
  /** Gives each call of a reply our own id and a verdict. A denied call is never run. */
  review(context: Context, entryId: string, reply: ModelReply & { ok: true }): Promise<Reviewed>;
  /** The same, for the calls that a plan has made. */
  reviewPlanned(context: Context, entryId: string, calls: readonly PlannedCall[]): Promise<Reviewed>;
  /** The intent of a call that has been allowed, or else its result. */
  intend(context: Situated, call: ToolCall): Promise<Fact>;
  /** The same, for a tool that has a check or limits. */
  admit(context: Context, call: ToolCall): Promise<Fact>;
  run(started: StartedCall): Promise<Fact[]>;
  cancel(started: StartedCall): Promise<Fact[]>;
  listTools(context: Context): Promise<Fact[]>;
  readCards(context: Context): Promise<Fact[]>;
  withdraw(context: Context): Promise<Fact>;
  /** The log now has the results of these calls. */
  forget(session: SessionRef, callIds: string[]): void;
}

export function createGateway(parts: GatewayParts): Gateway {
  const { sources } = parts;
  return {
    review: (context, entryId, reply) => reviewReply(parts, context, entryId, reply),
    reviewPlanned: (context, entryId, calls) => reviewPlanned(parts, context, entryId, calls),
    intend: (context, call) => intend(parts, context, call),
    admit: (context, call) => admit(parts, context, call),
    run: (started) =>
      run(parts, started).catch((error: unknown) => {
        if (!(error instanceof Unbegun)) throw error;
        return [{ type: "tool.deferred", call_id: started.call.id, until: parts.now(), cause: "placement" }];
      }),
    cancel: (started) => cancel(parts, started),
    async listTools(context) {
      // A blocked session reaches no server. The request that would follow is refused, and says why.
      if (parts.blocks.against(deedOf(context))) return [{ type: "tools.listed", lists: {} }];
      return scrubbed(parts, context, await sources.listTools(context));
    },
    async readCards(context) {
      if (parts.blocks.against(deedOf(context))) return [{ type: "cards.read", cards: {} }];
      return scrubbed(parts, context, await sources.readCards(context));
    },
    async withdraw({ state, ...context }) {
      await sources.by.sandbox.withdraw?.({ ...context, state: { ...state, turn: { ...state.turn, grants: [] } } });
      return { type: "access.withdrawn" };
    },
    forget: (session, callIds) => sources.by.sandbox.forget?.(session, callIds),
  };
}
