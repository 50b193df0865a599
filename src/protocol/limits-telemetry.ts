const second = 1000;

export const telemetryLimits = {
  tracestateMembersMax: 32,
  tracestateCharsMax: 512,
  traceLinksMax: 8,
  traceResumeEntriesMax: 10_000,
  traceBacklogMax: 10_000,
  spanQueueMax: 8192,
  spanContentCharsMax: 8192,
  spanFlushMs: 5 * second,
  metricSeriesMax: 2000,
  metricModelsMax: 50,
  metricLabelCharsMax: 128,
  reportsRemembered: 64,
  probeMs: second,
  probeReuseMs: second / 2,
  loopProbeEveryMs: 100,
} as const;
