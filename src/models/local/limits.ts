const second = 1000;
const minute = 60 * second;

/** The bounds on fetching and running the local model. docs/local-model.md explains each. */
export const localLimits = {
  hubAnswerMs: 30 * second,
  hubRedirectsMax: 5,
  downloadStallMs: minute,
  progressLineMs: 10 * second,
  loadMs: 5 * minute,
  loadPollMs: 100,
  logCharsMax: 8192,
  contextTokens: 16_384,
  replyTokensMax: 4096,
  embeddingTokens: 512,
  promptCacheMegabytes: 1024,
} as const;
