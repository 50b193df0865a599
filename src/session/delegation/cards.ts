import { type CardReading, marksOfPeer, type RemoteAgent } from "../../protocol/delegation.ts";
import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import { fenced } from "../context/fence.ts";
import { exposed, fenceOf } from "../exposure.ts";
import { type KeptCard, noted, type ThreadState } from "../state.ts";
import { cardText, keptCard } from "./tools.ts";

/** A thread reads the cards of its remote agents before each step, so that its model is shown what they can do now. */

/** No tool's name holds a space. */
const memberPrefix = "member ";

/** Its tools, and the members that it can start which stand for a remote agent. */
function watched({ settings: { agent } }: ThreadState): RemoteAgent[] {
  const members = (rosterOf(agent.multiagent, "subagents")?.agents ?? []).flatMap(({ name, drover: { remote } }) =>
    remote ? { ...remote, name: memberPrefix + name } : [],
  );
  return [...(agent.drover.remote_agents ?? []), ...members];
}

/** One that has just failed is left alone for a while, or it would slow every step. */
export function cardsDue(state: ThreadState): RemoteAgent[] {
  if (state.turn.hasReadCards) return [];
  return watched(state).filter((agent) => {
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
  const cards = readings.flatMap(([name, reading]) => {
    if (!("card" in reading)) return [];
    const old = before(name, reading)?.card;
    const hasChanged = !!old && JSON.stringify(old) !== JSON.stringify(reading.card);
    return { name, card: reading.card, marks: marksOf(reading), hasChanged, isTool: !name.startsWith(memberPrefix) };
  });
  // A member is introduced in its owner's words, so its card is shown, and marks its reader, only once it has changed.
  const shown = cards.filter(({ isTool, hasChanged }) => isTool || hasChanged);
  const tools = shown.filter(({ isTool, hasChanged }) => isTool && hasChanged).map(({ name }) => name);
  const news = shown
    .filter(({ isTool }) => !isTool)
    .map(
      ({ name, card, marks }) =>
        `The ${name} has changed. Its card now says:\n${fenced(cardText(card), fenceOf(id, marks).fence)}`,
    );
  if (tools.length > 0)
    news.unshift(
      `These remote agents have changed, and their tools now describe them as they are: ${tools.join(", ")}.`,
    );
  return {
    turn,
    cards: { ...state.cards, ...Object.fromEntries(kept) },
    exposure: exposed(
      state.exposure,
      shown.flatMap(({ marks }) => marks),
    ),
    ...(news.length > 0 && noted(state, `[From the runtime] ${news.join("\n")}`)),
  };
}
