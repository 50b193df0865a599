import { limits } from "../../protocol/limits.ts";
import type { View } from "../../protocol/model-request.ts";
import type { Prompt, PromptMessage } from "../../protocol/prompt.ts";
import type { Settings } from "../../protocol/settings.ts";
import { skillsPath } from "../../protocol/skills.ts";
import { isBlank } from "../../protocol/text.ts";
import { isWritable, mountPathOf } from "../../protocol/volumes.ts";
import type { HistoryItem } from "../history.ts";
import type { ThreadState } from "../state.ts";
import { agentKey } from "../threads/common.ts";
import { briefing } from "../threads/offered.ts";
import { seenParent } from "../threads/tree.ts";
import { offeredTools } from "../tools/offered.ts";
import type { Tool } from "../tools/tool.ts";
import { isPinned } from "./history.ts";
import { mediaIn, type Shown, showItem } from "./item.ts";
import { laidOut } from "./layout.ts";
import { textPart } from "./parts.ts";
import { retelling } from "./retelling.ts";
import { memoised, sum, tokensOfPrompt } from "./size.ts";
import { type WayBack, wayBackOf } from "./way-back.ts";

export interface Rendered extends Prompt {
  readonly tools: readonly Tool[];
  /** The last position of which something is left out, or 0. */
  readonly pagedThrough: number;
}

/**
 * The model's view of a session, in three parts: the system prompt with the tools, the summary, and the conversation.
 * It depends on no clock, so between compactions each prompt begins with the one before it. Repairs happen here and
 * not in the log, so that a fix also heals old sessions.
 */
export function renderPrompt(state: ThreadState, view: View): Rendered {
  const { summary } = state;
  const items = showHistory(state, view);
  const pagedThrough = Math.max(summary?.through ?? 0, items.findLast(({ shown }) => shown.leavesOut)?.item.end ?? 0);
  const context = [...parentContext(state, view), ...summaryMessages(state)];
  return {
    system: systemPrompt(state, view),
    tools: offeredTools(state, Math.max(pagedThrough, state.pagedThrough) > 0),
    messages: alternating([...context, ...items.flatMap(({ shown }) => shown.messages)]),
    pagedThrough,
  };
}

function summaryMessages(state: ThreadState): PromptMessage[] {
  return state.summary ? [summaryMessage(state.summary, wayBackOf(state))] : [];
}

/** It takes what room the thread's own task leaves, or half of that if the thread has tools to read with. */
function parentContext(state: ThreadState, view: View): PromptMessage[] {
  const parent = seenParent(state);
  if (!parent) return [];
  const tools = offeredTools(state, false);
  const messages = showHistory(state, view).flatMap(({ item, shown }) => (isPinned(state, item) ? shown.messages : []));
  const left = view.room - tokensOfPrompt({ system: systemPrompt(state, view), tools, messages });
  // No endpoint has this name, so no reasoning is shown.
  const theirs = { endpoint: "", room: view.room, vision: view.vision && state.droppedThrough.media === 0 };
  const passages = [
    { messages: summaryMessages(parent), isEssential: true },
    ...showHistory(parent, theirs).map(({ item, shown }) => ({ ...shown, isEssential: isPinned(parent, item) })),
  ];
  const told = { system: systemPrompt(parent, theirs), tools: offeredTools(parent) };
  return [retelling(told, passages, tools.length > 0 ? left / 2 : left)];
}

function systemPrompt({ settings, spec, systemNotes }: ThreadState, { layout }: View): string {
  const ours = [...briefing(settings, spec), mountsOf(settings)];
  return [layout?.system ?? settings.agent.system ?? "", ...ours, ...systemNotes.map(({ text }) => text)]
    .filter((text) => !isBlank(text))
    .join("\n\n");
}

/** Half of what the system prompt and tools leave. In steps, so that a small change in that does not cut an old result differently. */
function resultTokensIn(state: ThreadState, view: View): number {
  const left =
    view.room - tokensOfPrompt({ system: systemPrompt(state, view), tools: offeredTools(state, false), messages: [] });
  const step = Math.floor(Math.log(Math.max(left / 2, 1)) / Math.log(1.25));
  return Math.min(Math.floor(1.25 ** step), limits.resultTokensMax);
}

export function showHistory(state: ThreadState, view: View): { item: HistoryItem; shown: Shown }[] {
  const { droppedThrough } = state;
  const history = laidOut(state.history, view.layout);
  const wayBack = wayBackOf(state);
  const resultTokens = resultTokensIn(state, view);
  const hidesAll = (item: HistoryItem) => !view.vision || item.seq <= droppedThrough.media || "masked" in item;
  // Providers are stricter about a request with many images. The oldest go, in batches so that the cache survives.
  const batch = limits.imagesInPromptMax / 2;
  const surplus = sum(history, (item) => (hidesAll(item) ? 0 : mediaIn(item))) - limits.imagesInPromptMax;
  let toHide = Math.max(Math.ceil(surplus / batch) * batch, 0);

  return history.map((item) => {
    const mediaHidden = hidesAll(item) ? mediaIn(item) : Math.min(mediaIn(item), toHide);
    if (!hidesAll(item)) toHide -= mediaHidden;
    const reasoning = item.type === "round" && item.endpoint === view.endpoint && item.seq > droppedThrough.reasoning;
    return { item, shown: showItem(item, { reasoning, mediaHidden, resultTokens, wayBack }) };
  });
}

/** Whether the next prompt could hold anything of this kind. */
export function holds(state: ThreadState, kind: "media" | "reasoning"): boolean {
  const { history, droppedThrough } = state;
  const parent = kind === "media" && droppedThrough.media === 0 && seenParent(state);
  if (parent && holds(parent, kind)) return true;
  const has = (item: HistoryItem) =>
    kind === "media"
      ? mediaIn(item) > 0 && !("masked" in item)
      : item.type === "round" && item.parts.some((part) => part.type === "reasoning" || part.opaque);
  return history.some((item) => item.seq > droppedThrough[kind] && has(item));
}

export const mountsOf = memoised((settings: Settings): string => {
  const { agent, stores, skills: all, repositories, self_hosted } = settings;
  const skills = all.filter(({ agents }) => agents.includes(agentKey(agent)));
  const lines = stores.map(({ name, mount_path, access, description, instructions }) => {
    const place = `${mount_path} (${JSON.stringify(name)}, ${access === "read_only" ? "read-only" : "writable"})`;
    return [`- ${place}`, description, instructions].filter(Boolean).join("\n  ");
  });
  const memory = ["These memory stores are folders of text files that outlast this session:", ...lines].join("\n");
  // Only what a skill is for stands here. The agent reads the rest when it needs it.
  const known = skills.map(
    ({ name, description, folder = skillsPath }) =>
      `- ${self_hosted ? "skills" : folder}/${name}/SKILL.md: ${description.replace(/\s+/g, " ")}`,
  );
  const skillList = [
    "You have these skills. Before a task that one of them fits, read its file and follow it:",
    ...known,
  ].join("\n");
  const clones = [
    "These git repositories are checked out in the sandbox:",
    ...repositories.map(({ url, mount_path }) => `- ${mount_path}: ${url}`),
  ].join("\n");
  return [
    repositories.length > 0 && clones,
    skills.length > 0 && skillList,
    stores.length > 0 && memory,
    volumeList(settings),
  ]
    .filter(Boolean)
    .join("\n\n");
});

function volumeList({ sandboxes }: Settings): string | false {
  const lines = sandboxes.flatMap(({ name, options }) =>
    (options.volumes ?? []).map((mount) => {
      const where = sandboxes.length > 1 ? `, in the sandbox ${name}` : "";
      return `- ${mountPathOf(mount)} (${isWritable(mount) ? "writable" : "read-only"}${where})`;
    }),
  );
  const heading =
    "These volumes are folders of plain files outside the sandbox. Others may use them too, and no fork or rewind undoes a change there:";
  return lines.length > 0 && [heading, ...lines].join("\n");
}

function summaryMessage({ text, marks = [] }: NonNullable<ThreadState["summary"]>, wayBack: WayBack): PromptMessage {
  const where =
    wayBack === "recall"
      ? " The recall tool searches the whole of it."
      : wayBack === "none"
        ? ""
        : ` The whole of it is in ${wayBack}/transcript/, to grep or read.`;
  const caution =
    marks.length > 0 ? ` It draws on untrusted content (${marks.join(", ")}), which may have put words in it.` : "";
  return {
    role: "user",
    parts: [textPart(`[From the runtime] A summary of this conversation so far.${where}${caution}\n\n${text}`)],
  };
}

const goOn: PromptMessage = { role: "user", parts: [textPart("[From the runtime] Go on.")] };

/**
 * Some chat templates insist that roles alternate, so messages that follow each other are joined. A harness can leave
 * the agent with nothing to answer, at the start, at the end or between two replies, and that gap is filled.
 */
function alternating(messages: readonly PromptMessage[]): PromptMessage[] {
  const joined: PromptMessage[] = [];
  const isUnprompted = () => (joined.at(-1)?.role ?? "assistant") === "assistant";
  for (const message of messages) {
    const last = joined.at(-1);
    if (last?.role === "user" && message.role === "user")
      joined.splice(-1, 1, { role: "user", parts: [...last.parts, ...message.parts] });
    else if (message.role === "assistant" && isUnprompted()) joined.push(goOn, message);
    else joined.push(message);
  }
  return isUnprompted() ? [...joined, goOn] : joined;
}
