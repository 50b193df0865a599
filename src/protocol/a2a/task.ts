import type { FileMetadata } from "../files.ts";
import type { Invocation, Utterance, Wait } from "../invocation.ts";
import { isJsonObject, parseBoundedJson } from "../json.ts";
import { type Artifact, type Message, type Part, type Task, type TaskStatus, taskStates } from "./wire.ts";

/** An invocation as A2A shows it: a task, whose context is the session. */

export function taskOf(invocation: Invocation): Task {
  const { id, agent_version, abilities, waits } = invocation;
  const drover = {
    agentVersion: agent_version,
    cardVersion: abilities?.card_version,
    abilitiesChanged: abilities?.changed,
    waits: waits.length > 0 ? waits : undefined,
  };
  return { id, contextId: contextIdOf(invocation), status: statusOf(invocation), metadata: { drover } };
}

function contextIdOf({ session_name, session_id }: Invocation): string {
  return session_name ?? session_id;
}

/** A context's id is its session's, or else a name that the caller has chosen. */
export function sessionIn(contextId: string | undefined): { sessionId?: string; sessionName?: string } {
  return contextId?.startsWith("sesn_") ? { sessionId: contextId } : { sessionName: contextId };
}

export function messageFrom(invocation: Invocation, { id, role, text }: Utterance): Message {
  return {
    messageId: id,
    contextId: contextIdOf(invocation),
    taskId: invocation.id,
    role: role === "caller" ? "ROLE_USER" : "ROLE_AGENT",
    parts: [{ text }],
  };
}

function statusOf(invocation: Invocation): TaskStatus {
  const remark = remarkOf(invocation);
  return {
    state: taskStates[invocation.state],
    message: remark ? messageFrom(invocation, { ...remark, role: "agent" }) : undefined,
    timestamp: invocation.updated_at,
  };
}

function remarkOf({ id, state, waits, reply, error, updated_at }: Invocation) {
  // A message answers the first question, so that is the one to show.
  const wait = waits.find(({ type }) => type === "question") ?? waits[0];
  if (wait) return { id: "id" in wait ? wait.id : `${id}-${Date.parse(updated_at)}`, text: inWords(wait) };
  if (error) return { id: `${id}-error`, text: error };
  return state === "canceled" ? null : reply;
}

function inWords(wait: Wait): string {
  switch (wait.type) {
    case "question":
      return [wait.question, ...(wait.options ?? []).map((option) => `- ${option}`)].join("\n");
    case "approval":
      return "The agent waits for its owner to approve a step. A caller cannot approve it.";
    case "paused":
      return "The agent is paused until its owner resumes it.";
    case "budget_reached":
      return "The agent has reached its budget, and waits for its owner to raise it.";
  }
}

/** Its output files, and at the end its answer. `agentUrl` is where the caller reaches the agent. */
export function artifactsOf({ id, state, reply }: Invocation, outputs: readonly FileMetadata[], agentUrl: string) {
  const files = outputs.map(
    ({ id: fileId, filename, mime_type, size_bytes }): Artifact => ({
      // A file that is written again takes the place of the one before.
      artifactId: `file:${filename}`,
      name: filename,
      parts: [{ url: `${agentUrl}/tasks/${id}/files/${fileId}`, filename, mediaType: mime_type }],
      metadata: { drover: { sizeBytes: size_bytes } },
    }),
  );
  if (state !== "completed" || !reply) return files;
  return [...files, { artifactId: "reply", name: "reply", parts: [answerPart(reply.text)] }];
}

/** An answer that is one JSON object is data. */
function answerPart(text: string): Part {
  try {
    const data = parseBoundedJson(text);
    return isJsonObject(data) ? { data } : { text };
  } catch {
    return { text };
  }
}
