import { digestOf } from "../blobs/blobs.ts";

/** One rule of a route. It applies if all of its conditions hold. */
export interface Rule {
  readonly when?: {
    readonly tenant?: string;
    /** An agent's id or name. */
    readonly agent?: string;
    readonly metadata?: Readonly<Record<string, string>>;
    readonly min_tokens?: number;
    readonly max_tokens?: number;
  };
  readonly to?: string;
  /** Models with their weights. */
  readonly among?: Readonly<Record<string, number>>;
  readonly sticky: boolean;
  readonly prefer?: "latency" | "cost";
}

export interface RouteQuery {
  /** The agent's `model`. */
  readonly model: string;
  readonly tenant: string;
  readonly sessionId: string;
  readonly agent: { readonly id: string; readonly name: string };
  readonly metadata: Readonly<Record<string, string>>;
  /** Asked only if a rule depends on it. */
  readonly tokens: () => number;
  readonly hasMedia: boolean;
  /** The model that last answered this session. */
  readonly previous: string | null;
  /** The models that have just failed this very request. */
  readonly tried: readonly string[];
}

/** What is known of a model at this moment. */
export interface Standing {
  readonly healthy: boolean;
  readonly latencyMs: number | undefined;
  /** In dollars, for a typical request. */
  readonly cost: number | undefined;
  readonly vision: boolean;
  readonly fallbacks: readonly string[];
}

export interface Table {
  readonly rules: readonly Rule[] | undefined;
  readonly visionModel: string | undefined;
  readonly standing: (model: string) => Standing;
}

/** Models in the order to try them, each with the reasons for its place. */
export type Ranking = { readonly model: string; readonly why: readonly string[] }[];

/** From a request to the models to try. It is pure: even the split depends only on the session's id. */
export function rank(query: RouteQuery, table: Table): Ranking {
  const index = table.rules?.findIndex((rule) => matches(rule, query)) ?? -1;
  const rule = table.rules?.[index];
  const chosen = rule ? choose(rule, query, table) : [{ model: query.model, why: [] }];
  const reasoned = chosen.map(({ model, why }) => ({
    model,
    why: rule ? [`rule ${index + 1} of ${query.model}`, ...why] : ["named by the agent"],
  }));
  const all = withVision(withFallbacks(reasoned, table), query, table);
  const healthy = demote(all, (model) => !table.standing(model).healthy, "is unhealthy");
  const seeing = demote(healthy, (model) => query.hasMedia && !table.standing(model).vision, "cannot see images");
  return demote(seeing, (model) => query.tried.includes(model), "failed");
}

function matches({ when = {} }: Rule, query: RouteQuery): boolean {
  const { tenant = query.tenant, agent = query.agent.id, metadata = {}, min_tokens, max_tokens } = when;
  return (
    tenant === query.tenant &&
    (agent === query.agent.id || agent === query.agent.name) &&
    Object.entries(metadata).every(([key, value]) => query.metadata[key] === value) &&
    (min_tokens === undefined || query.tokens() >= min_tokens) &&
    (max_tokens === undefined || query.tokens() <= max_tokens)
  );
}

/** A directed rule outranks stickiness, stickiness the policy, and the policy the split. */
function choose(rule: Rule, query: RouteQuery, { standing }: Table): Ranking {
  if (rule.to) return [{ model: rule.to, why: ["directed"] }];
  // A model not yet measured goes first, so that it gets measured. One with no known price goes last.
  const score = (model: string) =>
    rule.prefer === "latency" ? (standing(model).latencyMs ?? 0) : (standing(model).cost ?? Number.MAX_VALUE);
  const isKept = (model: string) => rule.sticky && model === query.previous;
  return split(rule.among ?? {}, query.sessionId)
    .sort((a, b) => Number(isKept(b)) - Number(isKept(a)) || (rule.prefer ? score(a) - score(b) : 0))
    .map((model) => ({ model, why: [isKept(model) ? "sticky" : rule.prefer ? `by ${rule.prefer}` : "by weight"] }));
}

/** Weighted rendezvous hashing: changing one weight moves only the sessions that it must. A weight of 0 comes last. */
function split(weights: Readonly<Record<string, number>>, sessionId: string): string[] {
  const draw = (model: string) =>
    (Number.parseInt(digestOf(`${sessionId} ${model}`).slice(0, 12), 16) + 1) / (2 ** 48 + 1);
  return Object.entries(weights)
    .map(([model, weight]) => ({ model, score: -weight / Math.log(draw(model)) }))
    .sort((a, b) => b.score - a.score)
    .map(({ model }) => model);
}

function withFallbacks(chosen: Ranking, { standing }: Table): Ranking {
  const all = [...chosen];
  for (const { model } of all) {
    const fresh = standing(model).fallbacks.filter((fallback) => !all.some((other) => other.model === fallback));
    all.push(...fresh.map((fallback) => ({ model: fallback, why: [`fallback of ${model}`] })));
  }
  return all;
}

function withVision(ranking: Ranking, { hasMedia }: RouteQuery, { visionModel, standing }: Table): Ranking {
  const isNeeded = hasMedia && !ranking.every(({ model }) => standing(model).vision);
  if (!visionModel || !isNeeded || ranking.some(({ model }) => model === visionModel)) return ranking;
  return [...ranking, { model: visionModel, why: ["the vision model"] }];
}

/** Moves some models to the end, and notes on each other one whom it has passed. */
function demote(ranking: Ranking, isDemoted: (model: string) => boolean, reason: string): Ranking {
  const demoted: Ranking = [];
  const kept: Ranking = [];
  for (const { model, why } of ranking) {
    if (isDemoted(model)) demoted.push({ model, why });
    else kept.push({ model, why: [...why, ...demoted.map((passed) => `${passed.model} ${reason}`)] });
  }
  return [...kept, ...demoted];
}
