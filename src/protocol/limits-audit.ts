const second = 1000;
const minute = 60 * second;

export const auditLimits = {
  // Audit and stop
  auditDelayMs: second,
  auditEveryMs: minute,
  auditSessionsAtOnce: 25,
  auditBatchRecords: 500,
  auditPageSizeMax: 1000,
  auditHostsKept: 1000,
  blocksPerTenantMax: 1000,
  endWaitMs: 10 * second,
  endLookMs: 100,
  stopRetryMs: 5 * second,
  purgeRestFactor: 10,
  eraseWaitMs: 15 * minute,
} as const;
