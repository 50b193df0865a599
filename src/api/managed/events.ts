import { ApiError, invalid } from "../../protocol/errors.ts";
import type { AcceptedEvent } from "../../protocol/events.ts";
import { answeredId, eventsSend, isAnswer, isUserRequest } from "../../protocol/inputs.ts";
import { admit } from "../../session/admit.ts";
import { pursuesAfter } from "../../session/modes/outcomes.ts";
import { awaitedAfter } from "../../session/progress.ts";
import { neededByTurn } from "../../store/admission/quotas.ts";
import { enqueue, newItems, readInbox } from "../../store/inbox.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { inlineFiles } from "../files/inline.ts";
import { isFromPerson, requireMaySend } from "../identity/sending.ts";
import { requireSession } from "../lookup.ts";
import { route } from "../route.ts";
import { callWorker } from "../work/queue.ts";
import { findCalls } from "./calls.ts";
import { earlierAnswer } from "./earlier.ts";
import { historyQuery, listEvents, sentEvent } from "./history.ts";
import { intercept } from "./intercept.ts";
import { requireGradable } from "./soundness.ts";
import { streamEvents, streamQuery } from "./stream.ts";
import { knownThreads } from "./threads.ts";

export const eventRoutes = [
  route({
    method: "POST",
    path: "/v1/sessions/:session/events",
    summary: "Send messages, answers or an interrupt",
    body: eventsSend,
    hot: true,
    async stage(call) {
      const { store, tenant, params } = call;
      const seen = await requireSession(store, tenant, params.session);
      requireGradable(seen.settings.agent, call.body.events, "events");
      const sent = await inlineFiles(store, call, seen.end_user, call.body.events, "events");
      if (sent.some(({ type }) => type !== "user.interrupt")) requireUnblocked(call.blocks, seen, "send events");
      const calls = await findCalls(store, seen, sent.filter(isAnswer).map(answeredId));
      for (const input of sent) requireMaySend(call, input, calls);
      const named = sent.flatMap((input) => (input.type === "user.interrupt" ? (input.session_thread_id ?? []) : []));
      const threads = await knownThreads(store, seen, named);
      const scene = { session: { tenant, id: seen.id }, settings: seen.settings, marks: seen.progress.marks };
      const intercepted = await intercept(call, scene, sent, calls);
      const events = intercepted.map(({ input }) => input);
      return {
        async discard() {},
        async change(tx) {
          const session = await requireSession(tx, tenant, seen.id);
          if (session.archived_at) throw invalid(`Cannot send events to archived session ${session.id}.`);
          if (events.some(isUserRequest))
            await call.admission.quotas.require(tx, session, { needs: neededByTurn(session.settings) });
          const waiting = await readInbox(tx, session);
          const news = admit(events, {
            threads,
            awaited: waiting.map((item) => item.change).reduce(awaitedAfter, session.progress.awaited),
            blocked: session.status === "idle",
            overBudget: session.status === "idle" && session.progress.hold === "budget_reached",
            primary: session.thread,
            pursuesOutcome: waiting.reduce(
              (pursues, { change }) => pursuesAfter(pursues, change, session.thread),
              session.progress.pursuesOutcome,
            ),
            calls,
          });
          if (news instanceof ApiError) throw news;
          const items = newItems(events, call);
          const records = intercepted.flatMap((each, index) => (news[index] ? each.records : []));
          const added = [...newItems(records, call), ...items.filter((_, index) => news[index])];
          await callWorker(tx, await enqueue(tx, session, waiting, added), call.now);
          const data: AcceptedEvent[] = [];
          for (const [index, item] of items.entries()) {
            const { change } = item;
            const isLate = !news[index] && isAnswer(change) && isFromPerson(change, calls);
            const earlier = isLate && (await earlierAnswer(tx, session, [...waiting, ...added], change));
            data.push({ ...sentEvent(item), ...(earlier && { drover: { earlier } }) });
          }
          return { data };
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/events",
    summary: "List a session's events",
    query: historyQuery,
    handle: async ({ store, tenant, params, query }) =>
      listEvents(store, await requireSession(store, tenant, params.session), query),
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/events/stream",
    summary: "Stream a session's events",
    produces: "text/event-stream",
    query: streamQuery,
    handle: async (call) => streamEvents(call, await requireSession(call.store, call.tenant, call.params.session)),
  }),
];
