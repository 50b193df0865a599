import { z } from "zod";
import { errorResult, textResult } from "../../protocol/content.ts";
import { type CardSummary, marksOfPeer, type Peer } from "../../protocol/delegation.ts";
import { causeOf, describeProblem } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { excerpt } from "../outward.ts";
import { rank } from "../search/rank.ts";
import type { CallEnd } from "../source.ts";
import { cardSummary } from "./card.ts";
import { Declined, Unacceptable } from "./failures.ts";
import { fetchAbout, type Reach, readDocument } from "./http.ts";
import type { Job } from "./job.ts";

/** The agent's `agent_directories`. Each is read when it is needed, and one that fails costs only its own agents. */

interface Listed {
  /** With the keys that its directory's cards must be signed by. */
  readonly peer: Peer;
  readonly card: CardSummary;
}

const directory = z.object({ agents: z.array(z.unknown()) });
const item = z.object({ url: z.url({ protocol: /^https?$/ }).max(2048), card: cardSummary });

async function readDirectory(reach: Reach, { url, jwks }: Peer): Promise<Listed[]> {
  const wanted = { url, what: "it", bytesMax: limits.directoryBytesMax };
  const { json } = await readDocument(fetchAbout(reach, url), wanted, reach.context.signal);
  const { data, error } = directory.safeParse(json);
  if (error) throw new Unacceptable(describeProblem(error, "its list"));
  const items = data.agents.flatMap((each) => item.safeParse(each).data ?? []);
  return items.map(({ url, card }) => ({ peer: { url, jwks }, card }));
}

function directoriesOf({ context }: Reach): Peer[] {
  return context.state.settings.agent.drover.agent_directories ?? [];
}

/** In the order of the directories. An agent that several list is held to the keys of the first. */
async function readDirectories(reach: Reach): Promise<{ listed: Listed[]; problems: string[] }> {
  const problems: string[] = [];
  const failed = (directory: Peer) => (error: unknown) => {
    problems.push(`the directory ${directory.url} failed: ${excerpt(causeOf(error))}`);
    return [];
  };
  const lists = await Promise.all(directoriesOf(reach).map((each) => readDirectory(reach, each).catch(failed(each))));
  const byUrl = Map.groupBy(lists.flat(), ({ peer }) => peer.url);
  return { listed: [...byUrl.values()].flatMap((same) => same.slice(0, 1)), problems };
}

export function hasSkill({ skills }: CardSummary, skill: string): boolean {
  const wanted = skill.toLowerCase();
  return skills.some(({ id, name, tags }) => [id, name, ...tags].some((each) => each.toLowerCase() === wanted));
}

async function chosen(job: Job, fits: (listed: Listed) => boolean, lack: string): Promise<[Peer, ...Peer[]]> {
  for (const directory of directoriesOf(job)) job.exposeTo(directory);
  const { listed, problems } = await readDirectories(job);
  const [first, ...others] = listed.filter(fits).map(({ peer }) => peer);
  if (!first) throw new Declined([`no directory lists ${lack}`, ...problems].join("; "));
  return [first, ...others];
}

export function peersWithSkill(job: Job, skill: string): Promise<Peer[]> {
  return chosen(job, ({ card }) => hasSkill(card, skill), `an agent with the skill ${skill}`);
}

/** A model can name any address, and reaches only those that a directory lists. */
export async function listedPeer(job: Job, url: string | undefined): Promise<Peer> {
  const [peer] = await chosen(job, (listed) => listed.peer.url === url, "that agent");
  return peer;
}

export async function findAgents(reach: Reach, skill: string): Promise<CallEnd> {
  const { listed, problems } = await readDirectories(reach);
  const searchable = listed.map(({ peer, card }) => ({
    name: card.skills.flatMap(({ id, name, tags }) => [id, name, ...tags]).join(" "),
    description: [card.name, card.description, ...card.skills.map(({ description }) => description)].join(" "),
    shown: { url: peer.url, ...card, skills: card.skills.slice(0, limits.agentsFoundMax).map(brief) },
  }));
  const agents = rank(searchable, skill)
    .slice(0, limits.agentsFoundMax)
    .map(({ shown }) => shown);
  const directories = directoriesOf(reach);
  const result =
    problems.length === directories.length
      ? errorResult(`The search failed: ${problems.join("; ")}.`)
      : textResult(JSON.stringify({ agents, ...(problems.length > 0 && { problems }) }));
  const { trusted_sources } = reach.context.state.settings.agent.drover;
  const marks = directories.flatMap(({ url }) => marksOfPeer(url, trusted_sources));
  return { ...result, marks, egress: reach.trail.records() };
}

function brief({ id, name, description }: CardSummary["skills"][number]) {
  return { id, name, description: excerpt(description, 300) };
}
