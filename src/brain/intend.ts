import { promptDigest } from "../models/digest.ts";
import type { Fact } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { Layout, RequestIntent } from "../protocol/model-request.ts";
import type { Prompt, Route } from "../protocol/prompt.ts";
import { fit, viewOf } from "../session/context/fit.ts";
import { holds, renderPrompt } from "../session/context/prompt.ts";
import { tokensOfPrompt } from "../session/context/size.ts";
import { firstPiece, renderSummaryPrompt } from "../session/context/summary.ts";
import { retry } from "../session/failure.ts";
import type { ThreadState } from "../session/state.ts";
import { givingUp } from "../session/stops.ts";
import type { World } from "./world.ts";

/** The next entry on the way to a model's reply: its request, or first whatever makes the prompt fit the endpoint. */
export async function intendRequest(
  world: World,
  session: SessionRef,
  state: ThreadState,
  tooSmall: readonly string[] = [],
): Promise<Fact> {
  const { agent } = state.settings;
  const { contextTokens } = world.limits;
  // A bound that is there for a small model must not keep its aide from seeing all of its context.
  const target = Math.max(agent.drover.context_tokens ?? contextTokens, state.spec?.sees_parent ? contextTokens : 0);
  const laid = agent.drover.harness ? world.harnesses.layOut({ session, state }) : undefined;
  if (laid?.type === "fail") return givingUp(state, laid.error);
  const layout = laid?.layout;
  const need = { model: agent.model.id, summarising: false, target, tooSmall, layout };
  const route = await routeFor(world, session, state, need);
  const view = { ...viewOf(state, route, target), layout };
  const fitted = fit(state, view);
  switch (fitted.type) {
    case "fits":
      return intent(route, view.room, fitted.prompt, { paged_through: fitted.prompt.pagedThrough, layout });
    case "context.masked":
      return fitted;
    case "give_up":
      // Another endpoint may have the room, and one that has just failed may be back soon.
      if (route.spare) return intendRequest(world, session, state, [...tooSmall, route.model]);
      return retry(state, { now: world.now(), limits: world.limits }) ?? givingUp(state, fitted.error);
    case "summarise": {
      const model = agent.drover.summary_model ?? world.models.summaryModel ?? agent.model.id;
      const summariser = await routeFor(world, session, state, { model, summarising: true, target, tooSmall: [] });
      const { room } = viewOf(state, summariser, target);
      const tokens = Math.min(fitted.tokens, Math.floor(room / 4));
      const summarises = { through: firstPiece(state, { through: fitted.through, tokens }, room), tokens };
      return intent(summariser, room, renderSummaryPrompt(state, summarises, room), { summarises, paged_through: 0 });
    }
  }
}

function routeFor(
  world: World,
  session: SessionRef,
  state: ThreadState,
  need: { model: string; summarising: boolean; target: number; tooSmall: readonly string[]; layout?: Layout },
) {
  const { agent, metadata } = state.settings;
  // An overflow is no reason to leave an endpoint: the prompt is made smaller instead.
  const tried = state.turn.step.failures
    .filter(({ request, error }) => !!request.summarises === need.summarising && error.kind !== "context_overflow")
    .map(({ request }) => request.model);
  const anyView = { endpoint: "", room: need.target, vision: true, layout: need.layout };
  let tokens: number | undefined;
  return world.models.route({
    model: need.model,
    tenant: session.tenant,
    sessionId: session.id,
    agent,
    metadata,
    tokens: () => (tokens ??= tokensOfPrompt(renderPrompt(state, anyView))),
    hasMedia: !need.summarising && holds(state, "media"),
    previous: state.lastModel,
    tried: [...tried, ...need.tooSmall],
  });
}

function intent(
  { windowTokens: _window, ...route }: Route,
  room: number,
  prompt: Prompt,
  rest: Pick<RequestIntent, "summarises" | "paged_through" | "layout">,
): Fact {
  return {
    type: "model.requested",
    ...route,
    room,
    estimate: tokensOfPrompt(prompt),
    digest: promptDigest(prompt),
    ...rest,
  };
}
