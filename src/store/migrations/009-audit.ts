export const audit: string[] = [];
