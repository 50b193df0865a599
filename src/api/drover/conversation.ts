import { z } from "zod";
import { plainText } from "../../protocol/content.ts";
import type { ConversationPage } from "../../protocol/conversation.ts";
import type { Entry } from "../../protocol/entries.ts";
import { isUserRequest, requestContent } from "../../protocol/inputs.ts";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { awaitedAfter } from "../../session/progress.ts";
import { keyNames } from "../../store/identity/keys.ts";
import { readInbox } from "../../store/inbox.ts";
import { type LogRange, logEnd, readLog } from "../../store/log.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Store } from "../../store/store.ts";
import { requireSession } from "../lookup.ts";
import { sessionView } from "../managed/sessions.ts";
import { requireThreadId } from "../managed/threads.ts";
import { route } from "../route.ts";

const position = z.coerce.number<number>().pipe(z.int32().min(1)).optional();

const shared = ["thread.mailed", "session.rewound", "session.archived"] as const;

/** Reads on from `from`, or else back from `to`. */
async function readPage(store: Store, session: SessionRecord, thread: string, asked: Pick<LogRange, "from" | "to">) {
  const range = { from: asked.from ?? 1, to: Math.min(asked.to ?? Infinity, await logEnd(store, session)) };
  const order = asked.from ? "asc" : "desc";
  const entries: Entry[] = [];
  let [bytes, has_more] = [0, false];
  for await (const chained of readLog(store, session, { ...range, order, thread, shared })) {
    const { salt: _salt, digest: _digest, hash: _hash, ...entry } = chained;
    if (entry.fact.type === "thread.mailed" && entry.fact.to.thread_id !== thread) continue;
    has_more = entries.length === limits.conversationPageEntries || bytes > limits.conversationPageBytes;
    if (has_more) {
      Object.assign(range, order === "asc" ? { to: entry.seq - 1 } : { from: entry.seq + 1 });
      break;
    }
    entries.push(entry);
    bytes += jsonBytesOf(entry.fact);
  }
  return { ...range, entries: order === "asc" ? entries : entries.reverse(), has_more };
}

export const conversationRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/conversation",
    summary: "Read a page of one thread's conversation, with its queued messages and who did what",
    query: z
      .strictObject({ thread_id: z.string().optional(), from: position, to: position })
      .refine(({ from, to }) => !from || !to, { path: ["to"], message: "cannot be given with from" }),
    async handle({ store, tenant, params, query, now }): Promise<ConversationPage> {
      const session = await requireSession(store, tenant, params.session);
      const thread_id = await requireThreadId(store, session, query.thread_id ?? session.thread);
      // The inbox is read first, so that a message which moves to the log meanwhile is not missed.
      const waiting = await readInbox(store, session);
      const page = await readPage(store, session, thread_id, query);
      const { entries } = page;
      const logged = new Set(entries.map(({ id }) => id));
      const queued = waiting.flatMap(({ id, actor, change }) =>
        isUserRequest(change) && thread_id === session.thread && !logged.has(id)
          ? { id, actor, text: clip(plainText(requestContent(change)), limits.queuedCharsShown) }
          : [],
      );
      const awaited = waiting.map(({ change }) => change).reduce(awaitedAfter, session.progress.awaited);
      const actors = new Set([session.settings.owner.key_id, ...[...entries, ...queued].map(({ actor }) => actor)]);
      return {
        session: sessionView(session, now),
        thread_id,
        ...page,
        queued,
        awaited: awaited.map(({ id, thread, needs }) => ({ id, thread_id: thread, needs })),
        names: await keyNames(store, tenant, [...actors]),
      };
    },
  }),
];
