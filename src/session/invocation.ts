import { plainText } from "../protocol/content.ts";
import { type Entry, type Fact, isReply } from "../protocol/entries.ts";
import { answeredId, isAnswer } from "../protocol/inputs.ts";
import { hasEnded, type Invocation, type Utterance, type Wait } from "../protocol/invocation.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Stop } from "../protocol/stop.ts";
import { isBlank } from "../protocol/text.ts";
import { timestamp } from "../protocol/time.ts";
import { questionInputs } from "../protocol/tools.ts";

/** An invocation as a fold of its session's log. */
export interface InvocationView {
  readonly invocation: Invocation;
  /** The session's primary thread. */
  readonly thread: string;
  /** It stands for the log from `from` to `seq`. */
  readonly from: number;
  readonly seq: number;
  /** What the open calls may come to wait for, each call's first need first. */
  readonly asks: readonly Extract<Wait, { id: string }>[];
  /** The last question that the caller was shown. It may still be open when another branch sets to work again. */
  readonly shown?: string;
  /** How many changes of its agent's abilities it has been told of. */
  readonly news?: number;
}

type Changes = Partial<
  Pick<Invocation, "state" | "waits" | "reply" | "error" | "abilities"> & Pick<InvocationView, "asks" | "news">
>;

/** The view after one more entry. It is the same object if the entry means nothing to it. */
export function evolveInvocation(view: InvocationView, entry: Entry): InvocationView {
  const changes = hasEnded(view.invocation) ? undefined : changesOf(view, entry);
  return changes ? { ...changed(view, changes, entry.at), seq: entry.seq } : view;
}

/** The caller's answer counts from the moment that it is accepted, and again, to no effect, when it is logged. */
export function withAnswer(view: InvocationView, callId: string, now: number): InvocationView {
  return changed(view, closed(view, callId), now);
}

function changed(view: InvocationView, given: Changes, at: number): InvocationView {
  const { asks = view.asks, news = view.news, ...changes } = given;
  const before = view.invocation;
  const { state = before.state } = changes;
  const waits = state === "waiting" ? (changes.waits ?? before.waits) : [];
  const updated_at = state === before.state ? before.updated_at : timestamp(at);
  const shown = waits.find((wait) => wait.type === "question")?.id ?? view.shown;
  return { ...view, asks, news, shown, invocation: { ...before, ...changes, waits, updated_at } };
}

function changesOf(view: InvocationView, entry: Entry): Changes | undefined {
  const { invocation, asks } = view;
  const { fact } = entry;
  if (fact.type === "session.archived") return { state: "canceled" };
  if (fact.type === "abilities.changed")
    return { abilities: { card_version: fact.card_version, changed: fact.changed }, news: (view.news ?? 0) + 1 };
  if (invocation.state === "submitted")
    return fact.type === "user.message" && fact.invocation?.id === invocation.id ? { state: "working" } : undefined;

  if (isReply(fact)) {
    const said = utteranceOf(view, entry);
    const more = fact.parts.flatMap((part) => (part.type === "tool_call" ? asksOf(part) : []));
    if (!said && more.length === 0) return undefined;
    return { asks: [...asks, ...more], reply: said ? { id: said.id, text: said.text } : invocation.reply };
  }
  if (fact.type === "user.tool_confirmation") return closed(view, fact.tool_use_id, "approval");
  if (isAnswer(fact)) return closed(view, answeredId(fact));
  if (fact.type === "tool.finished" && asks.some(({ id }) => id === fact.call_id)) return closed(view, fact.call_id);
  if (fact.type === "tool.held") return { asks: [...asks, { type: "approval", id: entry.id }] };
  if (fact.type === "session.rewound") return { state: "canceled" };
  if (fact.type === "session.started" || fact.type === "thread.started")
    return invocation.state === "waiting" ? { state: "working" } : undefined;
  const stop = sessionStopOf(fact);
  return stop && stopped(view, stop);
}

function sessionStopOf(fact: Fact): Stop | undefined {
  const isOwn = fact.type === "session.stopped" || (fact.type === "thread.stopped" && fact.agent_name === undefined);
  return isOwn ? fact.stop : undefined;
}

function asksOf({ id, permission, is_question, input }: ToolCall): InvocationView["asks"] {
  const question = is_question && permission !== "deny" ? questionInputs.ask_user.safeParse(input).data : undefined;
  return [
    ...(permission === "ask" ? [{ type: "approval", id } as const] : []),
    ...(question ? [{ type: "question", id, ...question } as const] : []),
  ];
}

function closed({ asks, invocation }: InvocationView, id: string, type?: Wait["type"]): Changes {
  const isOpen = (wait: Wait) => !("id" in wait) || wait.id !== id || wait.type !== (type ?? wait.type);
  const waits = invocation.waits.filter(isOpen);
  return { asks: asks.filter(isOpen), waits, state: waits.length > 0 ? "waiting" : "working" };
}

function stopped({ asks }: InvocationView, stop: Stop): Changes | undefined {
  switch (stop.reason) {
    case "requires_action": {
      // A custom tool is run by the owner's program, which is work like any other.
      const waits = stop.call_ids.flatMap((id) => asks.find((ask) => ask.id === id) ?? []);
      return { state: waits.length > 0 ? "waiting" : "working", waits };
    }
    case "paused":
    case "budget_reached":
      return { state: "waiting", waits: [{ type: stop.reason }] };
    case "waiting":
      return undefined;
    case "end_turn":
      return { state: "completed" };
    case "interrupted":
      return { state: "canceled" };
    case "refusal":
      return { state: "refused" };
    case "output_limit":
      return { state: "failed", error: "The model ran out of output tokens." };
    case "failed":
      // The message may tell of the owner's providers and rules. It is in the session.
      return { state: "failed", error: `The agent could not finish (${stop.error.kind}).` };
  }
}

/** What the caller may read of an entry. Reasoning, calls, results and the owner's own messages are not for it. */
export function utteranceOf(
  { invocation, thread }: InvocationView,
  entry: Pick<Entry, "id" | "thread" | "fact">,
): Utterance | undefined {
  const { fact } = entry;
  if (fact.type === "user.message" || fact.type === "user.custom_tool_result") {
    if (fact.invocation?.id !== invocation.id) return undefined;
    return { id: fact.invocation.message_id, role: "caller", text: plainText(fact.content ?? []) };
  }
  if (!isReply(fact) || entry.thread !== thread) return undefined;
  const text = fact.parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("");
  return isBlank(text) ? undefined : { id: entry.id, role: "agent", text };
}
