export const telemetryKeys = {};
