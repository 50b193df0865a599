export interface SegmentRow {
  tenant: string;
  digest: string;
  previous: string | null;
  loose_at: number | null;
}

export interface AdmissionTables {}
