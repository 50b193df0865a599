import type { Fact } from "../protocol/entries.ts";
import { newEntryId } from "../protocol/ids.ts";
import type { Effect, Write } from "../session/actions.ts";
import { promptOf } from "../session/context/fit.ts";
import type { OpenRequest } from "../session/state.ts";
import { sandboxOf } from "../session/toolset.ts";
import type { Claim } from "../store/claim.ts";
import { replay } from "../store/replay.ts";
import { reviewReply } from "../tools/review.ts";
import { searchStores } from "../tools/server/memory-search.ts";
import { storeCheckpoints } from "./checkpoint.ts";
import type { Draft } from "./draft.ts";
import { intendRequest } from "./intend.ts";
import { previewer } from "./previews.ts";
import type { Performer, World } from "./world.ts";

export interface Outcome {
  readonly id: string;
  readonly fact: Fact;
}

/** Adds to the draft what `decide` asked for. */
export async function write(world: World, claim: Claim, draft: Draft, action: Write): Promise<void> {
  switch (action.type) {
    case "take": {
      const { change } = action.item;
      const past = change.type === "session.rewound" ? await replay(world.store, claim.session, change.to) : undefined;
      return draft.take(action.item, past?.state);
    }
    case "record":
      return draft.record(action.fact);
    case "intend_request":
      return draft.record(await intendRequest(world, claim.session, draft.state));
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

/** Carries out an effect whose intent is on disk. What comes back from outside passes the text gate here. */
export async function perform(performer: Performer, effect: Effect): Promise<Outcome> {
  const { world, claim, state, signal } = performer;
  const id = newEntryId();
  if (effect.type === "request") return { id, fact: world.gate.clean(await askModel(performer, effect.request, id)) };
  if (effect.type === "checkpoint") return { id, fact: await storeCheckpoints(performer, effect) };

  if (effect.type === "recall") {
    const { stores, agent } = state.settings;
    const search = {
      tenant: claim.session.tenant,
      stores,
      query: effect.query,
      limit: agent.drover.recall_memories ?? 0,
      signal,
    };
    return {
      id,
      fact: { type: "memory.recalled", memories: world.gate.clean(await searchStores(world.memory, search)) },
    };
  }

  const { call, journal } = effect;
  const started = { session: claim.session, epoch: claim.epoch, state, call, journal, signal };
  const { egress, content, is_error, touched, wrote } = world.gate.clean(
    await (effect.type === "call" ? world.gateway.execute(started) : world.gateway.cancel(started)),
  );
  const sandbox_id = touched ? sandboxOf(state.settings, call)?.id : undefined;
  return {
    id,
    fact: {
      type: "tool.finished",
      call_id: call.id,
      runner: call.runner,
      result: { content, is_error },
      egress,
      sandbox_id,
      wrote,
    },
  };
}

async function askModel(
  { world, claim, state, signal }: Performer,
  request: OpenRequest,
  entryId: string,
): Promise<Fact> {
  const { id: request_id, model, summarises } = request;
  const prompt = promptOf(state, request);
  const preview = previewer(entryId, world.gate, (glimpse) => {
    if (!signal.aborted)
      world.store.hints.publish(claim.session, { type: "preview", requestId: request_id, preview: glimpse });
  });
  // A summary is not the agent speaking, and needs no deep thought. Where it is written still matters.
  const manner = summarises
    ? { settings: { inference_geo: state.settings.agent.model.inference_geo }, cacheKey: null, onDelta: () => {} }
    : { settings: state.settings.agent.model, cacheKey: claim.session.id, onDelta: preview };
  const outcome = await world.models.ask({ model, prompt, signal, ...manner });

  const common = { request_id, ...outcome.charge };
  if (!outcome.ok) return { type: "model.failed", ...common, error: outcome.error };
  if (!summarises)
    return {
      type: "model.replied",
      ...common,
      ending: outcome.ending,
      parts: reviewReply(entryId, outcome, prompt.tools),
    };
  const texts =
    outcome.ending === "refused" ? [] : outcome.parts.flatMap((part) => (part.type === "text" ? [part.text] : []));
  return { type: "model.summarised", ...common, text: texts.join("") };
}
