export interface HandRow {
  id: string;
  /** Of the key with which it first joined. */
  fingerprint: string;
  joined_at: number;
  seen_at: number;
  /** By its own clock. An announcement that is no newer changes nothing. */
  sent_at: number;
  /** When an operator asked for it to be drained. */
  drained_at: number | null;
  /** How often it has been passed over, as it was away, since it last caught up. */
  behind: number;
  /** Its latest announcement. */
  body: string;
}

/** A sandbox with no row has never been placed, unless on the local hand of a server that can have no other. */
export interface PlacementRow {
  tenant: string;
  sandbox_id: string;
  /** A joined hand's id, `local`, or null while no hand is meant to have it. */
  hand: string | null;
  /** Rises with each change of `hand`. */
  placement: number;
}

export interface HandTables {
  hands: HandRow;
  placements: PlacementRow;
  /** A node of a cluster keeps renewing that of each build that it is running. */
  build_leases: { tenant: string; build_id: string; ends_at: number };
}
