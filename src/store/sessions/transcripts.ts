import type { Entry } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { mailTranscript, transcriptOf } from "../../session/context/pages.ts";
import type { ThreadState } from "../../session/state.ts";
import { findThread } from "../../session/threads/tree.ts";
import { type LogRange, readLog } from "../log.ts";
import type { Reader } from "../store.ts";
import { readLine } from "./replay.ts";

/** An entry, and what the transcript has for it. */
export interface Transcribed {
  readonly entry: Entry;
  readonly text: string;
}

/**
 * One thread's own conversation. Mail is part of it only once it has been read, which is when its marks became the
 * thread's. So this holds nothing that the thread's marks do not cover.
 */
export async function* threadTranscript(
  reader: Reader,
  session: SessionRef,
  { thread, tree }: ThreadState,
  range: Pick<LogRange, "from" | "to">,
): AsyncGenerator<Transcribed> {
  async function mailReadAt(seq: number): Promise<string> {
    const earlier = await readLog(reader, session, {
      thread,
      type: "thread.mail_read",
      to: seq - 1,
      order: "desc",
    }).next();
    let text = "";
    for await (const { fact } of readLine(reader, session, {
      type: "thread.mailed",
      from: earlier.value?.seq,
      to: seq,
    })) {
      if (fact.type !== "thread.mailed" || fact.to.thread_id !== thread) continue;
      const isAwaited = fact.kind === "report" && findThread(tree, fact.from.thread_id)?.spec?.awaited;
      if (!isAwaited) text += mailTranscript(seq, fact);
    }
    return text;
  }

  for await (const entry of readLine(reader, session, { from: range.from, to: range.to, thread }))
    yield { entry, text: entry.fact.type === "thread.mail_read" ? await mailReadAt(entry.seq) : transcriptOf(entry) };
}

/** All that was said in a session up to a position, in order. Each thread but the primary is named. */
export async function* sessionTranscript(reader: Reader, session: SessionRef, to: number): AsyncGenerator<Transcribed> {
  const names = new Map<string, string>();
  const inThread = (id: string) => (names.has(id) ? ` (in the thread ${names.get(id)})` : "");
  for await (const entry of readLine(reader, session, { to })) {
    const { seq, fact, thread } = entry;
    if (fact.type === "thread.created") names.set(fact.thread_id, fact.spec.name);
    const text =
      fact.type === "thread.mailed"
        ? mailTranscript(seq, fact, inThread(fact.to.thread_id))
        : transcriptOf(entry, inThread(thread));
    yield { entry, text };
  }
}
