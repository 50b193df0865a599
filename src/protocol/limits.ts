const KB = 1024;
const MB = 1024 * KB;
const second = 1000;
const minute = 60 * second;
const hour = 60 * minute;

/** Every bound on a wait, buffer, queue or loop. docs/limits.md explains each, and a test holds the two together. */
export const limits = {
  // Requests
  bodyBytesMax: 32 * MB,
  jsonDepthMax: 64,
  jsonValuesMax: 500_000,
  eventsPerSendMax: 1000,
  initialEventsMax: 50,
  blocksMax: 1000,
  inboxItemsMax: 2000,
  inboxBytesMax: 128 * MB,
  metadataPairsMax: 16,
  systemCharsMax: 100_000,
  toolsMax: 256,
  pageSizeMax: 100,
  eventPageSizeMax: 1000,
  pageBytesMax: 32 * MB,
  idempotencyKeyCharsMax: 255,
  idempotencyMs: 24 * hour,
  keepAliveMs: 75 * second,
  connectionBacklog: 4096,
  archiveBytesMax: 1024 * MB,
  archiveChunkBytes: 4 * MB,

  // Streams
  streamPingMs: 15 * second,
  streamBacklogMax: 1000,
  reconnectMs: minute,
  logBatchEntries: 200,

  // Turns
  turnsAtOnceMax: 10_000,
  stepsPerTurn: 1000,
  callsPerReplyMax: 128,
  emptyRepliesMax: 3,
  wakeRetryMs: 2 * second,

  // Context
  contextTargetTokens: 120_000,
  unknownWindowTokens: 128_000,
  resultTokensMax: 30_000,
  summaryTokensMax: 4000,
  imagesInPromptMax: 20,
  compactionsPerStepMax: 50,
  overflowsPerStepMax: 4,
  loopNoticeRounds: 5,
  loopStopRounds: 10,
  recallCharsMax: 12_000,
  transcriptPageChars: 1_000_000,

  // Memory
  storesPerSessionMax: 8,
  mountEntriesMax: 10_000,
  mountBatchBytes: 8 * MB,
  mountBatchesMax: 32,
  recalledMemoriesMax: 20,
  blackboardValueCharsMax: 65_536,
  blackboardCharsMax: 16 * MB,
  blackboardWritesMax: 10_000,
  dreamSessionsMax: 100,

  // Models
  breakerFailures: 5,
  breakerCooldownMs: 30 * second,
  endpointQueueMs: minute,
  endpointsTrackedMax: 1000,
  modelAttempts: 6,
  modelRetryBaseMs: 500,
  modelRetryWaitMsMax: 2 * minute,
  modelFirstTokenMs: 10 * minute,
  modelNextTokenMs: 2 * minute,
  modelRequestMs: hour,
  replyCharsMax: 4 * MB,
  apiReplyBytesMax: 128 * MB,
  errorCharsMax: 2000,

  // Sandboxes
  commandMs: 295 * second,
  commandMsMax: hour,
  fileToolMs: minute,
  killGraceMs: 2 * second,
  outputBytesMax: 30_000,
  readBytesMax: 100_000,
  editBytesMax: 16 * MB,
  editMatchesMax: 10_000,
  imageBytesMax: 3.5 * MB,
  imageSidePixelsMax: 8000,
  globResultsMax: 200,
  pathCharsMax: 4096,
  lingeringPipesMax: 64,
  sandboxStartMs: 10 * second,
  sandboxProcessesMax: 1024,
  sandboxTmpBytes: 1024 * MB,
  sandboxShmBytes: 64 * MB,
  sandboxesLiveMax: 2048,

  // Guests with a kernel of their own
  guestBootMs: 2 * minute,
  guestAnswerMs: 30 * second,
  guestDrainMs: second,
  guestLineBytesMax: 64,
  guestStrangersMax: 256,
  jailTmpBytes: 16 * MB,
  clockCheckMs: 5 * second,
  clockErrorMsMax: 20,
  kvmProbeMs: 5 * second,
  vmMemoryBytes: 4096 * MB,
  vmKernelBytes: 128 * MB,
  vmCpusMax: 8,

  // A sandbox's life
  sandboxesPerSessionMax: 8,
  quietPauseMs: second,
  pauseAfterMs: 10 * minute,
  releaseAfterMs: hour,
  reapEveryMs: 30 * second,
  sandboxMemoryBytes: 4096 * MB,
  poolSize: 4,
  poolSizeMax: 64,
  poolWindowMs: 5 * minute,
  forwardsMax: 64,
  forwardConnectMs: 10 * second,

  // Quotas
  quotaLookMs: 100,
  quotaIdleLookMs: second,
  rateHoldMsMax: second,
  freezeMs: 10 * second,
  sandboxDiskBytesMax: 32 * 1024 * MB,
  diskSlackBytes: MB,
  diskRecountMs: minute,
  preallocateBytesMax: 64 * MB,
  volumeToolMs: 2 * minute,

  // Checkpoints
  chunkBytes: MB,
  segmentBytes: 8 * MB,
  runSegmentsMax: 1000,
  segmentGraceMs: 10 * minute,
  capturesKept: 1000,
  checkpointEveryMs: 2 * second,
  checkpointWaitMs: 30 * second,
  checkpointEntriesMax: 1_000_000,
  checkpointBytesMax: 32 * 1024 * MB,
  checkpointFileBytesMax: 2048 * MB,
  spoolReserveBytes: 64 * MB,
  exclusionsMax: 64,
  diffFilesMax: 1000,
  diffFileBytesMax: MB,
  diffEditsMax: 2000,

  // Images and archives
  imagesMax: 1000,
  imageUnpackedBytesMax: 32 * 1024 * MB,
  imageLayersMax: 256,
  imageJsonBytesMax: 4 * MB,
  imageImportsAtOnceMax: 2,
  archiveEntriesMax: 1_000_000,
  archiveNameCharsMax: 256 * MB,
  linkHopsMax: 40,

  // Packages
  packagesMax: 256,
  setupScriptCharsMax: 100_000,
  buildMs: 30 * minute,
  buildsKept: 20,
  layerUnusedMs: hour,

  // Files and skills
  filesPerSessionMax: 500,
  outputFileBytesMax: 32 * MB,
  fileLifeMsMin: hour,
  fileLifeMsMax: 90 * 24 * hour,
  inlinedBytesMax: 24 * MB,
  skillBytesMax: 32 * MB,
  skillsPerAgentMax: 64,
  skillFilesMax: 1000,
  skillEntriesMax: 5000,
  skillVersionsMax: 1000,

  // Egress
  allowedHostsMax: 256,
  egressRequestsPerCall: 10_000,
  egressBytesPerCall: 4096 * MB,
  egressConnectionsMax: 256,
  egressConnectMs: 30 * second,
  egressIdleMs: 5 * minute,

  // The hand
  handMessageBytesMax: 64 * MB,
  handStartMs: 15 * second,
  handAttempts: 3,
  forgetDelayMs: second,
  handGraceMs: minute,

  // Storage
  inlinePayloadBytesMax: 128 * KB,
  snapshotEveryEntries: 400,
  groupCommitMax: 256,
  databaseWaitMs: 30 * second,
  postgresConnectionsMax: 10,
  collectEveryMs: minute,
  shutdownMs: 10 * second,
  repeatReportMs: minute,
} as const;
