import { z } from "zod";
import type { ToolCall } from "../../protocol/entries.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { previewTypes } from "../../protocol/events.ts";
import { eventsSend, type Input } from "../../protocol/inputs.ts";
import { admit, isAnswer } from "../../session/admit.ts";
import { answeredId, awaitedAfter } from "../../session/progress.ts";
import { enqueue, newItems, readInbox } from "../../store/inbox.ts";
import { findEntry } from "../../store/log.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import type { Transaction } from "../../store/store.ts";
import { inlineFiles } from "../files/inline.ts";
import { requireSession } from "../lookup.ts";
import { listOf } from "../query.ts";
import { route } from "../route.ts";
import { historyQuery, listEvents, sentEvent } from "./history.ts";
import { streamEvents } from "./stream.ts";

async function answeredCalls(tx: Transaction, session: SessionRecord, inputs: readonly Input[]) {
  const calls = new Map<string, ToolCall>();
  for (const id of inputs.filter(isAnswer).map(answeredId)) {
    if (calls.has(id)) continue;
    const fact = (await findEntry(tx, session, id))?.fact;
    // One unknown id refuses the whole request, so there is no use in searching for more.
    if (fact?.type !== "model.replied") break;
    for (const part of fact.parts) if (part.type === "tool_call") calls.set(part.id, part);
  }
  return calls;
}

export const eventRoutes = [
  route({
    method: "POST",
    path: "/v1/sessions/:session/events",
    body: eventsSend,
    async change(call, tx) {
      const session = await requireSession(tx, call.tenant, call.params.session);
      if (session.archived_at) throw invalid(`Cannot send events to archived session ${session.id}.`);
      const events = await inlineFiles(tx, call, call.body.events, "events");
      const waiting = await readInbox(tx, session);
      const news = admit(events, {
        thread: session.thread,
        awaited: waiting.map((item) => item.change).reduce(awaitedAfter, session.progress.awaited),
        blocked: session.status === "idle",
        overBudget: session.status === "idle" && session.progress.hold === "budget_reached",
        calls: await answeredCalls(tx, session, events),
      });
      if (news instanceof ApiError) throw news;
      const items = newItems(events, call);
      await enqueue(
        tx,
        session,
        waiting,
        items.filter((_, index) => news[index]),
      );
      return { data: items.map(sentEvent) };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/events",
    query: historyQuery,
    handle: async ({ store, tenant, params, query }) =>
      listEvents(store, await requireSession(store, tenant, params.session), query),
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/events/stream",
    query: z.strictObject({ event_deltas: listOf(z.enum(previewTypes)) }),
    async handle({ store, stopping, tenant, params, query, raw }) {
      const session = await requireSession(store, tenant, params.session);
      const lastEventId = raw.request.headers.get("last-event-id") || undefined;
      return streamEvents(raw.response, { store, session, lastEventId, previews: query.event_deltas ?? [], stopping });
    },
  }),
];
