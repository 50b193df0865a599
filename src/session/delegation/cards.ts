import { type CardReading, type CardSummary, marksOfPeer, type RemoteAgent } from "../../protocol/delegation.ts";
import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { fenced } from "../context/fence.ts";
import { exposed, fenceOf } from "../exposure.ts";
import { type Fence, noted, type ThreadState } from "../state.ts";
import type { Tool } from "../tools/tool.ts";
import { remoteAgentsOf } from "./tools.ts";

/** A thread reads the cards of its remote agents before each step, so that its model is shown what they can do now. */

export interface KeptCard {
  readonly url: string;
  /** The last good one. It stays while its agent is down, so that the prompt does. */
  readonly card?: CardSummary;
  readonly fence?: Fence;
  readonly problem?: string;
  /** When it was last found to have that problem. */
  readonly failedAt?: number;
}

export function keptCard({ cards }: Pick<ThreadState, "cards">, { name, url }: RemoteAgent): KeptCard | undefined {
  return Object.hasOwn(cards, name) && cards[name]?.url === url ? cards[name] : undefined;
}

/** One that has just failed is left alone for a while, or it would slow every step. */
export function cardsDue(state: ThreadState): RemoteAgent[] {
  if (state.turn.hasReadCards) return [];
  return (state.settings.agent.drover.remote_agents ?? []).filter((agent) => {
    const failedAt = keptCard(state, agent)?.failedAt ?? -Infinity;
    const isResting = state.turn.steps > 0 && state.at < failedAt + limits.cardRetryMs;
    return agent.enabled !== false && !agent.description && !isResting;
  });
}

export function cardsRead(state: ThreadState, id: string, fact: FactOf<"cards.read">): Partial<ThreadState> {
  const turn = { ...state.turn, hasReadCards: true };
  const readings = Object.entries(fact.cards);
  if (readings.length === 0) return { turn };
  const marksOf = ({ url }: CardReading) => marksOfPeer(url, state.settings.agent.drover.trusted_sources);
  const before = (name: string, { url }: CardReading) => keptCard(state, { name, url });
  const kept = readings.map(([name, reading]): [string, KeptCard] => {
    const old = before(name, reading);
    if ("problem" in reading) return [name, { ...old, ...reading, failedAt: state.at }];
    const isSame = JSON.stringify(old?.card) === JSON.stringify(reading.card);
    return [name, { ...reading, fence: isSame ? old?.fence : fenceOf(id, marksOf(reading)).fence }];
  });
  const changed = readings.flatMap(([name, reading]) => {
    const old = before(name, reading)?.card;
    return old && "card" in reading && JSON.stringify(old) !== JSON.stringify(reading.card) ? name : [];
  });
  const marks = readings.flatMap(([, reading]) => ("card" in reading ? marksOf(reading) : []));
  const note = `[From the runtime] These remote agents have changed, and their tools now describe them as they are: ${changed.join(", ")}.`;
  return {
    turn,
    cards: { ...state.cards, ...Object.fromEntries(kept) },
    exposure: exposed(state.exposure, marks),
    ...(changed.length > 0 && noted(state, note)),
  };
}

/** The tool of a remote agent, with what its card says. */
export function withCard(state: ThreadState, tool: Tool): Tool {
  const agent = tool.runner === "a2a" && remoteAgentsOf(state.settings.agent).find(({ name }) => name === tool.name);
  const { card, fence } = (agent && !agent.description && keptCard(state, agent)) || {};
  return card ? { ...tool, description: `${tool.description} Its card says:\n${fenced(cardText(card), fence)}` } : tool;
}

function cardText({ name, version, description, skills }: CardSummary): string {
  const lines = skills.map((skill) => `- ${skill.name || skill.id}: ${skill.description}`);
  return clip([`${name}, version ${version}: ${description}`, ...lines].join("\n"), limits.cardShownCharsMax);
}
