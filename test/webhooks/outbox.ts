import { join } from "node:path";
import { expect } from "vitest";
import { Courier } from "../../src/jobs/webhooks/courier.ts";
import { newId } from "../../src/protocol/ids.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { scratchFolder } from "../support/processes.ts";
import { newMasterKey } from "../vault/nodes.ts";

/** The outbox in this process, on a node of `startNode`. */

export const env = { DROVER_MASTER_KEY: newMasterKey() };
export const everything = { limit: 100, order: "asc", created: {}, includeArchived: true };
export const newSecret = () => `whsec_${newMasterKey()}`;
export const created = () => ({ type: "agent.created", id: newId("agent") });
export const fresh = () => openSqlite(join(scratchFolder(), "test.sqlite"));

export async function register({ store, vaults }, url, more = {}, secrets = [newSecret()]) {
  const { tenant = "default", ...terms } = more;
  const at = new Date().toISOString();
  const endpoint = {
    id: newId("whk"),
    url,
    event_types: null,
    enabled: true,
    created_at: at,
    updated_at: at,
    ...terms,
  };
  await store.transaction((tx) => vaults.safe.saveEndpoint(tx, tenant, endpoint, secrets));
  return { tenant, id: endpoint.id };
}

export function startCourier({ store, guarded, vaults, clock }) {
  const report = (error) => expect.soft(error).toBeUndefined();
  return Courier.start({ store, guarded, safe: vaults.safe, now: () => Date.now() + clock.aheadMs, report });
}
