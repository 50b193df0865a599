export const identityLimits = {
  // Keys
  keyAgentsMax: 100,
  keyRecheckMs: 15_000,

  // The work queue
  workLeaseSeconds: 300,
  workLeaseSecondsMax: 3600,
  workReclaimMs: 5000,
  workRequeueMs: 1000,
  workBlockMsMax: 999,
  workLookEveryMs: 100,
  workBatchMax: 100,
  workKeptMax: 20,
  workerSeenMs: 30_000,
  workerNoteEveryMs: 5000,
} as const;
