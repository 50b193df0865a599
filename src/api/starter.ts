import type { Models } from "../models/models.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { starterAgent, starterEnvironment, starterIds } from "../protocol/starter.ts";
import { listResources, saveAgentVersion, saveResource } from "../store/catalog.ts";
import type { Store } from "../store/store.ts";
import { newAgent } from "./managed/agents.ts";
import { newEnvironment } from "./managed/environments.ts";

/** Gives an empty store an agent and an environment. Agents cannot be deleted, so this happens once. */
export function addStarters(store: Store, models: Models, now: number): Promise<void> {
  return store.transaction(async (tx) => {
    const any = { limit: 1, order: "asc", created: {}, includeArchived: true } as const;
    if ((await listResources(tx, "agents", defaultTenant, any)).length > 0) return;
    await saveAgentVersion(tx, defaultTenant, { ...newAgent(starterAgent, models, now), id: starterIds.agent });
    await saveResource(tx, "environments", defaultTenant, {
      ...newEnvironment(starterEnvironment, now),
      id: starterIds.environment,
    });
  });
}
