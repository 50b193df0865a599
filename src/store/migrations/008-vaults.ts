export const vaults: string[] = [];
