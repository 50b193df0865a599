import { isUtf8 } from "node:buffer";
import type { ContentBlock } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Agent } from "../../protocol/agent.ts";
import { imageMediaTypes } from "../../protocol/content.ts";
import { hopsInMeta } from "../../protocol/delegation.ts";
import { invalid } from "../../protocol/errors.ts";
import type { FileMetadata } from "../../protocol/files.ts";
import { isCallersMove } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import { readContent } from "../../store/files.ts";
import { cancel } from "../invocations/cancel.ts";
import { invoke } from "../invocations/invoke.ts";
import { targetOf } from "../invocations/published.ts";
import { requireInvocation, requireOutput } from "../invocations/read.ts";
import { outcomeOf, shown, waiting, watched } from "./outcome.ts";
import { type ServedTool, servedTool } from "./tool.ts";

/** A tool for each published agent, and those that follow an invocation. */

const agentInput = z.strictObject({
  message: z.string().regex(/\S/, "must not be blank").describe("The task, or the answer to the agent's question."),
  session_id: z.string().optional().describe("Go on in an earlier call's session, with its conversation and files."),
  invocation_id: z.string().optional().describe("The invocation whose question this answers."),
  ...waiting,
});

/** It is named by the agent's id, which no other agent can take and no new version changes. */
export function agentTool(agent: Agent): ServedTool {
  return servedTool({
    name: agent.id,
    title: agent.name,
    description: `Give a task to the agent ${JSON.stringify(agent.name)}. ${agent.description ?? ""}`.trim(),
    input: agentInput,
    scopes: ["agents:invoke"],
    async run(use, { message, session_id: sessionId, invocation_id: invocationId, wait_seconds }) {
      const content = [{ type: "text" as const, text: message }];
      const published = targetOf(agent);
      const target = { ...published, start: { ...published.start, hops: hopsInMeta(use.meta) } };
      return outcomeOf(use, await invoke(use, target, { content, sessionId, invocationId }), wait_seconds);
    },
  });
}

const invocation = z.strictObject({ invocation_id: z.string() });
const scopes = ["agents:invoke", "sessions:write"] as const;

export const invocationTools = [
  servedTool({
    name: "get_invocation",
    description: "Wait for work that an earlier call left unfinished, and get its result.",
    annotations: { readOnlyHint: true },
    input: invocation.extend(waiting),
    scopes,
    async run(use, { invocation_id, wait_seconds }) {
      const view = await requireInvocation(use.store, use, invocation_id);
      return shown(use, await watched(use, view, wait_seconds, isCallersMove));
    },
  }),
  servedTool({
    name: "cancel_invocation",
    description: "Stop work that an earlier call left unfinished.",
    annotations: { idempotentHint: true },
    input: invocation,
    scopes,
    async run(use, { invocation_id }) {
      const view = await cancel(use, await requireInvocation(use.store, use, invocation_id));
      return { ...(await shown(use, view)), isError: false };
    },
  }),
  servedTool({
    name: "read_output",
    description: "Read a file that an agent wrote during an invocation.",
    annotations: { readOnlyHint: true },
    input: invocation.extend({ file_id: z.string() }),
    scopes: ["agents:invoke"],
    async run(use, { invocation_id, file_id }) {
      const { store, tenant } = use;
      const view = await requireInvocation(store, use, invocation_id);
      const file = await requireOutput(store, tenant, view, file_id);
      const path = `/drover/v1/agents/${view.invocation.agent_id}/invocations/${invocation_id}/outputs/${file_id}`;
      if (file.metadata.size_bytes > limits.mcpOutputBytesMax)
        throw invalid(`The file is over ${limits.mcpOutputBytesMax} bytes. Download it from ${path}.`);
      return { content: [contentOf(await readContent(store, file), file.metadata, `drover:${path}`)] };
    },
  }),
];

function contentOf(bytes: Buffer, { mime_type: mimeType }: FileMetadata, uri: string): ContentBlock {
  if (imageMediaTypes.some((type) => type === mimeType))
    return { type: "image", data: bytes.toString("base64"), mimeType };
  if (isUtf8(bytes) && !bytes.includes(0)) return { type: "text", text: bytes.toString() };
  return { type: "resource", resource: { uri, mimeType, blob: bytes.toString("base64") } };
}
