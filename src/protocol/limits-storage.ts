const second = 1000;

export const storageLimits = {
  s3RequestsAtOnceMax: 32,
  s3RequestsWaitingMax: 4096,
  s3RemovalsAtOnceMax: 8,
  s3SilenceMs: 5 * second,
  s3RequestMs: 120 * second,
  s3TriesMax: 3,
  s3RetryMs: 200,
  s3ProbeMs: 2 * second,
} as const;
