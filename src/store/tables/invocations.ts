import type { InvocationState } from "../../protocol/invocation.ts";

/** A cache of the log, written in the same transaction. */
interface InvocationRow {
  tenant: string;
  id: string;
  session_id: string;
  session_name: string | null;
  agent_id: string;
  instance_id: string | null;
  key_id: string;
  state: InvocationState;
  created_at: number;
  updated_at: number;
  ended_at: number | null;
  /** The last that was put in its session's inbox. */
  card_version: string | null;
  body: string;
}

/** `archived_at` is when it was terminated. */
interface InstanceRow {
  tenant: string;
  id: string;
  agent_id: string;
  environment_id: string;
  key_id: string;
  created_at: number;
  archived_at: number | null;
  body: string;
}

export interface InvocationTables {
  instances: InstanceRow;
  invocations: InvocationRow;
  abilities: { tenant: string; agent_id: string; card_version: string; body: string };
  /** The messages that callers have sent, so that one which comes again is known. */
  invocation_messages: { tenant: string; digest: string; invocation_id: string };
}
