import { digestOf } from "../../blobs/blobs.ts";
import type { Agent } from "../../protocol/agent.ts";
import type { Entry } from "../../protocol/entries.ts";
import type { AbilitiesChange } from "../../protocol/invocation.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { SessionState } from "../../session/state.ts";
import { findLocked } from "../locks.ts";
import type { Reader, Transaction } from "../store.ts";

/** What a published agent's card says beyond the agent's own definition. Its callers' sessions teach it. */
export interface Abilities {
  /** The agent's. */
  readonly version: number;
  /** Counts the changes since that version. */
  readonly revision: number;
  readonly changed: AbilitiesChange;
  /** The tools that each MCP server last listed. `digest` covers their descriptions and schemas too. */
  readonly lists: readonly { readonly server: string; readonly tools: string[]; readonly digest: string }[];
  /** The digest of its functions' definitions. */
  readonly functions?: string;
}

export function cardVersionOf({ version, revision }: Pick<Abilities, "version" | "revision">): string {
  return `${version}.${revision}.0`;
}

/** Given a transaction, it locks the row. */
export async function findAbilities(reader: Reader | Transaction, tenant: string, agent_id: string) {
  const query = reader.db
    .selectFrom("abilities")
    .select("body")
    .where((row) => row.and({ tenant, agent_id }));
  const row = await findLocked(reader, query);
  return row && (JSON.parse(row.body) as Abilities);
}

async function saveAbilities(tx: Transaction, tenant: string, agent_id: string, abilities: Abilities): Promise<void> {
  const changing = { card_version: cardVersionOf(abilities), body: JSON.stringify(abilities) };
  await tx.db
    .insertInto("abilities")
    .values({ tenant, agent_id, ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "agent_id"]).doUpdateSet(changing))
    .execute();
  tx.afterCommit(() => tx.store.signals.emit("abilities"));
}

export async function noteVersion(tx: Transaction, tenant: string, { id, version, drover }: Agent): Promise<void> {
  const before = await findAbilities(tx, tenant, id);
  if (before || drover.publish)
    await saveAbilities(tx, tenant, id, { lists: [], ...before, version, revision: 0, changed: "version" });
}

/** For a change that is in no session's log. */
export async function noteChange(tx: Transaction, tenant: string, agentId: string, changed: AbilitiesChange) {
  const before = await findAbilities(tx, tenant, agentId);
  if (before) await saveAbilities(tx, tenant, agentId, revised(before, changed));
}

function revised(before: Abilities, changed: AbilitiesChange, more?: Partial<Abilities>): Abilities {
  return { ...before, ...more, revision: before.revision + 1, changed };
}

/** Whether a caller's session is one that the card describes. The others have their own version, vaults or tools. */
export function isAsPublished({ instance_id, is_direct, forked_from }: Settings): boolean {
  return !instance_id && !is_direct && !forked_from;
}

/** Learns from the entries of a caller's session, unless that runs an older version of the agent. */
export async function noteEntries(tx: Transaction, tenant: string, entries: readonly Entry[], state: SessionState) {
  const telling = entries.filter((entry) => entry.thread === state.primary && tellsOfAbilities(entry));
  if (telling.length === 0 || !isAsPublished(state.settings)) return;
  const { id, version } = state.settings.agent;
  const before = await findAbilities(tx, tenant, id);
  if (before?.version !== version) return;
  const after = telling.reduce(abilitiesAfter, before);
  if (after !== before) await saveAbilities(tx, tenant, id, after);
}

function tellsOfAbilities({ fact }: Entry): boolean {
  if (fact.type === "session.updated") return "agent" in fact.settings;
  if (fact.type === "access.granted") return fact.grant.type !== "write";
  return fact.type === "tools.defined" || (fact.type === "tools.listed" && Object.keys(fact.lists).length > 0);
}

function abilitiesAfter(before: Abilities, { fact }: Entry): Abilities {
  if (fact.type === "tools.defined") {
    const functions = digestOf(JSON.stringify(fact.tools));
    // The first session only says what the card has said all along.
    if (before.functions === undefined) return { ...before, functions };
    return functions === before.functions ? before : revised(before, "tools", { functions });
  }
  if (fact.type !== "tools.listed") return revised(before, fact.type === "access.granted" ? "grant" : "tools");
  const news = Object.entries(fact.lists)
    .map(([server, tools]) => ({
      server,
      tools: tools.map(({ remote_name }) => remote_name),
      digest: digestOf(JSON.stringify(tools)),
    }))
    .filter((list) => !before.lists.some(({ server, digest }) => server === list.server && digest === list.digest));
  const kept = before.lists.filter((list) => !news.some(({ server }) => server === list.server));
  return news.length > 0 ? revised(before, "tools", { lists: [...kept, ...news] }) : before;
}
