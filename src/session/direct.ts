import { z } from "zod";
import type { SessionAgent } from "../protocol/agent.ts";
import { type MessageBlock, plainText } from "../protocol/content.ts";
import { jsonObject } from "../protocol/fields.ts";
import type { JsonObject } from "../protocol/json.ts";
import { parseBoundedJson } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import { sandboxToolNames } from "../protocol/tools.ts";
import type { Choice } from "./actions.ts";
import type { ThreadState } from "./state.ts";

/**
 * A direct session has no model. Each message is a call of one of the sandbox's tools, as JSON, and the session makes
 * it as a harness would: so it gets its verdict, its approval and its entries like any other.
 */

const directCall = z.strictObject({ name: z.enum(sandboxToolNames), input: jsonObject });

export function callMessage(name: string, input: JsonObject): MessageBlock[] {
  return [{ type: "text", text: JSON.stringify({ name, input }) }];
}

/** Of an agent, a direct session keeps the rules for the sandbox's tools. */
export function directAgent(agent: SessionAgent): SessionAgent {
  const { purposes, trusted_sources, interceptors } = agent.drover;
  return {
    ...agent,
    tools: agent.tools.filter(({ type }) => type === "agent_toolset_20260401"),
    mcp_servers: [],
    multiagent: null,
    drover: { purposes, trusted_sources, interceptors },
  };
}

export function directMove({ settings, history, turn }: ThreadState): Choice | undefined {
  if (!settings.is_direct) return undefined;
  const unanswered = history.slice(history.findLastIndex(({ type }) => type === "round") + 1);
  // Those of an earlier turn were interrupted or refused.
  const sent = unanswered.flatMap((item) => (item.type === "message" && item.seq >= turn.since ? [item.content] : []));
  if (sent.length === 0) return { type: "end" };
  const calls = z.array(directCall).max(limits.callsPerReplyMax).safeParse(sent.map(jsonIn)).data;
  if (calls) return { type: "reply", calls };
  const message = `This session has no model. A message must be {"name", "input"}, for one of ${sandboxToolNames.join(", ")}.`;
  return { type: "fail", error: { kind: "harness", message } };
}

function jsonIn(content: readonly MessageBlock[]): unknown {
  try {
    return parseBoundedJson(plainText(content));
  } catch {
    return undefined;
  }
}
