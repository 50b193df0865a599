import { type Link, recordOf, runChain } from "../policy/chain.ts";
import { checksOf, permissionOf, schemaCheck } from "../policy/checks.ts";
import type { Fact } from "../protocol/entries.ts";
import { messageOf } from "../protocol/errors.ts";
import { replyEventIds } from "../protocol/ids.ts";
import type { Subjects } from "../protocol/interception.ts";
import { isJsonObject, type JsonObject, parseBoundedJson } from "../protocol/json.ts";
import type { ModelReply, RawCall } from "../protocol/prompt.ts";
import type { ReplyPart, ToolCall } from "../protocol/reply.ts";
import { clip, isBlank } from "../protocol/text.ts";
import { offeredTools, toolNamed } from "../session/tools/offered.ts";
import { isRunOutside } from "../session/tools/tool.ts";
import { admissionLinks } from "./admission.ts";
import { deedOf, type GatewayParts, sceneOf } from "./parts.ts";
import type { Context } from "./source.ts";

export interface Reviewed {
  readonly parts: ReplyPart[];
  /** What interceptors did. */
  readonly records: Fact[];
}

type Verdict = Omit<ToolCall, "type" | "id" | "name" | "opaque">;

export async function reviewReply(
  gateway: GatewayParts,
  context: Context,
  entryId: string,
  reply: ModelReply & { ok: true },
): Promise<Reviewed> {
  const ids = replyEventIds(entryId);
  const reviewed: Reviewed = { parts: [], records: [] };
  let calls = 0;
  for (const part of reply.parts) {
    if (part.type !== "tool_call") {
      reviewed.parts.push(part);
      continue;
    }
    const id = ids.call(calls++);
    // Arguments that were cut can still parse, as "" does.
    const isCut = reply.ending === "cut" && part === reply.parts.at(-1);
    const input = isCut ? "the reply ran out of tokens before the call was complete" : inputOf(part);
    const verdict =
      typeof input === "string"
        ? malformed({}, "schema", input)
        : await review(gateway, context, { id, name: part.name, input: gateway.gate.clean(input) }, reviewed.records);
    reviewed.parts.push({ type: "tool_call", id, name: clip(part.name, 128), ...verdict, opaque: part.opaque });
  }
  return reviewed;
}

export type PlannedCall = Required<Pick<ToolCall, "name" | "input" | "site">>;

export async function reviewPlanned(
  gateway: GatewayParts,
  context: Context,
  entryId: string,
  calls: readonly PlannedCall[],
): Promise<Reviewed> {
  const reviewed: Reviewed = { parts: [], records: [] };
  for (const [index, { name, input, site }] of calls.entries()) {
    const id = replyEventIds(entryId).call(index);
    const verdict = await review(
      gateway,
      context,
      { id, name, input: gateway.gate.clean(input), site },
      reviewed.records,
    );
    reviewed.parts.push({ type: "tool_call", id, name: clip(name, 128), ...verdict, site });
  }
  return reviewed;
}

/** The arguments, or else what is wrong with them. */
export function inputOf(call: RawCall): JsonObject | string {
  try {
    const input = isBlank(call.arguments) ? {} : parseBoundedJson(call.arguments);
    return isJsonObject(input) ? input : "its arguments are not a JSON object";
  } catch (error) {
    return `its arguments are not valid JSON (${messageOf(error)})`;
  }
}

type Asked = Pick<ToolCall, "id" | "name" | "input" | "site">;

async function review(
  gateway: GatewayParts,
  context: Context,
  { id, name, input, site }: Asked,
  records: Fact[],
): Promise<Verdict> {
  const { state } = context;
  const tool = toolNamed(state, name);
  if (!tool) {
    const names = offeredTools(state).map((each) => each.name);
    return malformed(input, "tool_list", `there is no such tool. The tools are: ${names.join(", ") || "none"}`);
  }
  const blocked = gateway.blocks.against(deedOf(context, name));
  const interceptors = await gateway.interceptors.at("before_tool", sceneOf(context));
  const links: Link<Subjects["before_tool"]>[] = [
    { rule: "block", judge: () => (blocked ? { action: "block", reason: blocked } : undefined) },
    // Interceptors are shown only input that is sound, and what they rewrite is checked like any other.
    ...(interceptors.length > 0 ? [schemaCheck(tool), ...interceptors] : []),
    ...checksOf(state, tool, site),
    // A client acts as soon as it sees the verdict, so there is no later moment for these.
    ...(isRunOutside(tool.runner) ? admissionLinks(gateway, context, id, tool) : []),
  ];
  const judged = await runChain(links, { name, input });
  records.push(...recordOf("before_tool", judged));

  const { objection } = judged;
  const { runner, mcp, policy, rules } = tool;
  if (objection?.rule === "schema") return malformed(judged.subject.input, objection.rule, objection.reason);
  const known = {
    input: judged.subject.input,
    runner,
    mcp,
    policy,
    ...(rules.effects.length > 0 && { effects: rules.effects }),
    ...(tool.isIntrinsic && runner === "client" && { is_question: true as const }),
  };
  return { ...known, ...permissionOf(tool, objection) };
}

/** Drover answers such a call itself, even one to a custom tool, so that no client acts on it. */
function malformed(input: JsonObject, rule: string, reason: string): Verdict {
  return { input, runner: "server", permission: "deny", rule, reason };
}
