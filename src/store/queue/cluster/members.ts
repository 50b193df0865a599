import type { PgBoss } from "pg-boss";
import type { NodeView } from "../../../protocol/cluster.ts";
import { limits } from "../../../protocol/limits.ts";
import type { Store } from "../../store.ts";
import { tallyTurns } from "../figures.ts";
import type { Brains, Self } from "../queue.ts";
import { listMembers, type Member } from "./reads.ts";

/** The nodes of a cluster. Who is alive is for pg-boss's heartbeats to say, and this adds what each is for. */

export async function saveNode(store: Store, self: Self, { isDraining }: { isDraining: boolean }): Promise<void> {
  const { id, version, slots } = self;
  const row = { id, version, slots, roles: self.roles.join(), memory_bytes_max: self.memoryBytesMax };
  const is_draining = isDraining ? 1 : 0;
  await store.transaction(({ db }) =>
    db
      .insertInto("nodes")
      .values({ ...row, is_draining, started_at: Date.now() })
      .onConflict((conflict) => conflict.column("id").doUpdateSet({ is_draining }))
      .execute(),
  );
}

export async function dropOldNodes(store: Store, boss: PgBoss): Promise<void> {
  const listed = (await listMembers(boss, limits.nodeListedMs)).map(({ id }) => id);
  await store.transaction(({ db }) =>
    db
      .deleteFrom("nodes")
      .where("id", "not in", ["", ...listed])
      .where("started_at", "<", Date.now() - limits.nodeListedMs)
      .execute(),
  );
}

export function brainsOf(members: readonly Member[]): Brains {
  const alive = members.filter(({ slots, state }) => slots > 0 && (state === "ready" || state === "draining"));
  return {
    ids: alive.map(({ id }) => id),
    slots: alive.reduce((sum, { slots, state }) => sum + (state === "ready" ? slots : 0), 0),
  };
}

export async function viewNodes(store: Store, boss: PgBoss): Promise<NodeView[]> {
  const members = await listMembers(boss, limits.nodeListedMs);
  const tallies = await tallyTurns(store, brainsOf(members), Date.now());
  return members.map(({ id, host, pid, roles, state, version, slots, ...member }) => ({
    type: "node",
    id,
    host,
    pid,
    roles,
    state,
    version,
    turns: { running: tallies.reduce((sum, { node, count }) => sum + (node === id ? count : 0), 0), slots },
    memory: { bytes: member.memoryBytes, max_bytes: member.memoryBytesMax },
    started_at: member.startedAt.toISOString(),
    last_seen_at: member.seenAt.toISOString(),
  }));
}
