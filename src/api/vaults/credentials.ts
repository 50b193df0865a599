import { ApiError, invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import {
  type Auth,
  type Credential,
  credentialCreate,
  credentialUpdate,
  type Validation,
} from "../../protocol/vault.ts";
import type { Transaction } from "../../store/store.ts";
import {
  activeCredentials,
  deleteCredential,
  listCredentials,
  type StoredCredential,
  saveCredential,
  setLease,
} from "../../store/vaults/credentials.ts";
import { newAuth, updatedAuth } from "../../vault/auth.ts";
import { subjectOf } from "../../vault/match.ts";
import { asArchived, mergeMetadata } from "../managed/normalise.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { requireCredential, requireInUse, requireOpenVault, requireVault } from "./lookup.ts";

/** The record stays, and its secrets go. */
export async function archiveCredential(tx: Transaction, stored: StoredCredential, now: number): Promise<Credential> {
  const archived = asArchived(stored.credential, now);
  await saveCredential(tx, stored.tenant, archived, null);
  return archived;
}

function requireRoom(others: readonly StoredCredential[], auth: Auth): void {
  const twin = others.find(({ credential }) => subjectOf(credential.auth) === subjectOf(auth));
  const key = auth.type === "environment_variable" ? "secret_name" : "mcp_server_url";
  if (twin) throw new ApiError(409, `auth.${key}: credential ${twin.id} of this vault has it. Update or archive that.`);
  if (others.length >= limits.credentialsPerVaultMax)
    throw invalid(`A vault holds at most ${limits.credentialsPerVaultMax} credentials that are not archived.`);
}

export const credentialRoutes = [
  route({
    method: "POST",
    path: "/v1/vaults/:vault/credentials",
    summary: "Add a credential",
    body: credentialCreate,
    async change({ vaults, tenant, params, body, now }, tx) {
      const vault = await requireOpenVault(tx, tenant, params.vault);
      const { auth, secrets } = newAuth(body.auth, now);
      requireRoom(await activeCredentials(tx, tenant, [vault.id]), auth);
      const credential: Credential = {
        type: "vault_credential",
        id: newId("vcrd"),
        vault_id: vault.id,
        display_name: body.display_name || null,
        auth,
        metadata: body.metadata ?? {},
        created_at: timestamp(now),
        updated_at: timestamp(now),
        archived_at: null,
      };
      await vaults.safe.save(tx, tenant, credential, secrets);
      return credential;
    },
  }),
  route({
    method: "GET",
    path: "/v1/vaults/:vault/credentials",
    summary: "List a vault's credentials, without their secrets",
    query: byAgeQuery,
    async handle({ store, tenant, params, query }) {
      const { id } = await requireVault(store, tenant, params.vault);
      return pageByAge(query, (listing) => listCredentials(store, tenant, id, listing));
    },
  }),
  route({
    method: "GET",
    path: "/v1/vaults/:vault/credentials/:credential",
    summary: "Get a credential, without its secret",
    handle: async ({ store, tenant, params }) => (await requireCredential(store, tenant, params)).credential,
  }),
  route({
    method: "POST",
    path: "/v1/vaults/:vault/credentials/:credential",
    summary: "Update a credential",
    body: credentialUpdate,
    async change({ vaults, tenant, params, body, now }, tx) {
      const stored = await vaults.safe.open(tx, requireInUse(await requireCredential(tx, tenant, params)));
      const { credential: before } = stored;
      const present = { auth: before.auth, secrets: stored.secrets };
      const { auth, secrets } = body.auth ? updatedAuth(present, body.auth, now) : present;
      const updated: Credential = {
        ...before,
        auth,
        display_name: body.display_name === undefined ? before.display_name : body.display_name,
        metadata: mergeMetadata(before.metadata, body.metadata),
        updated_at: timestamp(now),
      };
      await vaults.safe.save(tx, tenant, updated, secrets);
      // What made the last refresh fail may have been mended.
      if (body.auth && !stored.refresher) await setLease(tx, stored, { refresher: null, refresh_after: 0 });
      return updated;
    },
  }),
  route({
    method: "POST",
    path: "/v1/vaults/:vault/credentials/:credential/archive",
    summary: "Archive a credential",
    change: async ({ tenant, params, now }, tx) =>
      archiveCredential(tx, await requireCredential(tx, tenant, params), now),
  }),
  route({
    method: "DELETE",
    path: "/v1/vaults/:vault/credentials/:credential",
    summary: "Delete a credential",
    async change({ tenant, params }, tx) {
      const stored = await requireCredential(tx, tenant, params);
      await deleteCredential(tx, stored);
      return { type: "vault_credential_deleted", id: stored.id, vault_credential_id: stored.id };
    },
  }),
  route({
    method: "POST",
    path: "/v1/vaults/:vault/credentials/:credential/mcp_oauth_validate",
    summary: "Try an OAuth credential against its MCP server",
    async handle({ store, vaults, tenant, params, now }): Promise<Validation> {
      const stored = requireInUse(await requireCredential(store, tenant, params));
      const { id, vault_id, auth } = stored.credential;
      if (auth.type !== "mcp_oauth")
        throw invalid(`Credential ${id} is of the type "${auth.type}", and not "mcp_oauth".`);
      return {
        type: "vault_credential_validation",
        credential_id: id,
        vault_id,
        has_refresh_token: auth.refresh !== null,
        ...(await vaults.validate(await vaults.safe.open(store, stored), auth.mcp_server_url)),
        validated_at: timestamp(now),
      };
    },
  }),
];
