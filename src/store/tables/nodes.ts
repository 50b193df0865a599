export interface NodeTables {}
