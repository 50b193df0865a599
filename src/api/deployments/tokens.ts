import { repositoryName } from "../../protocol/repository.ts";
import type { ResourceParams } from "../../protocol/session.ts";
import type { DeploymentRecord, DeploymentRef } from "../../store/deployments/deployments.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { dropSecretsOf } from "../../store/vaults/vaults.ts";
import type { Safe } from "../../vault/safe.ts";

/** A deployment holds its repositories' tokens as a session does. Each seal is bound to it and to one repository. */

const tokenId = ({ id }: DeploymentRef, url: string) => `${id} ${repositoryName(url)}`;

export async function replaceTokens(
  tx: Transaction,
  safe: Safe,
  ref: DeploymentRef,
  resources: readonly ResourceParams[],
): Promise<void> {
  await dropSecretsOf(tx, ref);
  for (const resource of resources)
    if (resource.type === "github_repository" && resource.authorization_token)
      await safe.saveToken(tx, ref, tokenId(ref, resource.url), resource.authorization_token);
}

export async function resourcesWithTokens(
  reader: Reader,
  safe: Safe,
  record: DeploymentRecord,
): Promise<ResourceParams[]> {
  const tokens = await safe.tokens(reader, record);
  return record.deployment.resources.map((resource) =>
    resource.type === "github_repository"
      ? { ...resource, authorization_token: tokens[tokenId(record, resource.url)] }
      : resource,
  );
}
