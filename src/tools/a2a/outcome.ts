import { type Message, type Part, Role, type Task } from "@a2a-js/sdk";
import { readBounded } from "../../net/bounded.ts";
import { errorResult, type ToolResult, textResult } from "../../protocol/content.ts";
import {
  type Artifact,
  artifactsPath,
  type DelegationResult,
  type DelegationState,
  isPaused,
} from "../../protocol/delegation.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { isBlank, isLonger, TextGate } from "../../protocol/text.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { readsFiles } from "../../session/tools/declared.ts";
import { writeContent } from "../../store/files.ts";
import { decodeText, typeOf } from "../media.ts";
import { excerpt } from "../outward.ts";
import { holderOf, senderOf } from "../parts.ts";
import { fetchAbout } from "./http.ts";
import type { Job } from "./job.ts";
import { textOf } from "./status.ts";

/** From a task that has ended or paused, or a plain reply, to a call's result and the files that come with it. */

type Shown = NonNullable<DelegationResult["files"]>[number];

interface SentFile {
  readonly name: string;
  readonly mediaType: string;
  readonly content: Buffer | string;
}

export async function outcomeOf(
  job: Job,
  state: DelegationState,
  answer: Task | Message,
  workspace?: DelegationResult["workspace"],
): Promise<ToolResult & { artifacts?: Artifact[] }> {
  const groups = "id" in answer ? groupsOf(answer, state) : [{ name: "", parts: answer.parts }];
  const texts = new Set(groups.map(({ parts }) => textOf(parts)).filter((text) => !isBlank(text)));
  // Before any of it is written as JSON, in which a secret may be spelt otherwise.
  const secrets = await job.parts.vaults.secretsOf(holderOf(job.context));
  const gate = new TextGate(secrets);
  const text = gate.clean([...texts].join("\n\n"));
  if (state !== "completed" && !isPaused(state))
    return errorResult(`The remote task has ended as ${state}${text ? `: ${excerpt(text)}` : "."}`);

  const data = gate.clean(
    groups.flatMap(({ parts }) =>
      parts.flatMap(({ content }) => (content?.$case === "data" ? [content.value as unknown] : [])),
    ),
  );
  const json = JSON.stringify(data);
  const [isLong, isMuch] = [text, json].map((each) => isLonger(each, limits.peerResultCharsMax));
  const sent: SentFile[] = [
    ...(isLong ? [{ name: "text.txt", mediaType: "text/plain", content: Buffer.from(text) }] : []),
    ...(isMuch ? [{ name: "data.json", mediaType: "application/json", content: Buffer.from(json) }] : []),
    ...groups.flatMap(({ name, parts }) => parts.flatMap((part) => fileIn(part, gate.clean(part.filename || name)))),
  ];
  const { files, artifacts } = await receive(job, sent, gate);
  const result: DelegationResult = {
    id: job.current.id,
    agent: job.current.peer.url,
    state,
    text: excerpt(text, limits.peerResultCharsMax),
    ...(data.length > 0 && !isMuch && { data }),
    ...(files.length > 0 && { files }),
    workspace: gate.clean(workspace),
  };
  return { ...textResult(JSON.stringify(result)), ...(artifacts.length > 0 && { artifacts }) };
}

/** Artifacts come once, with the end. An agent that has put nothing there or in its status has spoken in its history. */
function groupsOf({ artifacts, status, history }: Task, state: DelegationState): { name: string; parts: Part[] }[] {
  const given = state === "completed" ? artifacts : [];
  const last =
    status?.message ?? (given.length > 0 ? undefined : history.findLast(({ role }) => role === Role.ROLE_AGENT));
  return [...given, ...(last ? [{ name: "", parts: last.parts }] : [])];
}

function fileIn({ content, mediaType }: Part, name: string): SentFile[] {
  return content?.$case === "raw" || content?.$case === "url" ? [{ name, mediaType, content: content.value }] : [];
}

/** A file that cannot be had costs only itself. */
async function receive(job: Job, sent: readonly SentFile[], gate: TextGate) {
  const { session, state, call } = job.context;
  const room = Math.min(limits.artifactsPerCallMax, limits.artifactsPerSessionMax - state.tree.artifacts.length);
  const files: Shown[] = [];
  const artifacts: Artifact[] = [];
  const names = new Set<string>();
  let bytesLeft: number = limits.artifactBytesMax;
  let charsLeft = readsFiles(state.tree.settings) || readsFiles(state.settings) ? 0 : limits.peerResultCharsMax;
  for (const file of sent.slice(0, Math.max(room, 0))) {
    const name = freeName(file.name, names);
    // A file goes to the sandbox in one message of the hand's, and one that did not fit would fail every later call.
    const bytesMax = Math.min(bytesLeft, limits.outputFileBytesMax);
    let content: Buffer;
    try {
      content = typeof file.content === "string" ? await download(job, file.content, bytesMax) : file.content;
      const spelt = content.toString("latin1");
      if (gate.scrub(spelt) !== spelt) throw new Error("it holds one of the session's secrets");
    } catch (error) {
      files.push({ name, problem: excerpt(causeOf(error)) });
      continue;
    }
    bytesLeft -= content.length;
    const { essence } = typeOf(gate.clean(file.mediaType));
    const media_type = essence.includes("/") && essence.length < 256 ? essence : "application/octet-stream";
    const about = { tenant: session.tenant, sessionId: session.id, filename: name, mime_type: media_type };
    const { metadata, digest } = await writeContent(job.parts.store, { ...about, content, now: job.parts.now() });
    const path = `${artifactsPath}/${call.id.slice(-10)}/${name}`;
    // An agent with no way to open a file is shown what is in it.
    const text = content.length <= charsLeft ? decodeText(content) : undefined;
    charsLeft -= text?.length ?? 0;
    artifacts.push({ file: metadata, digest, path });
    files.push({ name, media_type, bytes: content.length, path, file_id: metadata.id, text });
  }
  if (sent.length > files.length)
    files.push({ name: `${sent.length - files.length} more`, problem: "there are too many" });
  return { files, artifacts };
}

/** The name is the remote agent's choice, and becomes part of a path. */
function freeName(wanted: string, taken: Set<string>): string {
  const plain = (wanted.split(/[/\\]/).at(-1) ?? "").replace(/[^\p{L}\p{N}._-]/gu, "_").replace(/^[.-]+/, "");
  const stem = Array.from(plain).slice(-60).join("") || "file";
  let name = stem;
  for (let count = 2; taken.has(name); count++) name = `${count}-${stem}`;
  taken.add(name);
  return name;
}

async function download(job: Job, url: string, bytesMax: number): Promise<Buffer> {
  const { parts, context, trail, current } = job;
  const fetch =
    new URL(url).origin === new URL(current.peer.url).origin
      ? fetchAbout(job, current.peer.url)
      : parts.guarded.fetchFor({ ...senderOf(context), witness: (hop) => trail.add(hop) });
  const response = await fetch(url, {
    signal: AbortSignal.any([context.signal, timeoutSignal(limits.peerSendMs)]),
  });
  if (response.ok) return readBounded(response, bytesMax);
  await response.body?.cancel();
  throw new Error(`its address answered with HTTP ${response.status}`);
}
