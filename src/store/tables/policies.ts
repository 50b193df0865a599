export type PolicyTables = object;
