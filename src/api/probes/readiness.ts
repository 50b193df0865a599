import { sql } from "kysely";
import { probe } from "../../telemetry/probe.ts";
import type { Services } from "../route.ts";

export type Readiness = "ready" | "starting" | "draining" | "database_unreachable";

/**
 * Whether a balancer should send requests here. Blobs and hands have no say: all nodes lose them together, and most
 * requests need neither.
 */
export function readinessOf({ node, store }: Pick<Services, "node" | "store">): () => Promise<Readiness> {
  const database = probe(() => sql`select 1`.execute(store.db));
  return async () => (node.state !== "ready" ? node.state : (await database()) ? node.state : "database_unreachable");
}
