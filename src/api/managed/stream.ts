import { z } from "zod";
import { invalid } from "../../protocol/errors.ts";
import { type Preview, type PreviewType, previewTypes, type SessionEvent } from "../../protocol/events.ts";
import { positionHeader } from "../../protocol/headers.ts";
import { newEntryId } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import { eventsOf } from "../../session/events.ts";
import type { Viewpoint } from "../../session/threads/events.ts";
import { findEntry, logEnd } from "../../store/log.ts";
import { Follower } from "../../store/news/follower.ts";
import { type SessionRecord, viewpointOf } from "../../store/sessions/sessions.ts";
import type { Store } from "../../store/store.ts";
import { eventStream } from "../event-stream.ts";
import { listOf } from "../query.ts";
import type { Call } from "../route.ts";

export const streamQuery = z.strictObject({ event_deltas: listOf(z.enum(previewTypes)) });

type Streaming = Pick<Call<string, z.infer<typeof streamQuery>, unknown>, "store" | "stopping" | "query" | "raw">;

/** Streams a thread's events until the client leaves, the session is deleted or the server stops. */
export async function streamEvents(
  call: Streaming,
  session: SessionRecord,
  thread = session.thread,
): Promise<Response> {
  const { store, query, raw } = call;
  const viewpoint = viewpointOf(session, thread);
  const lastEventId = raw.request.headers.get("last-event-id") || undefined;
  const { seq, missed } = await startingPoint(store, session, viewpoint, lastEventId);
  const position: Record<string, string> = lastEventId === undefined ? { [positionHeader]: `${seq}` } : {};
  return eventStream(call, position, async (write, signal) => {
    // At once, as a client may send its first message the moment that it has the headers.
    using follower = new Follower(store, session, seq, signal);
    await write(missed.map(frame).join(""));
    for await (const hint of follower) {
      if (hint.type === "appended") {
        const events = hint.entries.flatMap((entry) => eventsOf(entry, viewpoint));
        await write(events.map(frame).join(""), { canWait: events.every(isProgress) });
      } else if (hint.type === "deleted")
        await write(frame({ type: "session.deleted", id: newEntryId(), processed_at: timestamp(Date.now()) }));
      else if (hint.thread === thread && query.event_deltas?.includes(previewedType(hint.preview)))
        await write(frame(hint.preview));
    }
  });
}

async function startingPoint(
  store: Store,
  session: SessionRecord,
  viewpoint: Viewpoint,
  lastEventId: string | undefined,
): Promise<{ seq: number; missed: SessionEvent[] }> {
  if (lastEventId === undefined) return { seq: await logEnd(store, session), missed: [] };
  if (/^\d{1,9}$/.test(lastEventId)) {
    const seq = Number(lastEventId);
    if (seq > (await logEnd(store, session))) throw invalid("Last-Event-ID: is past the end of this session's log");
    return { seq, missed: [] };
  }
  const entry = await findEntry(store, session, lastEventId);
  const events = entry ? eventsOf(entry, viewpoint) : [];
  const index = events.findIndex((event) => event.id === lastEventId);
  if (!entry || index < 0) throw invalid("Last-Event-ID: names no event in this session's history");
  return { seq: entry.seq, missed: events.slice(index + 1) };
}

/** Nobody acts on these, and each write wakes the reader's process. So quick steps share one. */
function isProgress({ type }: SessionEvent): boolean {
  return type.startsWith("span.") || type === "agent.tool_use" || type === "agent.tool_result";
}

function previewedType(preview: Preview): PreviewType {
  return preview.type === "event_start" ? preview.event.type : "agent.message";
}

/** Every SDK yields a frame named `message`, while the older ones drop names that they do not know. */
function frame(data: SessionEvent | Preview): string {
  return `event: message\n${"id" in data ? `id: ${data.id}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
}
