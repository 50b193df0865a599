export const admissionLimits = {
  openStreamsPerKey: 1000,
  keyRateLimitsMax: 8,
  refusedKeysKeptMax: 10_000,
  interruptBytesMax: 1024,
  refusalAuditEveryMs: 60_000,
  quotaRetryAfterMs: 60_000,
  usageFoldRows: 1000,
  formOverheadBytes: 4096,
  slotsPerServerFactor: 2,
  lookupMs: 10_000,
  webhookRequestsPerTenantMax: 96,
  slotRetryAfterMs: 5000,
} as const;
