import { type CardReading, marksOfPeer, type RemoteAgent } from "../../protocol/delegation.ts";
import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { exposed, fenceOf } from "../exposure.ts";
import { type KeptCard, noted, type ThreadState } from "../state.ts";
import { keptCard } from "./tools.ts";

/** A thread reads the cards of its remote agents before each step, so that its model is shown what they can do now. */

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
