import { LRUCache } from "lru-cache";
import type { ModelConfig } from "../protocol/agent.ts";
import { limits } from "../protocol/limits.ts";
import type { ModelNames } from "../protocol/models.ts";
import { type Catalogue, defaultName, type Resolution, resolveModel } from "./endpoints.ts";
import { localLimits } from "./local/limits.ts";
import { factsOf, type ModelFacts } from "./prices.ts";
import { profiles } from "./profiles.ts";
import type { Rule } from "./router.ts";
import { Traffic } from "./traffic.ts";

/** All that this process knows of one model. */
export interface Known {
  readonly name: string;
  /** What the log calls it. */
  readonly endpoint: string;
  readonly resolution: Resolution;
  readonly facts: ModelFacts;
  readonly vision: boolean;
  readonly fallbacks: readonly string[];
  readonly traffic: Traffic;
}

/** The models that a name can lead to: through a route's rules, fallbacks and the vision model. */
function modelsBehind(name: string, { routes, models, visionModel }: Catalogue): string[] {
  const rules = Object.hasOwn(routes, name) ? routes[name] : undefined;
  const all = new Set(rules?.flatMap((rule) => rule.to ?? Object.keys(rule.among ?? {})) ?? [name]);
  for (const model of all) for (const fallback of models[model]?.fallbacks ?? []) all.add(fallback);
  return [...(visionModel ? all.add(visionModel) : all)];
}

export function modelNamesOf(catalogue: Catalogue): ModelNames {
  const names = new Set(["default", ...Object.keys(catalogue.routes), ...Object.keys(catalogue.models), "local"]);
  const usual = resolveModel("default", catalogue);
  return {
    data: [...names].map((name) => ({ name })),
    default:
      "reason" in usual
        ? { name: null, kind: "none", reason: usual.reason }
        : { name: defaultName(catalogue) ?? null, kind: usual.type, reason: null },
  };
}

export class Directory {
  readonly #catalogue: Catalogue;
  /** Agents can name any id. */
  readonly #known = new LRUCache<string, Promise<Known>>({
    max: limits.endpointsTrackedMax,
    memoMethod: (name) => this.#learn(name),
  });

  constructor(catalogue: Catalogue) {
    this.#catalogue = catalogue;
  }

  dealias(name: string): string {
    return name === "default" ? (defaultName(this.#catalogue) ?? name) : name;
  }

  rulesOf(name: string): readonly Rule[] | undefined {
    return Object.hasOwn(this.#catalogue.routes, name) ? this.#catalogue.routes[name] : undefined;
  }

  objection({ id, speed, inference_geo }: ModelConfig): string | undefined {
    const resolutions = modelsBehind(this.dealias(id), this.#catalogue).map((name) =>
      resolveModel(name, this.#catalogue),
    );
    for (const resolution of resolutions) if (resolution.type === "unknown") return resolution.reason;
    // The provider library refuses any other, at each request.
    if (inference_geo && !["us", "global"].includes(inference_geo)) return "inference_geo must be us or global.";
    const isOther = (resolution: Resolution) =>
      resolution.type === "local" || (resolution.type === "endpoint" && resolution.endpoint.wire !== "anthropic");
    // A fallback that ignored the region would break the agent's promise about where its data goes.
    const isIgnored =
      inference_geo !== undefined ? resolutions.some(isOther) : speed === "fast" && resolutions.every(isOther);
    return isIgnored ? "speed and inference_geo apply only to Anthropic's models." : undefined;
  }

  async reachable(name: string): Promise<Map<string, Known>> {
    const known = await Promise.all(
      modelsBehind(this.dealias(name), this.#catalogue).map((model) => this.about(model)),
    );
    return new Map(known.map((each) => [each.name, each]));
  }

  about(name: string): Promise<Known> {
    return this.#known.memo(name);
  }

  async #learn(name: string): Promise<Known> {
    const resolution = resolveModel(name, this.#catalogue);
    const entry =
      resolution.type === "endpoint"
        ? resolution.endpoint.entry
        : resolution.type === "unconfigured"
          ? resolution.entry
          : undefined;
    const profile = entry?.profile && profiles[entry.profile];
    const free = { windowTokens: resolution.type === "local" ? localLimits.contextTokens : undefined, cost: () => 0 };
    const facts = entry
      ? await factsOf({ ...entry, context_window: entry.context_window ?? profile?.windowTokens })
      : free;
    return {
      name,
      endpoint: resolution.type === "endpoint" ? resolution.endpoint.name : name,
      resolution,
      facts,
      vision: entry?.vision ?? profile?.vision ?? resolution.type !== "local",
      fallbacks: entry?.fallbacks ?? [],
      traffic: new Traffic(entry ?? {}),
    };
  }
}
