export type AuditTables = object;
