import { plainText } from "../../protocol/content.ts";
import { type DelegationResult, isPaused } from "../../protocol/delegation.ts";
import { isJsonObject, type JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { clip } from "../../protocol/text.ts";
import type { Choice } from "../actions.ts";
import type { HistoryItem } from "../history.ts";
import type { ThreadState } from "../state.ts";
import { answerInput } from "../threads/answer.ts";
import { tasksOf } from "../threads/tasks.ts";
import { structureIn } from "../workflows/values.ts";
import { relayTool } from "./tools.ts";

/**
 * The harness of an agent that stands for a remote one. With no model, it passes on what it is told and reports what
 * comes back. In a team it also claims and updates tasks, which the remote agent cannot.
 */

interface Made {
  readonly call: ToolCall;
  readonly text: string;
  readonly isError: boolean;
}

export function relayMove(state: ThreadState): Choice {
  const { turn, history, spec, settings, tree, thread } = state;
  if (turn.ending) return { type: "end" };
  const items = history.filter(({ seq }) => seq >= turn.since);
  const made = items.flatMap(callsIn);
  const last = made.at(-1);
  const relayed = made.filter(({ call }) => call.name === relayTool);
  const hasFailed = made.some(({ isError }) => isError);
  const latest = state.delegations.at(-1)?.delegation;
  const isAsking = !!latest && isPaused(latest.state);
  const task = tasksOf(tree).find(({ status, owner }) => status === "claimed" && owner?.thread_id === thread);
  const unsent = items
    .slice(items.findLastIndex((item) => callsIn(item).some(({ call }) => call.name === relayTool)) + 1)
    .flatMap((item) => (item.type === "round" ? [] : plainText(item.content)));

  if (task && last?.call.name === relayTool && !isAsking) {
    // What never reached the agent is given back, for another to claim.
    const isUnsent = latest?.call_id !== last.call.id || latest.state === "unsent";
    const status = !last.isError ? "completed" : isUnsent ? "open" : "failed";
    return calling("update_task", { id: task.id, status, result: clip(reportOf(last), limits.taskCharsMax - 1) });
  }
  if (task && last?.call.name === "claim_task") return sending(state, [...unsent, last.text]);
  const mayClaim = settings.agent.drover.team && !task && !isAsking && !hasFailed;
  if (mayClaim && last?.call.name !== "claim_task") return calling("claim_task", {});
  if (unsent.length > 0) return sending(state, unsent, latest?.context_id ? latest.id : undefined);

  const report = relayed.map(reportOf).join("\n\n");
  if (hasFailed) {
    const others = made.filter(({ call, isError }) => isError && call.name !== relayTool).map(({ text }) => text);
    const message = clip([report, ...others].join("\n\n"), limits.mailCharsMax);
    return { type: "fail", error: { kind: "delegation", message } };
  }
  const result = relayed.map(resultOf).at(-1);
  if (!spec?.answer || !result) return { type: "reply", text: report };
  const value = result.data?.at(-1) ?? structureIn(result.text) ?? result.text;
  const input = answerInput(spec.answer, value);
  return calling("answer", isJsonObject(input) ? input : { value });
}

function callsIn(item: HistoryItem): Made[] {
  if (item.type !== "round") return [];
  return item.parts.flatMap((call) => {
    const result = call.type === "tool_call" && item.results[call.id];
    return result ? { call, text: plainText(result.content), isError: result.is_error } : [];
  });
}

function calling(name: string, input: JsonObject): Choice {
  return { type: "reply", calls: [{ name, input }] };
}

function sending({ spec }: ThreadState, texts: readonly string[], reply_to?: string): Choice {
  const shape = spec?.answer ? [`Answer with JSON alone, which fits this schema: ${JSON.stringify(spec.answer)}`] : [];
  return calling(relayTool, { message: [...texts, ...shape].join("\n\n"), reply_to });
}

/** An interceptor may have rewritten it to any text. */
function resultOf({ text }: Made): Pick<DelegationResult, "text"> & Partial<DelegationResult> {
  const given = structureIn(text);
  const fits = isJsonObject(given) && typeof given.text === "string";
  const hasLists = fits && [given.data ?? [], given.files ?? []].every(Array.isArray);
  return hasLists ? (given as unknown as DelegationResult) : { text };
}

function reportOf(made: Made): string {
  const { state, text, data = [], files = [], workspace } = resultOf(made);
  const lines = [
    state && isPaused(state) ? "It needs an answer before it can go on:" : "",
    text,
    ...data.map((value) => JSON.stringify(value)),
    ...files.map((file) => `File: ${JSON.stringify(file)}`),
    workspace ? `Workspace: ${JSON.stringify(workspace)}` : "",
  ];
  return lines.filter((line) => /\S/.test(line)).join("\n") || "(It said nothing.)";
}
