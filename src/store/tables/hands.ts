export interface HandTables {}
