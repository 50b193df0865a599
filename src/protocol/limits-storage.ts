export const storageLimits = {} as const;
