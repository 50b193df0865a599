export const vaultLimits = {
  // Vaults
  credentialsPerVaultMax: 20,
  credentialHostsMax: 16,
  secretCharsMax: 16_384,
  secretsRememberedMax: 2000,
  refreshAheadMs: 30_000,
  refreshMs: 15_000,
  refreshLeaseMs: 30_000,
  refreshPollMs: 50,
  refreshWaitMs: 60_000,
  refreshPauseMs: 5000,
  credentialProbeMs: 15_000,
  tokenReplyBytesMax: 256 * 1024,
  shownReplyCharsMax: 4096,
  // Repositories
  repositoriesPerSessionMax: 16,
  branchPatternsMax: 32,
  cloneMs: 600_000,
  cloneAttempts: 3,
  clonePagesMax: 150,
  repositorySkillBytesMax: 2 * 1024 * 1024,
} as const;
