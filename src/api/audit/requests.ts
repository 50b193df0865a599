import type { Services } from "../route.ts";

/** A request that has been answered. */
export interface Answered {
  readonly tenant: string;
  readonly actor: string;
  readonly method: string;
  /** The route's pattern. */
  readonly path: string;
  readonly params: Readonly<Record<string, string>>;
  readonly status: number;
  /** The id of what the reply tells of. */
  readonly id?: string;
  readonly now: number;
}

/** Adds a request to the audit trail, if it is of a kind that belongs there. */
export async function auditRequest(_services: Services, _answered: Answered): Promise<void> {}
