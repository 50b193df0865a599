export interface AdmissionTables {}
