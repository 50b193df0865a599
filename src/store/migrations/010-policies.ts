export const policies: string[] = [];
