import type { PgBoss } from "pg-boss";
import type { JobView, NodeView, Role } from "../../../protocol/cluster.ts";
import { limits } from "../../../protocol/limits.ts";
import type { DueSession } from "../figures.ts";
import { type Self, stopRank } from "../queue.ts";
import { queues, schema } from "./boss.ts";

/** All that is read from pg-boss's tables directly, where its API would take a statement for each key or list all. */

async function rowsOf<Row>(boss: PgBoss, text: string, values: unknown[] = []): Promise<Row[]> {
  return (await boss.getDb().executeSql(text, values)).rows as Row[];
}

/** Jobs of one key, spelt so that the stately policy's index finds them. */
const twins = (queue: string, key: string, states: string) =>
  `select from ${schema}.job twin
   where twin.name = ${queue} and twin.policy = 'stately' and twin.state <= 'active' and twin.state in (${states})
     and coalesce(twin.singleton_key, '') = ${key}`;

const ms = (count: string) => `(${count}) * interval '1 millisecond'`;

export interface Survey {
  /**
   * Jobs that could be fetched now. `overdue` ones have waited long enough for any node to take them. `stops` need no slot,
   * and are counted apart.
   */
  readonly ready: readonly { queue: string; group: string; count: number; overdue: number; stops: number }[];
  readonly activeTurns: number;
  /** Whether an active job has missed its heartbeats. */
  readonly hasSilent: boolean;
  /** Until the next turn that waits on time. */
  readonly nextInMs: number | null;
}

export async function survey(boss: PgBoss): Promise<Survey> {
  const both = `('${queues.turns}', '${queues.work}')`;
  const [found] = await rowsOf<Survey>(
    boss,
    `select
       (select coalesce(json_agg(groups), '[]') from (
          select name as queue, group_id as "group", count(*) filter (where priority < ${stopRank}),
            count(*) filter (where priority < ${stopRank} and start_after <= now() - ${ms("$1::int")}) as overdue,
            count(*) filter (where priority = ${stopRank}) as stops
          from ${schema}.job job
          where name in ${both} and state in ('created', 'retry') and not blocked and start_after <= now()
            and not exists (${twins("job.name", "job.singleton_key", "'active'")})
          group by name, group_id) groups) as ready,
       count(*) filter (where name = '${queues.turns}')::int as "activeTurns",
       coalesce(bool_or(heartbeat_on < now() - ${ms("$2::int")}), false) as "hasSilent",
       (select extract(epoch from min(start_after) - now())::float * 1000 from ${schema}.job
        where name = '${queues.turns}' and state = 'created' and not blocked and start_after > now()) as "nextInMs"
     from ${schema}.job where name in ${both} and state = 'active'`,
    [limits.queueSpreadMs, limits.nodeSilentMs],
  );
  return found as Survey;
}

/** Sessions that are due before `until`, and have no job that runs or will run in time. */
export function listJobless(boss: PgBoss, now: number, until: number): Promise<DueSession[]> {
  return rowsOf(
    boss,
    `select tenant, id, due_at::float, node_id, priority from sessions
     where due_at <= $2 and not exists (
       ${twins(`'${queues.turns}'`, "sessions.tenant || '/' || sessions.id", "'created', 'retry', 'active'")}
         and twin.start_after <= now() + ${ms("greatest(sessions.due_at - $1, 0) + $3")})
     order by sessions.due_at limit $4`,
    [now, until, limits.queuePollMs, limits.queueMendedAtOnce],
  );
}

export async function listWork(boss: PgBoss): Promise<JobView[]> {
  const rows = await rowsOf<{ name: string; is_active: boolean; since: Date }>(
    boss,
    `select distinct on (singleton_key) singleton_key as name, state = 'active' as is_active,
       case when state = 'active' then started_on else start_after end as since
     from ${schema}.job where name = '${queues.work}' and state <= 'active' order by singleton_key, state desc`,
  );
  return rows.map((row) => ({
    name: row.name,
    state: row.is_active ? "running" : "waiting",
    since: row.since.toISOString(),
  }));
}

export interface Member extends Self, Pick<NodeView, "host" | "pid" | "state"> {
  readonly roles: Role[];
  readonly memoryBytes: number | null;
  readonly startedAt: Date;
  readonly seenAt: Date;
}

/** The nodes that pg-boss has heard from within so long: the living before the others, and of each the latest to start first. */
export function listMembers(boss: PgBoss, withinMs: number): Promise<Member[]> {
  return rowsOf(
    boss,
    `select node.id, string_to_array(roles, ',') as roles, node.version, slots, memory_bytes_max::float as "memoryBytesMax",
       host, pid, (metrics ->> 'rss')::float as "memoryBytes", started_on as "startedAt", heartbeat_on as "seenAt",
       case when stopped_on is not null then 'stopped' when heartbeat_on < now() - ${ms("$1::int")} then 'lost'
            when is_draining = 1 then 'draining' else 'ready' end as state
     from nodes node join ${schema}.instance on instance.name = node.id
     where heartbeat_on > now() - ${ms("$2::int")}
     order by stopped_on is not null or heartbeat_on < now() - ${ms("$1::int")}, started_on desc limit $3`,
    [limits.nodeSilentMs, withinMs, limits.nodesListedMax],
  );
}
