import { isDeepStrictEqual } from "node:util";
import { AgentCard } from "@a2a-js/sdk";
import { DefaultAgentCardResolver } from "@a2a-js/sdk/client";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { CardReading, CardSummary, Peer } from "../../protocol/delegation.ts";
import { describeProblem, messageOf } from "../../protocol/errors.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { cardsDue } from "../../session/delegation/cards.ts";
import { keptCard } from "../../session/delegation/tools.ts";
import { excerpt } from "../outward.ts";
import type { Aside } from "../source.ts";
import { Unacceptable } from "./failures.ts";
import { type Document, fetchAbout, type Reach, readDocument } from "./http.ts";
import { requireSigned } from "./signature.ts";

/** Reading Agent Cards. One is asked for each time that it is needed, and sent only if it has changed. */

export type CardCache = LRUCache<string, Document>;

export function cardCache(): CardCache {
  return new LRUCache({ maxSize: limits.cardsCachedBytes, sizeCalculation: ({ bytes }) => bytes });
}

const words = (charsMax: number) =>
  z
    .string()
    .catch("")
    .transform((text) => excerpt(text, charsMax));

const skill = z.object({
  id: words(256),
  name: words(256),
  description: words(limits.cardShownCharsMax / 4),
  tags: z.array(words(256)).catch([]),
});

/** A card of either version has these. */
export const cardSummary: z.ZodType<CardSummary> = z.object({
  name: z.string().min(1).pipe(words(256)),
  description: words(limits.cardShownCharsMax / 4),
  version: words(256),
  skills: z.array(skill).default([]),
});

export interface ReadCard {
  readonly card: AgentCard;
  readonly summary: CardSummary;
}

export async function readCard(reach: Reach, cache: CardCache, peer: Peer, signal: AbortSignal): Promise<ReadCard> {
  const { url } = peer;
  const fetch = fetchAbout(reach, url);
  const key = `${reach.context.session.tenant} ${url}`;
  const wanted = { url, what: "its card", bytesMax: limits.cardBytesMax, known: cache.get(key) };
  const document = await readDocument(fetch, wanted, signal);
  const { data: summary, error } = cardSummary.safeParse(document.json);
  if (error) throw new Unacceptable(`its card is malformed: ${describeProblem(error, "the card")}`);
  const card = cardOf(document.json);
  await requireSigned({ fetch, signal }, peer, document.json, card);
  if (document.etag) cache.set(key, document);
  return { card, summary };
}

function cardOf(json: unknown): AgentCard {
  try {
    if (isJsonObject(json) && Array.isArray(json.supportedInterfaces)) return AgentCard.fromJSON(json);
    const card = new DefaultAgentCardResolver({ legacyCompat: { enabled: true } }).normalizeAgentCard(json);
    if (!card.supportedInterfaces) throw new Error("it names no interface");
    // The signature of a 0.3 card is over a form that the SDK cannot give.
    return { ...card, signatures: [] };
  } catch (error) {
    throw new Unacceptable(`its card is malformed: ${messageOf(error)}`);
  }
}

/** What a thread logs before a step. */
export async function readCards(reach: Reach, cache: CardCache): Promise<Aside[]> {
  const { state, signal } = reach.context;
  const warnings: Aside[] = [];
  const readings = await Promise.all(
    cardsDue(state).map(async (agent): Promise<[string, CardReading][]> => {
      const { name, url } = agent;
      const kept = keptCard(state, agent);
      try {
        const { summary: card } = await readCard(reach, cache, agent, signal);
        return isDeepStrictEqual(kept?.card, card) && !kept?.problem ? [] : [[name, { url, card }]];
      } catch (error) {
        const problem = excerpt(messageOf(error));
        const message = `The remote agent ${name} cannot be used: ${problem}.`;
        const warning = { type: "unknown_error", cause: "remote_agent_unusable", message } as const;
        if (problem !== kept?.problem) warnings.push({ type: "session.warned", warning });
        return [[name, { url, problem }]];
      }
    }),
  );
  return [
    ...warnings,
    { type: "cards.read", cards: Object.fromEntries(readings.flat()), egress: reach.trail.records() },
  ];
}
