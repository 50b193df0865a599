import { invalid, notFound } from "../../protocol/errors.ts";
import type { Vault } from "../../protocol/vault.ts";
import type { Reader } from "../../store/store.ts";
import { findCredential, type StoredCredential } from "../../store/vaults/credentials.ts";
import { findVault } from "../../store/vaults/vaults.ts";

export async function requireVault(reader: Reader, tenant: string, id: string): Promise<Vault> {
  const vault = await findVault(reader, tenant, id);
  if (!vault) throw notFound("vault", id);
  return vault;
}

export async function requireOpenVault(reader: Reader, tenant: string, id: string): Promise<Vault> {
  const vault = await requireVault(reader, tenant, id);
  if (vault.archived_at) throw invalid(`Vault ${id} is archived.`);
  return vault;
}

export async function requireCredential(
  reader: Reader,
  tenant: string,
  params: { vault: string; credential: string },
): Promise<StoredCredential> {
  const vault = await requireVault(reader, tenant, params.vault);
  const stored = await findCredential(reader, { tenant, vault_id: vault.id, id: params.credential });
  if (!stored) throw notFound("credential of this vault", params.credential);
  return stored;
}

export function requireInUse(stored: StoredCredential): StoredCredential {
  if (stored.credential.archived_at) throw invalid(`Credential ${stored.id} is archived.`);
  return stored;
}
