// Nothing here runs. The type checker fails if a vault's reply stops fitting the types of either SDK generation.
import type Current from "@anthropic-ai/sdk";
import type Older from "anthropic-sdk-0";
import type { RepositoryResource } from "../../src/protocol/repository.ts";
import type { Credential, Validation, Vault } from "../../src/protocol/vault.ts";

type Fits<Ours extends Theirs, Theirs> = Ours;

export type Checked = [
  Fits<Vault, Current.Beta.BetaManagedAgentsVault>,
  Fits<Vault, Older.Beta.BetaManagedAgentsVault>,
  Fits<Credential, Current.Beta.Vaults.BetaManagedAgentsCredential>,
  Fits<Credential, Older.Beta.Vaults.BetaManagedAgentsCredential>,
  Fits<Validation, Current.Beta.Vaults.BetaManagedAgentsCredentialValidation>,
  Fits<RepositoryResource, Current.Beta.Sessions.BetaManagedAgentsGitHubRepositoryResource>,
  Fits<RepositoryResource, Older.Beta.Sessions.BetaManagedAgentsGitHubRepositoryResource>,
];
