import { z } from "zod";
import { limits } from "../../protocol/limits.ts";
import { type Overview, rangeNames, ranges, type Series, type Share } from "../../protocol/overview.ts";
import { noTokens } from "../../protocol/session.ts";
import { timestamp } from "../../protocol/time.ts";
import { promptTokens } from "../../session/budget.ts";
import { addTo, figuresOf, sumOf, type Tally } from "../../session/tally.ts";
import { readRollups } from "../../store/audit/rollups.ts";
import { findResource } from "../../store/catalog.ts";
import { id } from "../query.ts";
import { route } from "../route.ts";
import { agentsInView } from "./agents.ts";

/** A tally for each step of a range, in all and for each of the agents or models that have had a share. */
class Shares {
  readonly #steps: number;
  readonly #shares = new Map<string, { tokens: number; tallies: Tally[] }>();

  constructor(steps: number) {
    this.#steps = steps;
  }

  add(name: string, step: number, tally: Tally): void {
    const share = this.#shares.get(name) ?? { tokens: 0, tallies: [] };
    share.tokens += promptTokens({ ...noTokens, ...tally }) + (tally.output_tokens ?? 0);
    addTo((share.tallies[step] ??= {}), tally);
    this.#shares.set(name, share);
  }

  whole(): Series {
    return this.#seriesOf([...this.#shares.values()]);
  }

  async largest(nameOf: (id: string) => Promise<string>): Promise<Share[]> {
    const all = [...this.#shares].sort(([, a], [, b]) => b.tokens - a.tokens);
    const listed = all.slice(0, limits.overviewSharesMax);
    const rest = all.slice(limits.overviewSharesMax).map(([, share]) => share);
    const shares = await Promise.all(
      listed.map(async ([key, share]) => ({ id: key, name: await nameOf(key), ...this.#seriesOf([share]) })),
    );
    return rest.length > 0 ? [...shares, { id: null, name: `${rest.length} more`, ...this.#seriesOf(rest) }] : shares;
  }

  #seriesOf(shares: readonly { tallies: readonly Tally[] }[]): Series {
    const steps = Array.from({ length: this.#steps }, (_, step) =>
      sumOf(shares.map((each) => each.tallies[step] ?? {})),
    );
    return { totals: figuresOf(sumOf(steps)), steps: steps.map(figuresOf) };
  }
}

export const overviewRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/overview",
    summary: "Get sessions, latency, errors, tokens and cost over time, by agent and by model",
    query: z.strictObject({ range: z.enum(rangeNames).default("day"), agent_id: id.optional() }),
    async handle(call): Promise<Overview> {
      const { store, tenant, query, now } = call;
      const { stepMs, steps } = ranges[query.range];
      const from = now - (now % stepMs) - (steps - 1) * stepMs;
      const agentIds = agentsInView(call, query.agent_id);
      const [agents, models] = [new Shares(steps), new Shares(steps)];
      for await (const batch of readRollups(store, tenant, query.range, from)) {
        for (const { at, agent_id, model, tally } of batch) {
          if (agentIds && !agentIds.includes(agent_id)) continue;
          agents.add(agent_id, (at - from) / stepMs, tally);
          // A session starts before any model is chosen.
          if (model) models.add(model, (at - from) / stepMs, tally);
        }
      }
      return {
        type: "overview",
        range: query.range,
        step_seconds: stepMs / 1000,
        times: Array.from({ length: steps }, (_, step) => timestamp(from + step * stepMs)),
        ...agents.whole(),
        agents: await agents.largest(async (key) => (await findResource(store, "agents", tenant, key))?.name ?? key),
        models: await models.largest(async (key) => key),
      };
    },
  }),
];
