import type { Outbound } from "../net/fetch.ts";
import type { ModelConfig } from "../protocol/agent.ts";
import { messageOf } from "../protocol/errors.ts";
import type { ModelDelta, ModelOutcome, Prompt } from "../protocol/prompt.ts";
import { noTokens } from "../protocol/session.ts";
import { attempt, type Deadlines } from "./attempt.ts";
import { type Catalogue, type Endpoint, resolveModel } from "./endpoints.ts";
import { classify, ModelFailure } from "./errors.ts";
import type { LocalModel } from "./local/local-model.ts";
import { callSettings, connect } from "./providers.ts";
import { toCall } from "./request.ts";

/** Marks our model requests, so that a server can tell when its base URL leads back to itself. */
export const originHeader = "x-drover-origin";

export interface ModelRequest {
  readonly model: ModelConfig;
  readonly prompt: Prompt;
  readonly signal: AbortSignal;
  readonly onDelta: (delta: ModelDelta) => void;
}

export interface Models {
  /** Why an agent cannot have this model, if it cannot. A missing key is no reason: it may be set later. */
  objection(model: ModelConfig): string | undefined;
  /** The name of the endpoint that would be asked. */
  route(model: ModelConfig): string;
  /** One attempt. A failure is returned, not thrown. */
  ask(request: ModelRequest): Promise<ModelOutcome>;
}

export interface ModelsOptions {
  readonly catalogue: Catalogue;
  readonly outbound: Outbound;
  readonly deadlines: Deadlines;
  readonly origin: string;
  readonly local: () => LocalModel;
}

export function createModels({ catalogue, outbound, deadlines, origin, local }: ModelsOptions): Models {
  async function locate(model: ModelConfig): Promise<Endpoint> {
    const resolution = resolveModel(model.id, catalogue);
    if (resolution.type === "endpoint") return resolution.endpoint;
    if (resolution.type !== "local") throw new ModelFailure("misconfigured", resolution.reason);
    try {
      return { name: "local", wire: "chat", ...(await local().ready()) };
    } catch (error) {
      throw new ModelFailure("misconfigured", messageOf(error));
    }
  }

  return {
    objection(model) {
      const resolution = resolveModel(model.id, catalogue);
      if (resolution.type === "unknown") return resolution.reason;
      const isOther =
        resolution.type === "local" || (resolution.type === "endpoint" && resolution.endpoint.wire !== "anthropic");
      const needsAnthropic = model.speed === "fast" || model.inference_geo !== undefined;
      return isOther && needsAnthropic ? "speed and inference_geo apply only to Anthropic's models." : undefined;
    },
    route(model) {
      const resolution = resolveModel(model.id, catalogue);
      return resolution.type === "endpoint" ? resolution.endpoint.name : resolution.type;
    },
    async ask({ model, prompt, signal, onDelta }) {
      try {
        const endpoint = await locate(model);
        const connected = await connect(endpoint, endpoint.name === "local" ? outbound.api.direct : outbound.api.fetch);
        const call = {
          ...toCall(prompt, endpoint.wire),
          ...callSettings(endpoint, model),
          headers: { [originHeader]: origin },
        };
        return await attempt({ model: connected, call, deadlines, signal, onDelta });
      } catch (error) {
        return { ok: false, error: classify(error, Date.now()), tokens: noTokens };
      }
    },
  };
}
