import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { Stop } from "../../protocol/stop.ts";
import { clip } from "../../protocol/text.ts";
import type { Correspondent, MailKind, Report } from "../../protocol/threads.ts";
import { fenced } from "../context/fence.ts";
import { cautioned, fenceOf } from "../exposure.ts";
import type { Message } from "../history.ts";
import type { Mail, SessionState, Thread, ThreadState } from "../state.ts";
import { runReport } from "../workflows/run.ts";
import { answerOf } from "./answer.ts";
import { findThread, isLeads, nameOf } from "./tree.ts";

/** Mail between threads: how it is written, where it waits, and how it reads. */

function correspondent({ thread, spec }: Thread): Correspondent {
  return { thread_id: thread, agent_name: spec?.agent.name };
}

/** Mail carries all that its sender has read. */
export function mailed(from: Thread, to: Thread, kind: MailKind, report: Report): FactOf<"thread.mailed"> {
  return {
    type: "thread.mailed",
    kind,
    from: correspondent(from),
    to: correspondent(to),
    ...report,
    exposure: from.exposure,
  };
}

export function posted(tree: SessionState, id: string, fact: FactOf<"thread.mailed">): SessionState {
  const { kind, text, failed, exposure } = fact;
  const [sender, recipient] = [tree.threads[fact.from.thread_id], tree.threads[fact.to.thread_id]];
  const threads = { ...tree.threads };
  if (kind === "report" && sender?.report)
    threads[sender.thread] = { ...sender, report: { ...sender.report, isSent: true } };
  if (sender && recipient && !(kind === "report" && sender.spec?.awaited)) {
    const mail = { id, kind, from: sender.thread, text, failed, exposure, wakes: !tree.isInterrupting };
    threads[recipient.thread] = { ...recipient, mailbox: [...recipient.mailbox, mail] };
  }
  const mails = tree.mails + Number(kind === "message");
  const stirsOthers = ![fact.from, fact.to].every(({ thread_id }) => isLeads(tree, thread_id));
  return { ...tree, threads, mails, knowsOfStall: kind === "notice" || (tree.knowsOfStall && !stirsOthers) };
}

/** A thread works for its parent, whose word is therefore the request. All other mail is only news. */
export function asHistory(state: ThreadState, mail: Mail): Message {
  const { seq, parent, spec } = state;
  const isRequest = mail.from === parent;
  const { marks } = mail.exposure;
  const sender = findThread(state.tree, mail.from);
  const name = sender ? nameOf(sender) : "another thread";
  const heading = {
    message: `[From ${name}]`,
    report: `[From the runtime] ${name} has ${mail.failed ? "stopped" : "finished, and reports"}:`,
    notice: "[From the runtime]",
  }[mail.kind];
  const body = isRequest ? cautioned(mail.text, marks) : fenced(mail.text, fenceOf(mail.id, marks).fence);
  const text =
    isRequest && (spec?.awaited || state.settings.agent.drover.remote)
      ? body
      : `${heading}\n${mail.kind === "notice" ? mail.text : body}`;
  return { type: isRequest ? "message" : "note", seq, end: seq, content: [{ type: "text", text }] };
}

export function reportOf(state: ThreadState, stop: Stop): Report {
  if (stop.reason === "failed") return { text: stop.error.message, failed: true };
  if (stop.reason === "interrupted") return { text: "It was interrupted.", failed: true };
  if (stop.reason === "refusal") return { text: "Its model refused the task.", failed: true };
  const ofRun = runReport(state);
  if (ofRun) return ofRun;
  const answer = answerOf(state);
  if (answer) return { text: JSON.stringify(answer.value), value: answer.value };
  const text = lastWords(state);
  if (stop.reason === "output_limit")
    return { text: clip(`Its reply was cut off at its model's limit:\n${text}`, limits.mailCharsMax), failed: true };
  // A harness can end the turn before it has been asked for its answer.
  return state.spec?.answer ? { text: "It gave no answer.", failed: true } : { text };
}

/** The text of the turn's last reply. */
export function lastWords({ history, turn }: ThreadState): string {
  const last = history.findLast((item) => item.type === "round");
  const parts = last && last.seq > turn.since ? last.parts : [];
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  return clip(text, limits.mailCharsMax) || "(It said nothing.)";
}

/** What an awaited thread has come to, once it has. It carries the thread's `exposure`. */
export function reportFrom({ report, status }: Thread): Report | undefined {
  if (report?.isSent) return report;
  return status === "terminated" ? { text: "It was archived before it had finished.", failed: true } : undefined;
}
