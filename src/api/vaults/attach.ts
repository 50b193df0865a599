import { invalid } from "../../protocol/errors.ts";
import { overlap } from "../../protocol/files.ts";
import { newId, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { mountPath, type RepositoryResource, repositoryName } from "../../protocol/repository.ts";
import { guestPaths } from "../../protocol/sandbox.ts";
import type { ResourceParams } from "../../protocol/session.ts";
import type { Settings } from "../../protocol/settings.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Transaction } from "../../store/store.ts";
import { requireEndUser } from "../identity/attaching.ts";
import type { Services } from "../route.ts";
import { requireVault } from "./lookup.ts";

export interface Attaching {
  readonly session: SessionRef;
  readonly endUser: string | null;
  readonly vaultIds: readonly string[];
  readonly resources: readonly ResourceParams[];
  readonly now: number;
}

/** Checks a new session's vaults, and seals its repositories' tokens. */
export async function attachCredentials(
  tx: Transaction,
  { vaults }: Pick<Services, "vaults">,
  attaching: Attaching,
): Promise<Pick<Settings, "vault_ids" | "repositories">> {
  const vault_ids = await checkVaults(tx, attaching);
  const repositories = repositoriesOf(attaching);
  for (const { resource, token } of repositories)
    if (token) await vaults.safe.saveToken(tx, attaching.session, resource.id, token);
  return { vault_ids, repositories: repositories.map(({ resource }) => resource) };
}

async function checkVaults(tx: Transaction, { session, endUser, vaultIds }: Attaching): Promise<string[]> {
  const ids = [...new Set(vaultIds)];
  // Sorted, so that two sessions lock the same vaults in the same order.
  for (const id of ids.toSorted()) {
    const { archived_at, drover } = await requireVault(tx, session.tenant, id);
    const field = `vault_ids[${vaultIds.indexOf(id)}]`;
    if (archived_at) throw invalid(`${field}: vault ${id} is archived`, "vault_archived");
    requireEndUser(drover.end_user, endUser, `${field}: vault ${id}`);
  }
  return ids;
}

function repositoriesOf({ resources, now }: Attaching) {
  const found: { resource: RepositoryResource; token: string | null | undefined }[] = [];
  for (const [index, params] of resources.entries()) {
    if (params.type !== "github_repository") continue;
    if (found.length === limits.repositoriesPerSessionMax)
      throw invalid(`resources: holds over ${limits.repositoriesPerSessionMax} repositories`);
    const { type, url, checkout = null } = params;
    const name = repositoryName(url);
    const mount_path =
      params.mount_path ?? mountPath.safeParse(`${guestPaths.workspace}/${name.split("/").at(-1)}`).data;
    if (!mount_path) throw invalid(`resources[${index}].mount_path: is required, as the URL gives no folder's name`);
    // The proxy knows a repository by its URL, and could not tell whose token and branches were meant.
    if (found.some(({ resource }) => repositoryName(resource.url).toLowerCase() === name.toLowerCase()))
      throw invalid(`resources[${index}]: names ${name} a second time`);
    const other = found.find(({ resource }) => overlap(resource.mount_path, mount_path));
    if (other)
      throw invalid(`resources[${index}].mount_path: ${mount_path} conflicts with ${other.resource.mount_path}`);
    const drover = { branches: params.drover?.branches ?? null };
    const times = { created_at: timestamp(now), updated_at: timestamp(now) };
    const resource = { type, id: newId("sesrsc"), url, mount_path, checkout, drover, ...times };
    found.push({ resource, token: params.authorization_token });
  }
  return found;
}
