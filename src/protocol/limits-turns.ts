export const turnsLimits = {} as const;
