import type { Models } from "../models/models.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { starterAgent, starterEnvironment, starterIds } from "../protocol/starter.ts";
import { findResource, saveAgentVersion, saveResource } from "../store/catalog.ts";
import { insertTenant } from "../store/identity/tenants.ts";
import type { Store, Transaction } from "../store/store.ts";
import type { TenantRow } from "../store/tables/identity.ts";
import { newAgent } from "./managed/agents.ts";
import { newEnvironment } from "./managed/environments.ts";

/** Makes a tenant, with an agent and an environment. Returns false if its id is taken. */
export async function foundTenant(tx: Transaction, tenant: TenantRow, models: Models): Promise<boolean> {
  const { id, created_at: now } = tenant;
  if (!(await insertTenant(tx, tenant))) return false;
  // In an older data folder, the default tenant had its starters before it had a row.
  if (await findResource(tx, "agents", id, starterIds.agent)) return true;
  await saveAgentVersion(tx, id, { ...newAgent(starterAgent, models, now), id: starterIds.agent });
  await saveResource(tx, "environments", id, {
    ...newEnvironment(starterEnvironment, now),
    id: starterIds.environment,
  });
  return true;
}

/** Gives an empty store its default tenant. */
export async function addStarters(store: Store, models: Models, now: number): Promise<void> {
  const tenant = { id: defaultTenant, name: "Default", created_at: now, archived_at: null };
  await store.transaction((tx) => foundTenant(tx, tenant, models));
}
