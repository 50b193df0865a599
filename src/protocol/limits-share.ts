export const shareLimits = {
  newsWaitingMax: 10_000,
  newsReconnectMs: 250,
} as const;
