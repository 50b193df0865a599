import { z } from "zod";
import type { AgentCard } from "../../protocol/a2a/wire.ts";
import type { Agent } from "../../protocol/agent.ts";
import { defaultTenant, idPattern } from "../../protocol/ids.ts";
import { listPublished } from "../../store/catalog.ts";
import { findTenant } from "../../store/identity/tenants.ts";
import { publicationOf } from "../invocations/published.ts";
import { id } from "../query.ts";
import type { Services } from "../route.ts";
import { type CardReader, publishedCard } from "./cards.ts";

export const directoryQuery = z.object({ skill: z.string().max(256).optional(), tenant: id.optional() });

/** Each word of `skill` must be in the card's name or description, or in one of its skills. */
export async function directoryOf(reader: CardReader, tenant: string, agents: readonly Agent[], skill = "") {
  const words = skill.toLowerCase().split(/\s+/);
  const found: { url: string; card: AgentCard }[] = [];
  for (const agent of agents) {
    const { url, card } = await publishedCard(reader, tenant, agent);
    const about = card.skills.flatMap((each) => [each.id, each.name, each.description, ...each.tags]);
    const text = [card.name, card.description, ...about].join(" ").toLowerCase();
    if (words.every((word) => text.includes(word))) found.push({ url, card });
  }
  return { agents: found };
}

/** The agents whose cards need no key. */
export async function publicAgents({ store }: Pick<Services, "store">, which: { tenant?: string; id?: string }) {
  const found: { tenant: string; agent: Agent }[] = [];
  for (const each of await listPublished(store, which))
    if (publicationOf(each.agent)?.public_card && !(await findTenant(store, each.tenant))?.archived_at)
      found.push(each);
  return found;
}

/** With no key to name a tenant, the id must. One that several tenants have, as a starter's is, means the default one's. */
export async function findPublic(services: Pick<Services, "store">, agentId: string) {
  const found = idPattern.test(agentId) ? await publicAgents(services, { id: agentId }) : [];
  return found.length === 1 ? found[0] : found.find(({ tenant }) => tenant === defaultTenant);
}
