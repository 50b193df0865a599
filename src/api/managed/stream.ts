import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { invalid } from "../../protocol/errors.ts";
import type { Preview, PreviewType, SessionEvent } from "../../protocol/events.ts";
import { positionHeader } from "../../protocol/headers.ts";
import { newEntryId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { eventsOf } from "../../session/events.ts";
import { Follower } from "../../store/follower.ts";
import { findEntry, logEnd } from "../../store/log.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import type { Store } from "../../store/store.ts";
import { timestamp } from "./normalise.ts";

interface StreamOptions {
  readonly store: Store;
  readonly session: SessionRecord;
  readonly lastEventId: string | undefined;
  readonly previews: readonly PreviewType[];
  readonly stopping: AbortSignal;
}

/** Streams a session's events until the client leaves, the session is deleted or the server stops. */
export async function streamEvents(response: ServerResponse, options: StreamOptions): Promise<Response> {
  const { store, session } = options;
  const agentName = session.settings.agent.name;
  const { seq, missed } = await startingPoint(options);
  const left = new AbortController();
  response.on("close", () => left.abort());
  if (response.destroyed) left.abort();
  const signal = AbortSignal.any([left.signal, options.stopping]);
  // Following begins before the headers go, as a client may send its first message the moment that it has them.
  using follower = new Follower(store, session, seq, signal);

  response.writeHead(200, {
    "content-type": "text/event-stream",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
    ...(options.lastEventId === undefined && { [positionHeader]: seq }),
  });
  response.flushHeaders();
  if (response.req.method === "HEAD") left.abort();
  const pings = setInterval(() => response.writableNeedDrain || response.write(": ping\n\n"), limits.streamPingMs);
  try {
    response.write(missed.map(frame).join(""));
    for await (const hint of follower) {
      if (hint.type === "appended")
        response.write(
          hint.entries
            .flatMap((entry) => eventsOf(entry, agentName))
            .map(frame)
            .join(""),
        );
      else if (hint.type === "deleted")
        response.write(frame({ type: "session.deleted", id: newEntryId(), processed_at: timestamp(Date.now()) }));
      else if (options.previews.includes(previewedType(hint.preview))) response.write(frame(hint.preview));
      if (response.writableNeedDrain) await once(response, "drain", { signal }).catch(() => {});
    }
  } finally {
    clearInterval(pings);
    response.end();
  }
  return RESPONSE_ALREADY_SENT;
}

async function startingPoint({
  store,
  session,
  lastEventId,
}: StreamOptions): Promise<{ seq: number; missed: SessionEvent[] }> {
  if (lastEventId === undefined) return { seq: await logEnd(store, session), missed: [] };
  if (/^\d{1,9}$/.test(lastEventId)) {
    const seq = Number(lastEventId);
    if (seq > (await logEnd(store, session))) throw invalid("Last-Event-ID: is past the end of this session's log");
    return { seq, missed: [] };
  }
  const entry = await findEntry(store, session, lastEventId);
  const events = entry ? eventsOf(entry, session.settings.agent.name) : [];
  const index = events.findIndex((event) => event.id === lastEventId);
  if (!entry || index < 0) throw invalid("Last-Event-ID: names no event in this session's history");
  return { seq: entry.seq, missed: events.slice(index + 1) };
}

function previewedType(preview: Preview): PreviewType {
  return preview.type === "event_start" ? preview.event.type : "agent.message";
}

/** Every SDK yields a frame named `message`, while the older ones drop names that they do not know. */
function frame(data: SessionEvent | Preview): string {
  return `event: message\n${"id" in data ? `id: ${data.id}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
}
