import { hash } from "node:crypto";
import type { SessionRef } from "../../protocol/ids.ts";
import { type SpanRef, spanRefOf } from "../../protocol/trace-context.ts";
import type { Lineage } from "../../session/trace/lineage.ts";

/** Ids are digests of ids in the log, so every node gives the same. The session's is part of them, as a fork copies entries. */

const digestOf = (session: SessionRef, id: string) => hash("sha256", `${session.id} ${id}`);

export function spanIdOf(session: SessionRef, id: string): string {
  return digestOf(session, id).slice(-16);
}

export function callerOf({ caller }: Lineage): SpanRef | undefined {
  return caller && spanRefOf(caller.traceparent);
}

export function traceIdOf(session: SessionRef, lineage: Lineage): string {
  return callerOf(lineage)?.traceId ?? digestOf(session, lineage.root).slice(0, 32);
}
