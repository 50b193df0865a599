/** What is known of a line for the operator, beside its text. Only JSON output shows it. */
export interface About {
  readonly level?: "info" | "warn" | "error";
  readonly node?: string;
  readonly request_id?: string;
  readonly tenant?: string;
  readonly key_id?: string;
  readonly session_id?: string;
  readonly trace_id?: string;
  /** The message of a fault of Drover's own. The line is then its stack. */
  readonly error?: string;
  readonly http?: Readonly<{ method: string; route: string; status: number; duration_ms: number; refusal?: string }>;
}

/** Receives what the operator should read. */
export type Say = (line: string, about?: About) => void;

/** The same, for a fault that nobody else will hear of. */
export type Report = (error: unknown, about?: About) => void;
