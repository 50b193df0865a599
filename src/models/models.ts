import assert from "node:assert";
import type { Outbound } from "../net/fetch.ts";
import type { ModelConfig } from "../protocol/agent.ts";
import { messageOf } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Charge } from "../protocol/model-request.ts";
import type { ModelNames } from "../protocol/models.ts";
import type { ModelDelta, ModelOutcome, Prompt, Route } from "../protocol/prompt.ts";
import { noTokens } from "../protocol/session.ts";
import { memoised, tokensIn, tokensOfPrompt } from "../session/context/size.ts";
import { attempt, type Deadlines } from "./attempt.ts";
import { Directory, type Known, modelNamesOf } from "./directory.ts";
import type { Catalogue, Endpoint } from "./endpoints.ts";
import { classify, ModelFailure } from "./errors.ts";
import type { LocalModel } from "./local/local-model.ts";
import { premiumOf } from "./prices.ts";
import { callSettings, connect } from "./providers.ts";
import type { Answer } from "./reply.ts";
import { toCall } from "./request.ts";
import { type RouteQuery, rank, type Standing } from "./router.ts";
import { Stalls } from "./stalls.ts";
import { withOwnNames } from "./tool-names.ts";

/** Marks our model requests, so that a server can tell when its base URL leads back to itself. */
export const originHeader = "x-drover-origin";

interface ModelRequest {
  /** As `route` chose it. */
  readonly model: string;
  readonly settings: Omit<ModelConfig, "id">;
  readonly prompt: Prompt;
  /** Names the conversation whose prefix the provider may cache. Null for a prompt that will not be seen again. */
  readonly cacheKey: string | null;
  readonly signal: AbortSignal;
  readonly onDelta: (delta: ModelDelta) => void;
}

export interface Models {
  readonly names: ModelNames;
  /** What writes summaries for agents that name no model for it. */
  readonly summaryModel: string | undefined;
  /** Why an agent cannot have this model, if it cannot. A missing key is no reason: it may be set later. */
  objection(model: ModelConfig): string | undefined;
  /** One of the models that this name can lead to, if any has no known price. */
  unpriced(name: string): Promise<string | undefined>;
  route(query: RouteQuery): Promise<Route>;
  /** One attempt. A failure is returned, not thrown. */
  ask(request: ModelRequest): Promise<ModelOutcome>;
}

export interface ModelsOptions {
  readonly catalogue: Catalogue;
  readonly outbound: Outbound;
  readonly deadlines: Deadlines;
  /** How many turns this process runs at once. */
  readonly slots: number;
  readonly summaryModel: string | undefined;
  readonly origin: string;
  readonly local: () => LocalModel;
}

const typicalRequest = { ...noTokens, input_tokens: 10_000, output_tokens: 500 };

export function createModels(options: ModelsOptions): Models {
  const { catalogue, outbound, deadlines, summaryModel, origin, local } = options;
  const directory = new Directory(catalogue);
  const stalls = new Stalls(options.slots);

  async function locate({ resolution }: Known): Promise<Endpoint> {
    if (resolution.type === "endpoint") return resolution.endpoint;
    if (resolution.type !== "local") throw new ModelFailure("misconfigured", resolution.reason);
    try {
      const { id, ...address } = await local().ready();
      return { name: "local", wire: "chat", entry: { provider: "openai-compatible", id }, ...address };
    } catch (error) {
      throw new ModelFailure("misconfigured", messageOf(error));
    }
  }

  const connected = memoised((endpoint: Endpoint) =>
    connect(endpoint, endpoint.name === "local" ? outbound.api.direct : outbound.api.fetch),
  );

  async function send(known: Known, { settings, prompt, cacheKey, signal, onDelta }: ModelRequest): Promise<Answer> {
    const endpoint = await locate(known);
    const {
      first_token_ms: firstTokenMs = deadlines.firstTokenMs,
      next_token_ms: nextTokenMs = deadlines.nextTokenMs,
    } = endpoint.entry;
    const model = await connected(endpoint);
    const headers = { ...endpoint.entry.headers, [originHeader]: origin };
    const call = {
      ...toCall(prompt, endpoint, cacheKey !== null),
      ...callSettings(endpoint, settings, cacheKey),
      headers,
    };
    const watch = stalls.watch.bind(stalls, known.traffic);
    const answer = await attempt({ model, call, deadlines: { firstTokenMs, nextTokenMs }, signal, onDelta, watch });
    return withOwnNames(answer, prompt.tools);
  }

  return {
    names: modelNamesOf(catalogue),
    summaryModel,
    objection: (model) => directory.objection(model),

    async unpriced(name) {
      const known = await directory.reachable(name);
      return known.values().find(({ facts }) => !facts.cost)?.name;
    },

    async route(query) {
      const model = directory.dealias(query.model);
      const known = await directory.reachable(model);
      const about = (name: string) => known.get(name) ?? assert.fail(`${name} is not reachable from ${model}`);
      const standing = (name: string): Standing => {
        const { traffic, facts, vision, fallbacks, resolution } = about(name);
        const healthy = traffic.isHealthy(Date.now()) && resolution.type !== "unconfigured";
        return { healthy, latencyMs: traffic.latencyMs, cost: facts.cost?.(typicalRequest), vision, fallbacks };
      };
      const table = { rules: directory.rulesOf(model), visionModel: catalogue.visionModel, standing };
      const [first, ...rest] = rank({ ...query, model }, table);
      assert(first, "a route's last rule matches everything");
      const { endpoint, vision, facts } = about(first.model);
      const spare = rest.some((other) => !query.tried.includes(other.model));
      return { ...first, endpoint, spare, vision, windowTokens: facts.windowTokens ?? limits.unknownWindowTokens };
    },

    async ask(request) {
      const known = await directory.about(request.model);
      const { traffic } = known;
      // It is no failure for the breaker to count, which would then never let a probe through.
      const refusal = stalls.refusalOf(traffic);
      if (refusal) return { ok: false, error: classify(refusal, Date.now()), charge: { tokens: noTokens, cost: 0 } };
      let latencyMs: number | undefined;
      let began = 0;
      const onDelta = (delta: ModelDelta) => {
        latencyMs ??= performance.now() - began;
        request.onDelta(delta);
      };
      const timed = () => {
        began = performance.now();
        return send(known, { ...request, onDelta });
      };
      const { tokens, ...reply } = await traffic
        .admit(request.signal, timed)
        .catch((error: unknown): Answer => ({ ok: false, error: classify(error, Date.now()), tokens: undefined }));
      if (reply.ok) traffic.succeeded(latencyMs ?? performance.now() - began);
      else if (!request.signal.aborted) traffic.failed(reply.error, Date.now());
      return { ...reply, charge: chargeFor({ ...reply, tokens }, request, known) };
    },
  };
}

/** A reply that comes with no count must not be free, or no budget would ever be reached. */
function chargeFor(answer: Answer, { prompt, settings }: ModelRequest, { facts: { cost }, resolution }: Known): Charge {
  const premium = resolution.type === "endpoint" && resolution.endpoint.wire === "anthropic" ? premiumOf(settings) : 1;
  const priced = (tokens: Charge["tokens"]) => ({ tokens, cost: cost ? cost(tokens) * premium : null });
  if (answer.tokens) return priced(answer.tokens);
  if (!answer.ok) return { tokens: noTokens, cost: 0 };
  const written = answer.parts.map((part) => (part.type === "tool_call" ? part.arguments : part.text)).join("");
  return {
    ...priced({ ...noTokens, input_tokens: tokensOfPrompt(prompt), output_tokens: tokensIn(written) }),
    estimated: true,
  };
}
