/** What pg-boss's own list of instances does not say of a node. Only PostgreSQL has the table. */
interface NodeRow {
  id: string;
  /** Joined by commas. */
  roles: string;
  version: string;
  slots: number;
  memory_bytes_max: number | null;
  is_draining: 0 | 1;
  started_at: number;
}

export interface NodeTables {
  nodes: NodeRow;
}
