export const telemetryLimits = {
  tracestateMembersMax: 32,
  tracestateCharsMax: 512,
} as const;
