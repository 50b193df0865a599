import { endUser } from "../../protocol/fields.ts";
import { newId } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import { type Vault, vaultCreate, vaultUpdate } from "../../protocol/vault.ts";
import { activeCredentials } from "../../store/vaults/credentials.ts";
import { deleteVault, listVaults, saveVault } from "../../store/vaults/vaults.ts";
import { asArchived, mergeMetadata } from "../managed/normalise.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { archiveCredential } from "./credentials.ts";
import { requireOpenVault, requireVault } from "./lookup.ts";

export const ownRoutes = [
  route({
    method: "POST",
    path: "/v1/vaults",
    summary: "Create a vault",
    body: vaultCreate,
    async change({ tenant, body, now }, tx) {
      const vault: Vault = {
        type: "vault",
        id: newId("vlt"),
        display_name: body.display_name,
        metadata: body.metadata ?? {},
        drover: { end_user: body.drover?.end_user ?? null },
        created_at: timestamp(now),
        updated_at: timestamp(now),
        archived_at: null,
      };
      await saveVault(tx, tenant, vault);
      return vault;
    },
  }),
  route({
    method: "GET",
    path: "/v1/vaults",
    summary: "List vaults",
    query: byAgeQuery.extend({ end_user: endUser.optional() }),
    handle: ({ store, tenant, query }) =>
      pageByAge(query, (listing) => listVaults(store, tenant, query.end_user, listing)),
  }),
  route({
    method: "GET",
    path: "/v1/vaults/:vault",
    summary: "Get a vault",
    handle: ({ store, tenant, params }) => requireVault(store, tenant, params.vault),
  }),
  route({
    method: "POST",
    path: "/v1/vaults/:vault",
    summary: "Update a vault",
    body: vaultUpdate,
    async change({ tenant, params, body, now }, tx) {
      const before = await requireOpenVault(tx, tenant, params.vault);
      const updated: Vault = {
        ...before,
        display_name: body.display_name ?? before.display_name,
        metadata: mergeMetadata(before.metadata, body.metadata),
        updated_at: timestamp(now),
      };
      await saveVault(tx, tenant, updated);
      return updated;
    },
  }),
  route({
    method: "POST",
    path: "/v1/vaults/:vault/archive",
    summary: "Archive a vault",
    async change({ tenant, params, now }, tx) {
      const archived = asArchived(await requireVault(tx, tenant, params.vault), now);
      await saveVault(tx, tenant, archived);
      for (const stored of await activeCredentials(tx, tenant, [archived.id])) await archiveCredential(tx, stored, now);
      return archived;
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/vaults/:vault",
    summary: "Delete a vault, with its credentials",
    async change({ tenant, params }, tx) {
      const { id } = await requireVault(tx, tenant, params.vault);
      await deleteVault(tx, tenant, id);
      return { type: "vault_deleted", id, vault_id: id };
    },
  }),
];
