export const telemetryLimits = {} as const;
