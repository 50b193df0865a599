import type { Session } from "./session.ts";

/** What came of importing a session's bundle. */
export interface SessionImport {
  readonly type: "session_import";
  /** The new session's. */
  readonly id: string;
  readonly session: Session;
  /** The agents, environments and images that this installation lacked, and now has. */
  readonly added: string[];
  /** What the session had there and has not here, in words. */
  readonly left_out: string[];
}
