export const admissionLimits = {} as const;
