export const identity: string[] = [];
