import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/server";
import { plainText, type ResultBlock, type ToolResult } from "../../protocol/content.ts";
import { type InvocationResult, waitSeconds } from "../../protocol/instance.ts";
import { hasEnded, type Invocation, isAtRest, type Wait } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import type { InvocationView } from "../../session/invocation.ts";
import { readLog } from "../../store/log.ts";
import { findSession } from "../../store/sessions/sessions.ts";
import { whileOpen } from "../event-stream.ts";
import { cancel } from "../invocations/cancel.ts";
import { waitFor } from "../invocations/follow.ts";
import { resultOf } from "../invocations/read.ts";
import type { ToolUse } from "./tool.ts";

/** From an invocation to the result of the call that waits for it. */

export const waiting = {
  wait_seconds: waitSeconds.optional().describe("Return after this long, even if the work is not done. It goes on."),
};

/** Waits, telling of progress. A client that hears none may give up soon, and so gets its answer before that. */
export async function watched(
  use: ToolUse,
  start: InvocationView,
  seconds: number | undefined,
  isReached: (invocation: Invocation) => boolean,
): Promise<InvocationView> {
  const usualMs = use.progress ? limits.invocationWaitMsMax : limits.mcpSilentWaitMs;
  const signal = AbortSignal.any([whileOpen(use, seconds === undefined ? usualMs : seconds * 1000), use.cancelled]);
  let told = "";
  const beat = setInterval(() => use.progress?.(told), limits.mcpProgressMs);
  try {
    return await waitFor(use, start, signal, (invocation) => {
      if (isReached(invocation)) return true;
      const said = invocation.reply ? `: ${clip(invocation.reply.text, limits.mcpProgressCharsMax)}` : "";
      const news = `${invocation.id} is ${invocation.state}${said}`;
      if (news !== told) use.progress?.((told = news));
      return false;
    });
  } finally {
    clearInterval(beat);
  }
}

/** For the call that gave the work: withdrawing it cancels the work too. */
export async function outcomeOf(use: ToolUse, start: InvocationView, seconds?: number): Promise<CallToolResult> {
  const view = await watched(use, start, seconds, isAtRest);
  // A server that stops drops its connections, and the work goes on under the next.
  const withdraw = async () => (use.stopping.aborted || hasEnded(view.invocation) ? view : cancel(use, view));
  if (use.cancelled.aborted) return shown(use, await withdraw());
  // A client may hang up first, and withdraw the call afterwards.
  if (use.raw.response.destroyed) use.cancelled.addEventListener("abort", () => void withdraw().catch(use.report));
  return shown(use, view);
}

export async function shown(use: ToolUse, view: InvocationView): Promise<CallToolResult> {
  const called = view.invocation.state === "completed" && (await directResultOf(use, view));
  if (called) return { content: called.content.map(contentOf), isError: called.is_error };
  const result = await resultOf(use, view);
  const { id, session_id, state, reply, waits, outputs } = result;
  const files = outputs.map((file) => ({ file_id: file.id, filename: file.filename, size_bytes: file.size_bytes }));
  const facts = { invocation_id: id, session_id, state, outputs: files };
  const text = wordsFor(result);
  return {
    content: [text, JSON.stringify(facts)].map((each) => ({ type: "text", text: each })),
    structuredContent: { ...facts, text, reply: reply?.text ?? null, waits },
    isError: hasEnded(result) && state !== "completed",
  };
}

/** Only in a direct session is a tool's result the caller's to read. */
async function directResultOf({ store, tenant }: ToolUse, view: InvocationView): Promise<ToolResult | undefined> {
  const session = await findSession(store, { tenant, id: view.invocation.session_id });
  if (!session?.settings.is_direct) return undefined;
  for await (const { fact } of readLog(store, session, { from: view.from, to: view.seq }))
    if (fact.type === "tool.finished") return fact.result;
  return undefined;
}

function contentOf(block: ResultBlock): ContentBlock {
  if (block.type !== "image" || block.source.type !== "base64") return { type: "text", text: plainText([block]) };
  return { type: "image", data: block.source.data, mimeType: block.source.media_type };
}

function wordsFor({ state, reply, error, waits }: InvocationResult): string {
  switch (state) {
    case "completed":
      return reply?.text ?? "The agent has finished, and said nothing.";
    case "submitted":
    case "working":
      return "The work goes on. Call get_invocation to wait for it.";
    case "waiting":
      return [...new Set(waits.map(wordsForWait))].join("\n");
    case "canceled":
      return "The work was cancelled.";
    case "refused":
      return `The agent refused. ${reply?.text ?? ""}`.trim();
    case "failed":
      return error ?? "The agent could not finish.";
  }
}

const ownersWaits = {
  approval: "approve a call",
  paused: "resume the session",
  budget_reached: "raise the budget",
} as const;

function wordsForWait(wait: Wait): string {
  if (wait.type !== "question")
    return `It waits for the owner to ${ownersWaits[wait.type]}, which you cannot do. Call get_invocation to wait.`;
  const options = wait.options ? ` (${wait.options.join(", ")})` : "";
  return `The agent asks: ${wait.question}${options}\nTo answer, call its tool again with this invocation_id.`;
}
