import { z } from "zod";
import type { ToolCall } from "../../protocol/entries.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { previewTypes } from "../../protocol/events.ts";
import { answeredId, eventsSend, type Input, isAnswer } from "../../protocol/inputs.ts";
import { admit } from "../../session/admit.ts";
import { awaitedAfter } from "../../session/progress.ts";
import { enqueue, newItems, readInbox } from "../../store/inbox.ts";
import { findEntry } from "../../store/log.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { inlineFiles } from "../files/inline.ts";
import { requireSession } from "../lookup.ts";
import { listOf } from "../query.ts";
import { route } from "../route.ts";
import { historyQuery, listEvents, sentEvent } from "./history.ts";
import { intercept } from "./intercept.ts";
import { streamEvents } from "./stream.ts";

async function answeredCalls(reader: Reader, session: SessionRecord, inputs: readonly Input[]) {
  const calls = new Map<string, Pick<ToolCall, "name" | "input" | "runner" | "permission">>();
  for (const id of inputs.filter(isAnswer).map(answeredId)) {
    if (calls.has(id)) continue;
    const fact = (await findEntry(reader, session, id))?.fact;
    if (fact?.type === "tool.held") calls.set(id, { name: "", input: {}, runner: "sandbox", permission: "ask" });
    else if (fact?.type === "model.replied")
      for (const part of fact.parts.filter((each) => each.type === "tool_call")) calls.set(part.id, part);
    // One unknown id refuses the whole request, so there is no use in searching for more.
    else break;
  }
  return calls;
}

export const eventRoutes = [
  route({
    method: "POST",
    path: "/v1/sessions/:session/events",
    body: eventsSend,
    async stage(call) {
      const { store, tenant, params } = call;
      const seen = await requireSession(store, tenant, params.session);
      const sent = await inlineFiles(store, call, call.body.events, "events");
      const { agent, owner } = seen.settings;
      const blocked = call.blocks.against({ tenant, session: seen.id, agent: agent.id, key: owner.key_id });
      if (blocked && sent.some(({ type }) => type !== "user.interrupt"))
        throw new ApiError(403, `Cannot send events: ${blocked}.`);
      const calls = await answeredCalls(store, seen, sent);
      const scene = { session: { tenant, id: seen.id }, settings: seen.settings, marks: seen.progress.marks };
      const intercepted = await intercept(call, scene, sent, calls);
      const events = intercepted.map(({ input }) => input);
      return {
        async discard() {},
        async change(tx) {
          const session = await requireSession(tx, tenant, seen.id);
          if (session.archived_at) throw invalid(`Cannot send events to archived session ${session.id}.`);
          const waiting = await readInbox(tx, session);
          const news = admit(events, {
            thread: session.thread,
            awaited: waiting.map((item) => item.change).reduce(awaitedAfter, session.progress.awaited),
            blocked: session.status === "idle",
            overBudget: session.status === "idle" && session.progress.hold === "budget_reached",
            calls,
          });
          if (news instanceof ApiError) throw news;
          const items = newItems(events, call);
          const records = intercepted.flatMap((each, index) => (news[index] ? each.records : []));
          await enqueue(tx, session, waiting, [...newItems(records, call), ...items.filter((_, index) => news[index])]);
          return { data: items.map(sentEvent) };
        },
      };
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
