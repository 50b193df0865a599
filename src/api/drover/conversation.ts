import { z } from "zod";
import { plainText } from "../../protocol/content.ts";
import type { ConversationPage } from "../../protocol/conversation.ts";
import type { Entry } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { awaitedAfter } from "../../session/progress.ts";
import { readInbox } from "../../store/inbox.ts";
import { keyNames } from "../../store/keys.ts";
import { type LogRange, readLog } from "../../store/log.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import type { Store } from "../../store/store.ts";
import { requireSession } from "../lookup.ts";
import { sessionView } from "../managed/sessions.ts";
import { route } from "../route.ts";

const position = z.coerce.number<number>().pipe(z.int32().min(1)).optional();

async function readPage(store: Store, session: SessionRecord, range: LogRange) {
  const entries: Entry[] = [];
  let bytes = 0;
  for await (const { salt: _salt, digest: _digest, hash: _hash, ...entry } of readLog(store, session, range)) {
    if (entries.length === limits.conversationPageEntries || bytes > limits.conversationPageBytes)
      return { entries, has_more: true };
    entries.push(entry);
    bytes += JSON.stringify(entry.fact).length;
  }
  return { entries, has_more: false };
}

export const conversationRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/conversation",
    summary: "Read a page of a session's log, with its queued messages and who did what",
    query: z
      .strictObject({ from: position, to: position })
      .refine(({ from, to }) => !from || !to, { path: ["to"], message: "cannot be given with from" }),
    async handle({ store, tenant, params, query, now }): Promise<ConversationPage> {
      const session = await requireSession(store, tenant, params.session);
      // The inbox is read first, so that a message which moves to the log meanwhile is not missed.
      const waiting = await readInbox(store, session);
      const { entries, has_more } = await readPage(store, session, { ...query, order: query.from ? "asc" : "desc" });
      const logged = new Set(entries.map(({ id }) => id));
      const queued = waiting.flatMap(({ id, actor, change }) =>
        change.type === "user.message" && !logged.has(id)
          ? { id, actor, text: clip(plainText(change.content), limits.queuedCharsShown) }
          : [],
      );
      const awaited = waiting.map(({ change }) => change).reduce(awaitedAfter, session.progress.awaited);
      const actors = new Set([session.settings.owner.key_id, ...[...entries, ...queued].map(({ actor }) => actor)]);
      return {
        session: sessionView(session, now),
        entries: query.from ? entries : entries.reverse(),
        has_more,
        queued,
        awaited: awaited.map(({ id, needs }) => ({ id, needs })),
        names: await keyNames(store, tenant, [...actors]),
      };
    },
  }),
];
