import { z } from "zod";
import { notFound } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Span, Trace } from "../../protocol/trace.ts";
import { allEventsOf } from "../../session/events.ts";
import { Tracer } from "../../session/trace/tracer.ts";
import { keyNames } from "../../store/identity/keys.ts";
import { logEnd, readLog } from "../../store/log.ts";
import type { Store } from "../../store/store.ts";
import { download, streamOf } from "../download.ts";
import { requireSession } from "../lookup.ts";
import { cursor, encodeCursor, pageSize } from "../query.ts";
import { route } from "../route.ts";

const position = z
  .int32()
  .min(0)
  .max(2 ** 31 - 2);

/** The last entry after which nothing was open, with its time, and the last whose spans have been given. */
const place = { rest: position, at: z.int().min(0).max(8.64e15), seen: position };

async function naming(store: Store, tenant: string, spans: Span[]): Promise<(span: Span) => Span> {
  const ids = [...new Set(spans.flatMap(({ by }) => by?.key_id ?? []))];
  const names = ids.length > 0 ? await keyNames(store, tenant, ids) : {};
  return (span) => (span.by ? { ...span, by: { ...span.by, key_name: names[span.by.key_id] ?? null } } : span);
}

export const traceRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/trace",
    summary: "List a session's spans of model, tool and waiting time",
    query: z.strictObject({
      limit: pageSize(limits.tracePageSizeMax, limits.tracePageSizeMax),
      page: cursor(place),
    }),
    async handle({ store, tenant, params, query, now }): Promise<Trace> {
      const session = await requireSession(store, tenant, params.session);
      const start = query.page ?? { rest: 0, at: 0, seen: 0 };
      const tracer = new Tracer(start.at);
      const data: Span[] = [];
      let reached = start;
      let goesOn = false;
      for await (const entry of readLog(store, session, { from: start.rest + 1 })) {
        const { seq, at } = entry;
        goesOn = data.length >= query.limit || seq > start.seen + limits.tracePageEntriesMax;
        if (goesOn) break;
        const ended = tracer.take(entry);
        if (seq <= start.seen) continue;
        data.push(...ended);
        reached = tracer.isAtRest ? { rest: seq, at, seen: seq } : { ...reached, seen: seq };
      }
      const open = goesOn ? [] : tracer.open;
      const named = await naming(store, tenant, [...data, ...open]);
      const next = encodeCursor(reached);
      return {
        type: "trace",
        data: data.map(named),
        open: open.map(named),
        next_page: goesOn ? next : null,
        next_poll: next,
        now: timestamp(now),
      };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/transcript",
    summary: "Download a session's events as JSON Lines",
    async handle(call) {
      const { store, tenant, params } = call;
      const session = await requireSession(store, tenant, params.session);
      const to = await logEnd(store, session);
      async function* lines() {
        let reached = 0;
        for await (const entry of readLog(store, session, { to })) {
          reached = entry.seq;
          for (const event of allEventsOf(entry, session.settings.agent.name))
            yield Buffer.from(`${JSON.stringify(event)}\n`);
        }
        // It was deleted meanwhile.
        if (reached < to) throw notFound("session", session.id);
      }
      return download(streamOf(call, lines()), `${session.id}.jsonl`, "application/jsonl");
    },
  }),
];
