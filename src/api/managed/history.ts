import { z } from "zod";
import { entryFormat, type InboxItem } from "../../protocol/entries.ts";
import type { SentEvent, SessionEvent } from "../../protocol/events.ts";
import { asSent, type Input, isInput } from "../../protocol/inputs.ts";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import { eventsOf } from "../../session/events.ts";
import { readInbox } from "../../store/inbox.ts";
import { readLog } from "../../store/log.ts";
import { within } from "../../store/paging.ts";
import { type SessionRecord, viewpointOf } from "../../store/sessions/sessions.ts";
import type { Store } from "../../store/store.ts";
import { createdAt, cursor, encodeCursor, listOf, order, pageSize, requireOrder, timeBounds } from "../query.ts";

/** The place of the last event listed: its entry and its index there, and the last inbox item. */
const place = { order, seq: z.int32().optional(), index: z.int32().optional(), item: z.int32().optional() };

export const historyQuery = z.strictObject({
  ...createdAt,
  order: order.default("asc"),
  types: listOf(z.string()),
  limit: pageSize(limits.eventPageSizeMax, limits.eventPageSizeMax),
  page: cursor(place),
});

type Place = z.infer<z.ZodObject<typeof place>>;
type Listed = { event: SessionEvent | SentEvent; moveTo: Partial<Place> };

/** An input as it reads while it waits in the inbox. A result or an outcome is stamped on receipt, the rest when the brain takes them. */
export function sentEvent({ id, at, change }: InboxItem & { change: Input }): SentEvent {
  const echo = asSent(change);
  if (echo.type === "user.define_outcome") return { id, ...echo, processed_at: timestamp(at) };
  return { id, ...echo, processed_at: change.type.endsWith("tool_result") ? timestamp(at) : null };
}

export async function listEvents(
  store: Store,
  session: SessionRecord,
  query: z.infer<typeof historyQuery>,
  thread = session.thread,
) {
  requireOrder(query.page, query.order);
  const bounds = timeBounds(query);
  const wanted = ({ type, processed_at }: Listed["event"]) =>
    (query.types?.includes(type) ?? true) &&
    within(processed_at ? Date.parse(processed_at) : Number.MAX_SAFE_INTEGER, bounds);

  const data: Listed["event"][] = [];
  let reached: Place = query.page ?? { order: query.order };
  let bytes = 0;
  for await (const { event, moveTo } of history(store, session, thread, reached)) {
    if (wanted(event)) {
      if (data.length === query.limit || bytes > limits.pageBytesMax) return { data, next_page: encodeCursor(reached) };
      data.push(event);
      bytes += jsonBytesOf(event);
    }
    reached = { ...reached, ...moveTo };
  }
  return { data, next_page: null };
}

/** The log's events and then those that still wait, or the reverse, from just past `from`. */
async function* history(store: Store, session: SessionRecord, thread: string, from: Place): AsyncGenerator<Listed> {
  const isAscending = from.order === "asc";
  const isPast = (value: number, mark: number | undefined) =>
    mark === undefined || (isAscending ? value > mark : value < mark);
  const inOrder = <T>(items: T[]) => (isAscending ? items : items.reverse());
  const viewpoint = viewpointOf(session, thread);

  // The inbox is read first, so an item that moves to the log meanwhile is seen twice and not never.
  const items = (thread === session.thread ? await readInbox(store, session) : []).filter((item) =>
    isPast(item.seq, from.item),
  );
  const waiting = new Map(inOrder(items).map((item) => [item.id, item]));
  const listWaiting = (): Listed[] =>
    [...waiting.values()].flatMap((item) =>
      waitingEvents(item, session).map((event) => ({ event, moveTo: { item: item.seq } })),
    );

  if (!isAscending && from.seq === undefined) yield* listWaiting();
  for await (const entry of readLog(store, session, { [isAscending ? "from" : "to"]: from.seq, order: from.order })) {
    if (waiting.delete(entry.id) && !isAscending && from.seq === undefined) continue;
    for (const [index, event] of inOrder([...eventsOf(entry, viewpoint).entries()])) {
      if (entry.seq !== from.seq || isPast(index, from.index)) yield { event, moveTo: { seq: entry.seq, index } };
    }
  }
  if (isAscending) yield* listWaiting();
}

function waitingEvents(item: InboxItem, session: SessionRecord): Listed["event"][] {
  const { change } = item;
  if (isInput(change)) return [sentEvent({ ...item, change })];
  const entry = {
    ...item,
    seq: 0,
    format: entryFormat,
    thread: session.thread,
    source: "client",
    fact: change,
  } as const;
  return eventsOf(entry, viewpointOf(session));
}
