export type VaultTables = object;
