const second = 1000;

export const turnsLimits = {
  turnSlots: 1000,
  turnsWaiting: 2000,
  turnsWaitingMax: 100_000,
  queueRetryAfterMs: second,
  queueCountMs: second,
  queuePollMs: second,
  queueSpreadMs: 50,
  queueConnectionsMax: 4,
  queueMendEveryMs: 5 * second,
  queueMendedAtOnce: 200,
  queueUpkeepEveryMs: 60 * second,
  heartbeatEveryMs: 2 * second,
  nodeSilentMs: 10 * second,
  nodeSettleMs: 5 * second,
  nodesListedMax: 1000,
  nodeListedMs: 3600 * second,
  drainMs: 20 * second,
  drainMsMax: 3600 * second,
  memoryLookEveryMs: second,
  memoryShareMax: 0.85,
} as const;
