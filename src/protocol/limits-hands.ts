const KB = 1024;
const MB = 1024 * KB;
const second = 1000;
const minute = 60 * second;

export const handsLimits = {
  // Joined hands
  handLostMs: 10 * second,
  handBeatsMissed: 5,
  handDialMs: 5 * second,
  handGlanceMs: 2 * second,
  handDrainMs: minute,
  handStoreMs: minute,
  handConnectionsMax: 4096,
  handLabelsMax: 32,
  handTokenCharsMin: 32,
  handBytesPerSandbox: 64 * MB,
  announcementBytesMax: MB,
  placementWaitMs: minute,
  placementLookMs: second,
  drainLookMs: 250,
  launcherLookMs: 250,
  placementsPerCallMax: 8,
  evictAfterMs: second,
  evictionsTriedMax: 8,
  evacuationsAtOnce: 8,
  stayingKept: 10_000,
  stayingInUseMs: 5 * second,
  checkpointRacesMax: 8,
  buildLeaseMs: 30 * second,
  layerIdleMs: 5 * minute,
  idleLayerBytesMax: 16 * 1024 * MB,
} as const;
