import type { Fact } from "../protocol/entries.ts";
import { newEntryId } from "../protocol/ids.ts";
import type { Effect, Write } from "../session/actions.ts";
import { renderPrompt } from "../session/context.ts";
import type { OpenRequest, SessionState } from "../session/state.ts";
import type { Claim } from "../store/claim.ts";
import { reviewReply } from "../tools/review.ts";
import type { Draft } from "./draft.ts";
import { previewer } from "./previews.ts";
import type { World } from "./world.ts";

export interface Outcome {
  readonly id: string;
  readonly fact: Fact;
}

/** Adds to the draft what `decide` asked for. */
export async function write(world: World, draft: Draft, action: Write): Promise<void> {
  switch (action.type) {
    case "take":
      return draft.take(action.item);
    case "record":
      return draft.record(action.fact);
    case "intend_request":
      return draft.record({ type: "model.requested", endpoint: world.models.route(draft.state.settings.agent.model) });
    case "intend_call": {
      const { id: call_id, runner } = action.call;
      const prepared = await world.gateway.prepare(action.call);
      return draft.record(
        "result" in prepared
          ? { type: "tool.finished", call_id, runner, ...prepared }
          : { type: "tool.started", call_id, ...prepared },
      );
    }
  }
}

export interface Performer {
  readonly world: World;
  readonly claim: Claim;
  readonly state: SessionState;
  readonly signal: AbortSignal;
}

/** Carries out an effect whose intent is on disk. What comes back from outside passes the text gate here. */
export async function perform(performer: Performer, effect: Effect): Promise<Outcome> {
  const { world, claim, signal } = performer;
  const id = newEntryId();
  if (effect.type === "request") return { id, fact: world.gate.clean(await askModel(performer, effect.request, id)) };

  const { call, journal } = effect;
  const started = { session: claim.session, epoch: claim.epoch, call, journal, signal };
  const result = await (effect.type === "call" ? world.gateway.execute(started) : world.gateway.cancel(started));
  return {
    id,
    fact: { type: "tool.finished", call_id: call.id, runner: call.runner, result: world.gate.clean(result) },
  };
}

async function askModel(
  { world, claim, state, signal }: Performer,
  request: OpenRequest,
  entryId: string,
): Promise<Fact> {
  const { agent } = state.settings;
  const onDelta = previewer(entryId, world.gate, (preview) => {
    if (!signal.aborted) world.store.hints.publish(claim.session, { type: "preview", requestId: request.id, preview });
  });
  const prompt = renderPrompt(state, request.endpoint);
  const outcome = await world.models.ask({ model: agent.model, prompt, signal, onDelta });
  const common = { request_id: request.id, tokens: outcome.tokens };
  return outcome.ok
    ? { type: "model.replied", ...common, ending: outcome.ending, parts: reviewReply(entryId, outcome, agent) }
    : { type: "model.failed", ...common, error: outcome.error };
}
