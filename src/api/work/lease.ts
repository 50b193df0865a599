import { digestOf } from "../../blobs/blobs.ts";
import { ApiError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Lease, Work } from "../../protocol/work.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { WorkRow } from "../../store/tables/identity.ts";

/** The life of a work item, as pure steps: queued, polled, acknowledged, kept alive, stopped. */

export function queued(id: string, session: SessionRecord, now: number, delayMs: number): WorkRow {
  return {
    tenant: session.tenant,
    id,
    environment_id: session.environment_id,
    session_id: session.id,
    state: "queued",
    metadata: "{}",
    created_at: now,
    offered_at: now + delayMs,
    polled_at: null,
    key_id: null,
    token_digest: null,
    ttl_seconds: limits.workLeaseSeconds,
    lease_ends_at: null,
    acknowledged_at: null,
    started_at: null,
    heartbeat_at: null,
    stop_requested_at: null,
    stopped_at: null,
  };
}

function leased(work: WorkRow, now: number): WorkRow {
  return { ...work, lease_ends_at: now + work.ttl_seconds * 1000 };
}

/** The token of any earlier poll stops working. */
export function polled(work: WorkRow, keyId: string, token: string, now: number): WorkRow {
  return leased({ ...work, polled_at: now, key_id: keyId, token_digest: digestOf(token) }, now);
}

export function acknowledged(work: WorkRow, now: number): WorkRow {
  if (isEnding(work)) throw new ApiError(409, `Work ${work.id} is ${work.state}.`);
  return work.state === "queued" ? leased({ ...work, state: "starting", acknowledged_at: now }, now) : work;
}

export function beaten(work: WorkRow, beat: { expected?: string; ttlSeconds?: number }, now: number): WorkRow {
  if (isEnding(work)) return work;
  if (beat.expected !== undefined && beat.expected !== (timestamp(work.heartbeat_at) ?? "NO_HEARTBEAT"))
    throw new ApiError(
      412,
      "expected_last_heartbeat: is not the last heartbeat, so another worker may hold the lease.",
      {
        code: "heartbeat_precondition_failed",
        details: { current_state: { ...leaseOf(work), lease_extended: false } },
      },
    );
  const active: WorkRow = {
    ...acknowledged(work, now),
    state: "active",
    started_at: work.started_at ?? now,
    // It is what tells one holder from another, so no two are the same.
    heartbeat_at: Math.max(now, (work.heartbeat_at ?? 0) + 1),
    ttl_seconds: Math.min(beat.ttlSeconds ?? work.ttl_seconds, limits.workLeaseSecondsMax),
  };
  return leased(active, now);
}

export function stopped(work: WorkRow, now: number): WorkRow {
  return { ...work, state: "stopped", stopped_at: now, lease_ends_at: null };
}

/** Unless it is forced, the worker hears of it at its next heartbeat, and has what is left of its lease to finish. */
export function askedToStop(work: WorkRow, force: boolean, now: number): WorkRow {
  if (work.state === "stopped") throw new ApiError(409, `Work ${work.id} has already stopped.`);
  const asked = { ...work, stop_requested_at: work.stop_requested_at ?? now };
  return force || work.state === "queued" ? stopped(asked, now) : { ...asked, state: "stopping" };
}

function isEnding({ state }: WorkRow): boolean {
  return state === "stopping" || state === "stopped";
}

/** Whether its token is spent, which it is from the end of the lease, even if nobody has looked since. */
export function isOver({ state, lease_ends_at }: WorkRow, now: number): boolean {
  return state === "stopped" || (lease_ends_at ?? Infinity) <= now;
}

/** An item that was never acknowledged has no worker to lose. It stays in the queue. */
export function hasLapsed(work: WorkRow, now: number): boolean {
  return work.state !== "queued" && work.state !== "stopped" && isOver(work, now);
}

export function leaseOf(work: WorkRow): Lease {
  const { state, heartbeat_at, ttl_seconds } = work;
  return { state, last_heartbeat: timestamp(heartbeat_at), lease_extended: !isEnding(work), ttl_seconds };
}

export function workView(work: WorkRow, token?: string): Work {
  return {
    type: "work",
    id: work.id,
    environment_id: work.environment_id,
    data: { type: "session", id: work.session_id },
    state: work.state,
    metadata: JSON.parse(work.metadata) as Work["metadata"],
    secret: token ? Buffer.from(JSON.stringify({ sessions_token: token })).toString("base64url") : null,
    created_at: timestamp(work.created_at),
    acknowledged_at: timestamp(work.acknowledged_at),
    started_at: timestamp(work.started_at),
    latest_heartbeat_at: timestamp(work.heartbeat_at),
    stop_requested_at: timestamp(work.stop_requested_at),
    stopped_at: timestamp(work.stopped_at),
  };
}
