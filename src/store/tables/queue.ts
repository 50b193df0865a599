export interface QueueTables {}
