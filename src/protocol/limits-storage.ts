const MB = 1024 * 1024;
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
  s3GlanceMs: 250,

  migrationBlobsAtOnce: 4,
  migrationBatchBytes: 4 * MB,
  migrationBatchValuesMax: 10_000,

  volumesPerSandboxMax: 8,
  volumeMountMs: 20 * second,
  volumeSilenceMs: 4 * second,
  volumeListingMs: 10 * second,
  volumeCacheBytes: 1024 * MB,
  volumeWriteBackMs: 5 * second,
  volumeStoreMs: 60 * second,
  volumeClosingMs: 500,
  volumeLookMs: 20,
  volumeCopyMs: 300 * second,
  volumeCopyBytesMax: 2048 * MB,
  volumeCopyFilesMax: 100_000,
  volumePathsShown: 5,
} as const;
