import { notFound } from "../../protocol/errors.ts";
import type { InvocationResult } from "../../protocol/instance.ts";
import { hasEnded, type Utterance } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { type InvocationView, utteranceOf } from "../../session/invocation.ts";
import { findFile, type StoredFile } from "../../store/files.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { readInbox } from "../../store/inbox.ts";
import { findInvocation, outputsOf } from "../../store/invocations/invocations.ts";
import { readLog } from "../../store/log.ts";
import type { Reader } from "../../store/store.ts";

/** A key sees only the invocations that it started. Any other is not found. */
export async function requireInvocation(reader: Reader, caller: Caller, id: string, agentId?: string) {
  const view = await findInvocation(reader, caller.tenant, id);
  const { key_id, agent_id } = view?.invocation ?? {};
  if (!view || key_id !== caller.actor || agent_id !== (agentId ?? agent_id)) throw notFound("invocation", id);
  return view;
}

export async function resultOf(
  { store, tenant }: { store: Reader; tenant: string },
  { invocation }: InvocationView,
): Promise<InvocationResult> {
  return { ...invocation, outputs: await outputsOf(store, tenant, invocation) };
}

/** The last `count` things that the caller and the agent have said, oldest first, as far as there is room. */
export async function historyOf(reader: Reader, tenant: string, view: InvocationView, count: number) {
  if (count === 0) return [];
  const session = { tenant, id: view.invocation.session_id };
  const said = new Map<string, Utterance>();
  let room: number = limits.taskHistoryCharsMax;
  function note(entryId: string, utterance: Utterance | undefined): void {
    if (!utterance || room <= 0 || said.has(entryId)) return;
    said.set(entryId, { ...utterance, text: clip(utterance.text, room) });
    room -= utterance.text.length;
  }
  // The inbox first: what leaves it meanwhile is then found in the log.
  const isOpen = !hasEnded(view.invocation);
  for (const { id, change } of isOpen ? (await readInbox(reader, session)).toReversed() : [])
    note(id, utteranceOf(view, { id, thread: view.thread, fact: change }));
  const range = { from: view.from, to: isOpen ? undefined : view.seq, order: "desc" } as const;
  for await (const entry of readLog(reader, session, range)) {
    if (said.size >= count || room <= 0) break;
    const utterance = utteranceOf(view, entry);
    // What the agent has said since is for a follower of this view to tell.
    if (entry.seq <= view.seq || utterance?.role === "caller") note(entry.id, utterance);
  }
  return [...said.values()].slice(0, count).toReversed();
}

export async function requireOutput(
  reader: Reader,
  tenant: string,
  view: InvocationView,
  id: string,
): Promise<StoredFile> {
  const isOwn = (await outputsOf(reader, tenant, view.invocation)).some((file) => file.id === id);
  const file = isOwn ? await findFile(reader, tenant, id) : undefined;
  if (!file) throw notFound("file", id);
  return file;
}
