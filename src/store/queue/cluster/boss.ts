import { fromKysely, PgBoss } from "pg-boss";
import { type SessionRef, sessionKey } from "../../../protocol/ids.ts";
import { limits } from "../../../protocol/limits.ts";
import type { Report } from "../../../protocol/output.ts";
import type { Turn, Writer } from "../queue.ts";

/** Of its own, so that the database can also serve another program's pg-boss. */
export const schema = "drover_queue";

/** A job of `turns` is keyed by its session and grouped by its tenant. One of `work` has its name for both. */
export const queues = { turns: "turns", work: "work" } as const;

const daySeconds = 24 * 3600;

const queueOptions = {
  // For each key one job may be active, and one wait behind it.
  policy: "stately",
  heartbeatSeconds: limits.nodeSilentMs / 1000,
  // Each death or drain counts as a retry, and none may be the last.
  retryLimit: 2 ** 31 - 1,
  retryDelay: 0,
  // The most that pg-boss allows. An expired job is retried, so a longer turn only moves, as at a drain.
  expireInSeconds: 14 * daySeconds,
  // Jobs that end well are deleted at once. This is for one that fails while its retry's place is taken.
  deleteAfterSeconds: 60,
} as const;

interface BossSetting {
  readonly url: string;
  /** What it is listed as. Without it, it is not. */
  readonly name: string | undefined;
  readonly report: Report;
}

/** It has a pool of its own, so a heartbeat never waits behind the store's work. It locks its own migrations. */
export async function startBoss({ url, name, report }: BossSetting): Promise<PgBoss> {
  const pool = {
    connectionString: url,
    max: limits.queueConnectionsMax,
    connectionTimeoutMillis: limits.nodeSettleMs,
    query_timeout: limits.databaseWaitMs,
    keepAlive: true,
  };
  const boss = new PgBoss({
    ...pool,
    schema,
    schedule: false,
    // A node supervises only when it has reason to, and has itself been in touch. See `Pulse`.
    supervise: false,
    monitorIntervalSeconds: 1,
    monitorVacuum: false,
    maintenanceIntervalSeconds: limits.queueUpkeepEveryMs / 1000,
    registerInstance: name !== undefined,
    instanceName: name,
    instanceHeartbeatSeconds: limits.heartbeatEveryMs / 1000,
    openTelemetry: { enabled: false },
  });
  boss.on("error", report);
  try {
    await boss.start({ attempts: limits.queueStartAttempts });
    for (const queue of Object.values(queues)) await boss.createQueue(queue, queueOptions);
    return boss;
  } catch (error) {
    await boss.stop({ graceful: false });
    throw error;
  }
}

export const within = (tx: Writer) => ({ db: fromKysely(tx.db) });

/** Its time is given as a delay, so this machine's clock need not agree with the database's. */
function optionsOf({ session, dueAt, rank }: Turn) {
  const startAfter = `${Math.max(dueAt - Date.now(), 0)} milliseconds`;
  return { singletonKey: sessionKey(session), group: { id: session.tenant }, priority: rank, startAfter };
}

/** Returns false if the session has a job that waits. */
export async function sendTurn(boss: PgBoss, turn: Turn, tx?: Writer): Promise<boolean> {
  const data: SessionRef = { tenant: turn.session.tenant, id: turn.session.id };
  return (await boss.send(queues.turns, data, { ...optionsOf(turn), ...(tx && within(tx)) })) !== null;
}

/**
 * A job that waits is moved to the turn's time. It may be fetched before `tx` commits, and even between these two
 * statements, but its brain begins by locking the session, and so sees all that `tx` has done.
 */
export async function putTurn(boss: PgBoss, turn: Turn, tx?: Writer): Promise<void> {
  if (await sendTurn(boss, turn, tx)) return;
  await boss.update(queues.turns, undefined, { ...optionsOf(turn), match: "all", ...(tx && within(tx)) });
}
