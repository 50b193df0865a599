import { z } from "zod";
import { invalid, notFound } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { sessionStatuses } from "../../protocol/session.ts";
import type { SessionThread } from "../../protocol/threads.ts";
import { timestamp } from "../../protocol/time.ts";
import { usageOf } from "../../session/budget.ts";
import type { SessionState, ThreadState } from "../../session/state.ts";
import { findThread, hasSeveral, nameOf, threadOf } from "../../session/threads/tree.ts";
import { enqueue, newItems, readInbox } from "../../store/inbox.ts";
import { replay } from "../../store/sessions/replay.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { requireOpenSession, requireSession } from "../lookup.ts";
import { cursor, encodeCursor, listOf, pageSize } from "../query.ts";
import { route } from "../route.ts";
import { historyQuery, listEvents } from "./history.ts";
import { threadAgentOf } from "./multiagent.ts";
import { streamEvents, streamQuery } from "./stream.ts";

/** A session's threads, as clients see them: by its log, and by what its inbox has been promised. */
async function threadsIn(reader: Reader, session: SessionRecord, now: number): Promise<SessionThread[]> {
  // The inbox is read first, so an item that moves to the log meanwhile is seen twice and not never.
  const waiting = await readInbox(reader, session);
  const tree = (await replay(reader, session))?.state;
  if (!tree) throw notFound("session", session.id);
  const others = Object.keys({ ...tree.threads, ...tree.archived }).filter((id) => id !== tree.primary);
  return [tree.primary, ...others.sort()].map((id) => {
    const state = threadOf(tree, id);
    const dismissal = waiting.find(({ change }) => change.type === "thread.dismissed" && change.thread_id === id);
    const isOver = state.status === "terminated" || state.isDismissed;
    return threadView(session, state, now, isOver ? state.updatedAt : (dismissal?.at ?? session.archived_at));
  });
}

function threadView(session: SessionRecord, state: ThreadState, now: number, archivedAt: number | null): SessionThread {
  const { spec, createdAt, updatedAt, lastStop, tree } = state;
  const usage = usageOf(state.used);
  const duration_seconds = Math.max((archivedAt ?? now) - createdAt, 0) / 1000;
  const status = archivedAt === null ? (hasSeveral(tree) ? state.status : session.status) : "terminated";
  const hasRun = !!spec || !!lastStop || status !== "idle";
  return {
    type: "session_thread",
    id: state.thread,
    session_id: session.id,
    parent_thread_id: state.parent,
    agent: agentView(state),
    status,
    stats: hasRun ? { active_seconds: usage.active_seconds, duration_seconds, startup_seconds: 0 } : null,
    usage: hasRun ? usage : null,
    workflow_run_id: spec?.workflow_run_id ?? null,
    drover: {
      name: nameOf(state),
      role: spec?.role ?? "primary",
      stop_reason: (status === "idle" && lastStop?.reason) || null,
      marks: state.exposure.marks,
    },
    created_at: timestamp(createdAt),
    updated_at: timestamp(updatedAt),
    archived_at: timestamp(archivedAt),
  };
}

function agentView({ spec, settings }: ThreadState): SessionThread["agent"] {
  const agent = threadAgentOf(settings.agent);
  if (spec?.role === "advisor") return { type: "advisor", model: agent.model.id };
  const { id: _id, version: _version, ...unsaved } = agent;
  return spec?.agent.type === "inline" ? { ...unsaved, type: "inline" } : agent;
}

async function requireThread(reader: Reader, session: SessionRecord, id: string, now: number): Promise<SessionThread> {
  const thread = (await threadsIn(reader, session, now)).find((each) => each.id === id);
  if (!thread) throw notFound("thread", id);
  return thread;
}

/** Those of these ids that name a thread of the session. The primary's is known without its log. */
export async function knownThreads(
  reader: Reader,
  session: SessionRecord,
  ids: readonly string[],
): Promise<Set<string>> {
  if (ids.every((id) => id === session.thread)) return new Set(ids);
  const tree: SessionState | undefined = (await replay(reader, session))?.state;
  return new Set(ids.filter((id) => tree && findThread(tree, id)));
}

export async function requireThreadId(reader: Reader, session: SessionRecord, id: string): Promise<string> {
  if (!(await knownThreads(reader, session, [id])).has(id)) throw notFound("thread", id);
  return id;
}

export const threadRoutes = [
  route({
    method: "GET",
    path: "/v1/sessions/:session/threads",
    summary: "List a session's threads, oldest first",
    query: z.strictObject({
      statuses: listOf(z.enum(sessionStatuses)),
      limit: pageSize(limits.eventPageSizeMax, limits.eventPageSizeMax),
      page: cursor({ from: z.int32().min(0) }),
    }),
    async handle({ store, tenant, params, query: { statuses, limit, page }, now }) {
      const all = await threadsIn(store, await requireSession(store, tenant, params.session), now);
      const wanted = all.slice(page?.from).filter(({ status }) => statuses?.includes(status) ?? true);
      const next = wanted[limit];
      return { data: wanted.slice(0, limit), next_page: next ? encodeCursor({ from: all.indexOf(next) }) : null };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/threads/:thread",
    summary: "Get a thread",
    handle: async ({ store, tenant, params, now }) =>
      requireThread(store, await requireSession(store, tenant, params.session), params.thread, now),
  }),
  route({
    method: "POST",
    path: "/v1/sessions/:session/threads/:thread/archive",
    summary: "Archive a thread that is idle, and those below it",
    async stage(call) {
      const { store, tenant, params, now } = call;
      const seen = await requireOpenSession(store, tenant, params.session);
      const thread = await requireThread(store, seen, params.thread, now);
      if (thread.id === seen.thread) throw invalid("The primary thread ends with its session. Archive the session.");
      if (thread.status === "running" || thread.status === "rescheduling")
        throw invalid(`Cannot archive thread ${thread.id} while it is ${thread.status}. Interrupt it first.`);
      return {
        async discard() {},
        async change(tx): Promise<SessionThread> {
          if (thread.archived_at) return thread;
          const session = await requireOpenSession(tx, tenant, seen.id);
          const items = newItems([{ type: "thread.dismissed", thread_id: thread.id }], call);
          await enqueue(tx, session, await readInbox(tx, session), items);
          const drover = { ...thread.drover, stop_reason: null };
          return { ...thread, status: "terminated", drover, archived_at: timestamp(now) };
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/threads/:thread/events",
    summary: "List a thread's events",
    query: historyQuery,
    async handle({ store, tenant, params, query }) {
      const session = await requireSession(store, tenant, params.session);
      return listEvents(store, session, query, await requireThreadId(store, session, params.thread));
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/threads/:thread/stream",
    summary: "Stream a thread's events",
    produces: "text/event-stream",
    query: streamQuery,
    async handle(call) {
      const session = await requireSession(call.store, call.tenant, call.params.session);
      return streamEvents(call, session, await requireThreadId(call.store, session, call.params.thread));
    },
  }),
];
