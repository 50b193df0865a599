export const handsLimits = {} as const;
