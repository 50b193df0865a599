const second = 1000;

export const auditLimits = {
  // Audit and stop
  auditDelayMs: second,
  auditEveryMs: 60 * second,
  auditSessionsAtOnce: 100,
  auditBatchRecords: 500,
  auditPageSizeMax: 1000,
  auditHostsKept: 1000,
  blocksPerTenantMax: 1000,
  endWaitMs: 10 * second,
  endLookMs: 100,
  stopRetryMs: 5 * second,
  purgeRestFactor: 10,
} as const;
